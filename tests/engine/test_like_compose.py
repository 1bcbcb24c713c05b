"""What the engine is given under the harness and under Compose, for files that use every key that runs here."""

import json
import subprocess

import pytest
from support import IMAGE, TRIVIAL, free_port

pytestmark = pytest.mark.engine
EVERY_KEY = """
name: every
include: [more/compose.yaml]
x-base: &base {image: IMAGE, command: [sleep, "600"], stop_grace_period: 0s}
services:
  a:
    <<: *base
    attach: false
    blkio_config: {}
    cap_add: [CHOWN]
    cap_drop: [NET_RAW]
    cgroup: private
    configs: [plain, {source: inline, target: /inline, mode: 0444}]
    container_name: every-a
    cpu_period: 100000
    cpu_quota: 90000
    cpu_shares: 512
    cpuset: "0"
    device_cgroup_rules: ["c 1:3 r"]
    devices: ["/dev/null:/dev/nothing:r"]
    dns: [127.0.0.1]
    dns_opt: [use-vc]
    dns_search: [example.test]
    domainname: example.test
    entrypoint: [env]
    env_file: [a.env, {path: absent.env, required: false}]
    environment: {DOLLAR: "$$x", EMOJI: "🚀", EMPTY: "", UNSET: null, SET: "${SET:-1e3}"}
    expose: [7, "8-9/udp"]
    extra_hosts: {"other.test": 127.0.0.2}
    group_add: ["7"]
    healthcheck: {test: "true", interval: 300ms, timeout: 5s, retries: 9, start_period: 1s}
    hostname: host-a
    init: true
    ipc: shareable
    labels: [a=b, c]
    logging: {driver: json-file, options: {max-size: 1m}}
    mem_limit: 200m
    mem_reservation: 20m
    memswap_limit: -1
    networks: {front: {aliases: [alias], priority: 5}, back: {ipv4_address: 10.233.0.9}}
    oom_score_adj: 100
    pids_limit: 100
    ports: ["7", "127.0.0.1:PORT:8/udp"]
    post_start: [{command: "true"}]
    pre_stop: [{command: "true"}]
    pull_policy: never
    restart: on-failure:2
    runtime: runc
    secrets: [token]
    security_opt: ["no-new-privileges:true"]
    shm_size: 8m
    stdin_open: true
    stop_signal: SIGINT
    sysctls: {net.core.somaxconn: 100}
    tmpfs: [/scratch]
    tty: true
    ulimits: {core: 0, nofile: {soft: 100, hard: 200}}
    user: "0:0"
    volumes: ["data:/data", "./a.env:/a.env:ro", "/anonymous"]
    working_dir: /tmp
  b:
    extends: {file: more/base.yaml, service: base}
    cpus: 0.5
    depends_on: {a: {condition: service_healthy, restart: true}, off: {condition: service_started, required: false}}
    deploy: {replicas: 2, labels: {d: e}, resources: {limits: {memory: 50m, cpus: "0.5"}}}
    external_links: ["elsewhere:there"]
    label_file: a.env
    links: ["a:linked"]
    networks: [front]
    platform: linux
    read_only: true
    volumes: [{type: tmpfs, target: /t, tmpfs: {size: 1000000}}]
    volumes_from: ["a:ro"]
  c: {<<: *base, network_mode: "service:a", ipc: "service:a", pid: "service:a", scale: 1, develop: {watch: []}}
  off: {<<: *base, profiles: [off]}
networks:
  front: {driver: bridge, attachable: true, labels: {n: m}, driver_opts: {com.docker.network.driver.mtu: 1400}}
  back: {internal: true, ipam: {config: [{subnet: 10.233.0.0/24, gateway: 10.233.0.1, ip_range: 10.233.0.0/25}]}}
volumes: {data: {driver: local, labels: {v: w}}}
configs: {plain: {file: a.env}, inline: {content: "a $$b"}}
secrets: {token: {file: a.env}}
"""
DUMP = """
for kind in container network volume; do
  docker $kind inspect $(docker $kind ls -q -f label=com.docker.compose.project=$COMPOSE_PROJECT_NAME) > "$OUT.$kind"
done
"""


def given_to_the_engine(prefix, project):
    """Less the documented isolation: names, labels, host ports and the aliases that stand for the usual names."""

    def read(kind):
        text = prefix.with_suffix(f".{kind}").read_text().replace(project, "every")
        return json.loads(text)

    def labels(found):
        return {k: v for k, v in (found or {}).items() if not k.startswith(("scenario-harness", "com.docker.compose"))}

    containers = read("container")
    names = {
        one["Id"]: "".join(
            one["Config"]["Labels"][f"com.docker.compose.{key}"] for key in ("service", "container-number")
        )
        for one in containers
    }
    given = {}
    for one in containers:
        config, host = one["Config"], one["HostConfig"]
        config |= {
            "Labels": labels(config["Labels"]),
            "Env": sorted(config["Env"]),
            "Hostname": config["Hostname"].replace(one["Id"][:12], ""),
        }
        host |= {
            key: sorted(host[key] or (), key=str)
            for key in ("PortBindings", "Binds", "Mounts", "Ulimits")
            if key in host
        }
        links = {
            name: (
                link["IPAMConfig"] or None,
                sorted({alias for alias in link["Aliases"] if "every" not in alias} - {one["Id"][:12]}),
                sorted(
                    {name.partition(":")[2] for name in link["Links"] or () if "every" not in name.partition(":")[2]}
                ),
            )
            for name, link in one["NetworkSettings"]["Networks"].items()
        }
        text = json.dumps([config, host, links], sort_keys=True)
        for full, name in names.items():
            text = text.replace(full, name)
        given[names[one["Id"]]] = json.loads(text)
    for one in read("network"):
        given[one["Name"]] = (
            [one[key] for key in ("Driver", "Internal", "Attachable", "Options", "EnableIPv6")],
            labels(one["Labels"]),
            one["Internal"] and one["IPAM"]["Config"],
        )
    return given | {one["Name"]: (one["Driver"], labels(one["Labels"])) for one in read("volume")}


def test_the_engine_is_given_what_compose_gives_it(repo):
    other = f"services: {{%s: {{image: '{IMAGE}', command: [sleep, '600'], stop_grace_period: 0s}}}}"
    files = {
        "compose.yaml": EVERY_KEY.replace("IMAGE", IMAGE).replace("PORT", str(free_port())),
        "a.env": "FILE=1",
        "more/compose.yaml": other % "included",
        "more/base.yaml": other % "base",
    }
    directory = repo.scenario("s", files | TRIVIAL | {"verify.sh": DUMP})
    repo.run("run", "s", env={"OUT": str(repo.root / "ours")}).expect(0)
    project = f"every{free_port()}"
    env = repo.env | {"COMPOSE_PROJECT_NAME": project, "OUT": str(repo.root / "theirs")}
    subprocess.run(
        ["bash", "-ec", f"trap 'docker compose down -v -t 0' EXIT; docker compose up --wait\n{DUMP}"],
        cwd=directory,
        env=env,
        check=True,
    )
    ours = given_to_the_engine(repo.root / "ours", f"e2e-{repo.result('s')['id']}")
    assert len(ours) == 9
    theirs = given_to_the_engine(repo.root / "theirs", project)
    assert (
        json.dumps(ours, indent=0, sort_keys=True).splitlines()
        == json.dumps(theirs, indent=0, sort_keys=True).splitlines()
    )
