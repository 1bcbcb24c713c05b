"""Against a real control plane. It has no node, so no pod ever runs, and no cluster is created."""

import json
import os
import re
import subprocess
from contextlib import ExitStack

import pytest
from support import COMMON, ROOT, SINK, TRIVIAL, eventually, free_port, tool, write

from harness.families.kubernetes import host_service

POD = {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{"name": "a", "image": "a:1"}]}}
SETTINGS = "kind: {context: local, host_address: 127.0.0.1, rollout_timeout: %s}\n"
CONFIG_MAP = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"in": "${E2E_NAMESPACE}"}}


def workload_of(kind):
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": "a"},
        "spec": {"selector": {"matchLabels": {"app": "a"}}, "template": POD},
    }


@pytest.fixture(scope="module")
def kubeconfig(tmp_path_factory):
    home = tmp_path_factory.mktemp("control-plane")
    store, peers, api = (free_port() for _ in range(3))
    subprocess.run(["openssl", "genrsa", "-out", home / "key", "2048"], check=True, capture_output=True)
    cluster = {"server": f"https://127.0.0.1:{api}", "certificate-authority": str(home / "apiserver.crt")}
    config = {
        "clusters": [{"name": "local", "cluster": cluster}],
        "users": [{"name": "tester", "user": {"token": (token := os.urandom(16).hex())}}],
        "contexts": [{"name": "local", "context": {"cluster": "local", "user": "tester"}}],
        "current-context": "local",
    }
    write(home, {"config": config, "tokens": f"{token},tester,tester,system:masters"})
    with ExitStack() as running:

        def start(program, flags, *question):
            process = subprocess.Popen([tool(program), *flags.split()], cwd=home, stderr=subprocess.DEVNULL)
            running.callback(process.wait)
            running.callback(process.kill)
            eventually(lambda: not question or kubectl(home / "config", *question).returncode == 0, 90)

        url = f"http://127.0.0.1:{store}"
        start(
            "etcd",
            f"--listen-client-urls={url} --advertise-client-urls={url} --listen-peer-urls=http://127.0.0.1:{peers}",
        )
        accounts = "--service-account-issuer=test --service-account-key-file=key --service-account-signing-key-file=key"
        serving = f"--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={api} --cert-dir=."
        start(
            "kube-apiserver",
            f"--etcd-servers={url} --token-auth-file=tokens --endpoint-reconciler-type=none {accounts} {serving}",
            "get",
            "--raw=/readyz",
        )
        flags = "--kubeconfig=config --leader-elect=false --secure-port=0 --service-account-private-key-file=key --flex-volume-plugin-dir=flex"
        start("kube-controller-manager", flags, "get", "serviceaccount", "default")
        yield home / "config"


def kubectl(config, *arguments):
    command = [tool("kubectl"), f"--kubeconfig={config}", f"--cache-dir={config.parent}/cache", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def cluster(repo, kubeconfig):
    repo.env |= {"KUBECONFIG": str(kubeconfig), "PATH": f"{os.path.dirname(tool('kubectl'))}:{repo.env['PATH']}"}
    before = kubeconfig.read_text()
    yield repo
    assert kubeconfig.read_text() == before
    listed = json.loads(kubectl(kubeconfig, "get", "namespaces", "-ojson").stdout)["items"]
    assert all(
        item["status"]["phase"] == "Terminating" for item in listed if item["metadata"]["name"].startswith("e2e-")
    )


@pytest.mark.xdist_group("control plane")
class TestOnAControlPlane:
    def test_manifests_go_to_the_runs_own_namespace_and_only_ours_are_deleted(self, cluster, kubeconfig):
        role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "ours"}}
        check = '[ "$(kubectl get configmap c -o "jsonpath={.data.in}")" = "$E2E_NAMESPACE" ] && kubectl get clusterrole ours'
        files = {
            "manifests/a.json": CONFIG_MAP,
            "manifests/b.json": role,
            "scenario.yaml": SETTINGS % "5s",
            "verify.sh": check,
        }
        cluster.scenario("kind-a", TRIVIAL | files)
        cluster.run("run", "kind-a").expect(0)
        assert kubectl(kubeconfig, "get", "clusterrole", "ours").returncode
        kubectl(kubeconfig, "create", "clusterrole", "ours", "--verb=get", "--resource=pods")
        cluster.run("run", "kind-a").expect(3, "already exists")
        assert kubectl(kubeconfig, "get", "clusterrole", "ours").returncode == 0

    @pytest.mark.parametrize(
        ("manifest", "phrases"),
        [
            (CONFIG_MAP | {"dta": {}}, ["applying manifests/a.json failed", 'unknown field "dta"']),
            (workload_of("Deployment"), ["Deployment a has 0 of 1 pods ready", "Scaled up replica set"]),
            (workload_of("DaemonSet"), ["DaemonSet a has no pod on any node"]),
        ],
        ids=["rejected", "rollout", "no pod"],
    )
    def test_what_does_not_come_up_is_an_error(self, cluster, manifest, phrases):
        cluster.scenario("kind-a", TRIVIAL | {"manifests/a.json": manifest, "scenario.yaml": SETTINGS % "2s"})
        cluster.run("run", "kind-a").expect(3, *phrases)

    def test_a_source_pod_that_never_ran_is_an_error(self, cluster):
        settings = SETTINGS % "5s" + "source: {parser: json-lines, service: app}"
        cluster.scenario(
            "kind-a",
            TRIVIAL
            | {
                "manifests/a.json": CONFIG_MAP,
                "scenario.yaml": settings,
                "oracle.json": {"policy": "exact_once_ordered"},
            },
        )
        cluster.run("run", "kind-a").expect(3, "no pod of 'app' has run")

    def test_our_manifests_and_the_sinks_service_are_accepted(self, cluster, kubeconfig):
        # An endpoint may not be on loopback. This address is reserved for documentation, and is only stored.
        write(cluster.root, {"sink.json": host_service("capture", "192.0.2.1", {9000: 40000})})
        for path in (
            "sink.json",
            ROOT / "tests/e2e/scenarios/kind-cri-smoke/manifests",
            ROOT / "harness/workflows/templates/kind/manifests",
        ):
            accepted = kubectl(kubeconfig, "create", "--dry-run=server", f"--filename={cluster.root / path}")
            assert accepted.returncode == 0, accepted.stderr

    def test_the_current_context_is_never_used_and_kinds_flags_are_real(self, cluster, kubeconfig):
        """A stand-in records the commands. Each is then held against the real program's help."""
        recorder = f'#!/bin/sh\necho "$*" >> {cluster.state}/asked'
        (write(cluster.state / "bin", {"kind": recorder}) / "kind").chmod(0o755)
        # The real kind is not on this PATH, so it cannot be started by accident.
        for program in ("sh", "kubectl"):
            (cluster.state / "bin" / program).symlink_to(tool(program))
        settings = SINK + "kind: {images: ['a:1'], config: cluster.yaml}"
        cluster.scenario("kind-a", TRIVIAL | {"manifests/a.json": CONFIG_MAP, "scenario.yaml": settings})
        cluster.run("run", "kind-a", env={"PATH": str(cluster.state / "bin")}).expect(3)
        asked = [line.split() for line in (cluster.state / "asked").read_text().splitlines()]
        assert [words[:2] for words in asked] == [
            ["create", "cluster"],
            ["load", "docker-image"],
            ["delete", "cluster"],
        ]
        for words in asked:
            manual = subprocess.run([tool("kind"), *words, "--help"], capture_output=True, text=True, check=True).stdout
            assert all(flag in manual for flag in re.findall(r"--\w+", " ".join(words)))
            name = next(word for word in words if word.startswith("--name="))
            assert re.fullmatch("--name=[a-z0-9.-]{1,50}", name)
            assert name[7:] not in kubectl(kubeconfig, "get", "namespaces").stdout


def test_without_kind_the_scenario_says_why_it_cannot_run(repo):
    repo.copy("kind-cri-smoke")
    (repo.state / "sh").symlink_to("/bin/sh")
    repo.run("run", "kind-cri-smoke", env={"PATH": str(repo.state)}).expect(3, "needs `kind`, which is not installed")


def stand_ins(repo, **scripts):
    """They come first on PATH, and note what they were asked."""
    for name, script in ({"kind": "", "kubectl": ""} | scripts).items():
        text = f'#!/bin/sh\necho "{name} $*" >> {repo.state}/asked\n{script}'
        (write(repo.state / "bin", {name: text}) / name).chmod(0o755)
    repo.env |= {"PATH": f"{repo.state}/bin:{repo.env['PATH']}", "KUBECONFIG": str(repo.root / "callers")}


@pytest.mark.parametrize(
    ("up", "is_callers"),
    [
        ("# Not run_default_phase up.\nkubectl get nodes", True),
        ("run_default_phase up", False),
        ('source "$REPO_ROOT/tests/e2e/lib/cluster.sh"', False),
        ('kind create cluster --name "$E2E_KIND_CLUSTER"', False),
    ],
    ids=["replaces", "extends", "through a helper", "creates the run's"],
)
def test_an_up_script_that_brings_its_cluster_keeps_the_callers_kubeconfig(repo, up, is_callers):
    stand_ins(repo, kubectl="echo '{\"items\": []}'")
    write(repo.e2e, {"lib/cluster.sh": "run_default_phase up"})
    repo.scenario("kind-a", TRIVIAL | {"up.sh": COMMON + up, "down.sh": 'echo "$KUBECONFIG" > "$REPO_ROOT/seen"'})
    repo.run("run", "kind-a").expect(0)
    assert ((repo.root / "seen").read_text().strip() == repo.env["KUBECONFIG"]) == is_callers


def test_the_default_up_is_refused_to_a_script_that_has_the_callers_kubeconfig(repo):
    stand_ins(repo)
    repo.scenario("kind-a", TRIVIAL | {"up.sh": COMMON + 'call=run_default_phase; "$call" up'})
    repo.run("run", "kind-a").expect(3, "write `run_default_phase up` in up.sh itself")
    assert not (repo.state / "asked").exists()


def test_an_image_of_the_containerd_store_is_loaded_for_its_one_platform(repo):
    stand_ins(
        repo,
        kind='[ "$2" != docker-image ] || { echo "ctr: content digest sha256:0: not found" >&2; exit 1; }',
        kubectl="echo '{\"items\": []}'",
        docker='if [ "$1" = save ]; then : > "${3#--output=}"; else echo linux/arm64; fi',
    )
    repo.scenario("kind-a", TRIVIAL | {"manifests/a.json": CONFIG_MAP, "scenario.yaml": "kind: {images: ['a:1']}"})
    repo.run("run", "kind-a").expect(0)
    asked = (repo.state / "asked").read_text()
    assert re.search(
        r"docker save --platform=linux/arm64 --output=(\S+) a:1\nkind load image-archive \1 --name=", asked
    )
