"""The kind family: a cluster of the run's own, or a namespace in one that the user names."""

import asyncio
import json
import os
import re
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from harness.families.base import Family
from harness.families.context import Context
from harness.families.kubernetes import Kubectl, host_service
from harness.load.layout import Layout
from harness.load.nodes import read_text
from harness.load.resources import resource_files
from harness.model.base import Address
from harness.model.errors import RunError
from harness.model.result import ServiceState
from harness.system.listener import Listener, SocketListener
from harness.system.pipe import Forwarder
from harness.system.processes import run_undo

_USES_OUR_CLUSTER = re.compile(r"""\brun_default_phase +["']?(?:up\b|\$)|\bE2E_KIND_CLUSTER\b""")


def _brings_its_own_cluster(layout: Layout) -> bool:
    """Told from the text of up.sh and of the helpers that it names, since its variables are fixed before it starts."""
    if layout.settings.kind.context or not (script := layout.script("up")):
        return False
    folders = (*layout.layers, layout.directory.parents[1] / "lib")
    helpers = {file for folder in folders for file in folder.rglob("*.*sh") if file.is_file()} - {*layout.scripts}
    pending = [script]
    while pending:
        text = re.sub(r"(?m)^\s*#.*", "", pending.pop().read_text(errors="replace"))
        if _USES_OUR_CLUSTER.search(text):
            return False
        pending += [file for file in helpers if file.name in text]
        helpers.difference_update(pending)
    return True


class KindFamily(Family):
    """The cluster exists only from `up` on, so listeners start on loopback and get their forwarders then."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._settings = context.scenario.layout.settings.kind
        self._name = f"e2e-{context.scenario.id[:30]}-{context.id}"
        self._kubeconfig = context.files.path / "kubeconfig"
        self._is_callers = _brings_its_own_cluster(context.scenario.layout)
        own, cache = None if self._is_callers else self._kubeconfig, context.files.path / "kubectl-cache"
        self._kubectl = Kubectl(context.processes, own, cache, self._name)
        self._offered: dict[str, dict[int, Address]] = {}
        self._has_namespace = False

    async def prepare(self, turns: list[str]) -> None:
        await super().prepare(turns)
        context = self.context
        for program in ("kubectl",) if self._settings.context else ("kind", "kubectl"):
            if not shutil.which(program, path=context.env["PATH"]):
                raise RunError(f"a kind scenario needs `{program}`, which is not installed; see `harness doctor`")
        if self._settings.context:
            await self._copy_context(self._settings.context)
        # Unless up.sh brings the cluster, scripts get only our file, so a bare kubectl cannot reach the user's.
        callers = context.env.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")
        kubeconfig = callers if self._is_callers else str(self._kubeconfig)
        context.env.update(KUBECONFIG=kubeconfig, E2E_NAMESPACE=self._name, E2E_KIND_CLUSTER=self._name)

    async def _copy_context(self, name: str) -> None:
        given = self._settings.kubeconfig
        file = [f"--kubeconfig={os.path.expanduser(os.path.expandvars(given))}"] if given else []
        view = ["kubectl", *file, f"--context={name}", "config", "view", "--minify", "--flatten", "--output=json"]
        config = json.loads((await self.context.processes.output(*view)).checked(f"reading the context {name}"))
        config["contexts"][0]["context"]["namespace"] = self._name
        self._kubeconfig.write_text(json.dumps(config))

    async def offer(self, name: str, listeners: dict[int, Listener]) -> dict[int, Address]:
        self._offered[name] = await super().offer(name, listeners)
        return self._offered[name]

    def _remember(self, *undo: str) -> None:
        if record := self.context.files.record():
            self.context.files.amend(
                undo=((shutil.which(undo[0], path=self.context.env["PATH"]) or undo[0], *undo[1:]), *record.undo)
            )

    async def up(self) -> None:
        if self._is_callers:
            raise RunError("up.sh has your own kubeconfig, not the run's; write `run_default_phase up` in up.sh itself")
        if not self._settings.context:
            await self._create_cluster()
        else:
            self._remember(
                *self._kubectl.command("delete", "namespace", self._name, "--ignore-not-found", "--wait=false")
            )
        await self._kubectl.run("creating the namespace", "create", "namespace", self._name)
        self._has_namespace = True
        await self._kubectl.await_service_account()
        self._watching = asyncio.create_task(self._watch_deaths())
        if self._offered:
            await self._expose_listeners()
        manifests = self.context.directory / "manifests"
        # A scenario whose up.sh deploys needs none.
        for file in resource_files(manifests) if "manifests" in self.context.scenario.layout.files else ():
            await self._create(file.name, read_text(file).replace("${E2E_NAMESPACE}", self._name))
        await self._kubectl.await_rollouts(self._settings.rollout_timeout)

    async def _watch_deaths(self) -> None:
        while True:
            await asyncio.sleep(2)
            try:
                await self.check()
            except RunError as death:
                self.context.fail(death)

    async def _create_cluster(self) -> None:
        async def kind(doing: str, *arguments: str) -> None:
            (await self.context.processes.output("kind", *arguments, f"--name={self._name}")).checked(doing)

        own = f"--kubeconfig={self._kubeconfig}"
        self._remember("kind", "delete", "cluster", f"--name={self._name}", own)
        config = [f"--config={self._settings.config}"] if self._settings.config else []
        try:
            await kind(
                "creating the cluster of privileged containers",
                "create",
                "cluster",
                own,
                "--wait=2m",
                "--retain",
                *config,
            )
        except RunError:
            with suppress(RunError):
                await kind("exporting its logs", "export", "logs", str(self.context.service_logs))
            raise
        for image in self._settings.images:
            await self._load(image)
        await self._kubectl.run(
            "choosing the namespace", "config", "set-context", "--current", f"--namespace={self._name}"
        )

    async def _load(self, image: str) -> None:
        run, doing, cluster = self.context.processes.output, f"loading the image {image}", f"--name={self._name}"
        loaded = await run("kind", "load", "docker-image", image, cluster)
        if loaded.exit_code and "content digest" in loaded.stderr + loaded.stdout:
            # The containerd store lists every platform of an image, and holds the layers of only one.
            inspected = await run("docker", "image", "inspect", "--format={{.Os}}/{{.Architecture}}", image)
            platform, archive = inspected.checked(doing).strip(), self.context.files.path / "image.tar"
            (await run("docker", "save", f"--platform={platform}", f"--output={archive}", image)).checked(doing)
            loaded = await run("kind", "load", "image-archive", str(archive), cluster)
            archive.unlink()
        loaded.checked(doing)

    async def _create(self, name: str, text: str) -> None:
        """`create`, not `apply`: an object that is already there is someone else's."""
        manifest = self.context.files.path / "manifests" / name
        manifest.parent.mkdir(exist_ok=True)
        manifest.write_text(text, encoding="utf-8")
        output = await self._kubectl.output("create", f"--filename={manifest}", "--output=name")
        if self._settings.context and (made := output.stdout.split()):
            self._remember(*self._kubectl.command("delete", *made, "--ignore-not-found", "--wait=false"))
        output.checked(f"applying manifests/{name}")

    async def _expose_listeners(self) -> None:
        host = self._settings.host_address or await self._kind_gateway()
        for name, local in self._offered.items():
            ports = {}
            for port, address in local.items():
                ports[port] = (await SocketListener(partial(Forwarder, address.port)).start([Address(host, 0)]))[0].port
            await self._create(f"harness-{name}.json", json.dumps(host_service(name, host, ports)))

    async def _kind_gateway(self) -> str:
        if self._settings.context and not self._settings.context.startswith("kind-"):
            raise RunError(
                "pods of this cluster cannot find the sinks; set kind.host_address to this machine's address"
            )
        found = await self.context.processes.output(
            "docker", "network", "inspect", "kind", "--format={{json .IPAM.Config}}"
        )
        gateways = [pool.get("Gateway", ":") for pool in json.loads(found.checked("finding the network of kind"))]
        if gateway := next((gateway for gateway in gateways if ":" not in gateway), None):
            return str(gateway)
        raise RunError("the network of kind has no IPv4 gateway; set kind.host_address to this machine's address")

    def pending(self) -> str:
        return "; ".join(self._kubectl.unready)

    async def check(self) -> None:
        if self._has_namespace:
            await self._kubectl.check_deaths(self.context.scenario.layout.settings.may_exit)

    async def collect(self) -> list[ServiceState]:
        return await self._kubectl.collect(self.context.service_logs) if self._has_namespace else []

    async def down(self) -> None:
        if record := self.context.files.record():
            await asyncio.to_thread(run_undo, record.undo)
        self.context.files.amend(undo=())

    async def exec_command(self, service: str, command: Sequence[str]) -> list[str]:
        return self._kubectl.command("exec", "--stdin", (await self._kubectl.running_pods(service))[0], "--", *command)

    async def follow_log(self, service: str, path: Path, since: float | None = None) -> Callable[[], None]:
        children: list[asyncio.subprocess.Process] = []
        with path.open("ab") as file, self.context.log("collect").open("ab") as errors:
            for pod in await self._kubectl.running_pods(service):
                command = self._kubectl.command("logs", "--follow", pod, *(["--tail=0"] if since else []))
                children.append(await self.context.processes.start(command, file, errors))

        def stop() -> None:
            for child in children:
                if child.returncode is None:
                    child.kill()

        return stop
