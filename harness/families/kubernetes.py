"""One namespace, through kubectl."""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from harness.model.base import format_duration
from harness.model.errors import Death, RunError, suggestion
from harness.model.result import ServiceState
from harness.system.output import Output
from harness.system.processes import Processes, tail_of
from harness.system.waiting import until

Object = dict[str, Any]


def host_service(name: str, host: str, ports: dict[int, int]) -> Object:
    """A Service without a selector, whose one endpoint is this machine."""
    service = {"ports": [{"name": f"p{port}", "port": port, "targetPort": bound} for port, bound in ports.items()]}
    endpoints = {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
        "addressType": "IPv4",
        "endpoints": [{"addresses": [host]}],
        "ports": [{"name": f"p{port}", "port": bound} for port, bound in ports.items()],
    }
    items = [{"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": service}, endpoints]
    return {"apiVersion": "v1", "kind": "List", "items": items}


def _why_unready(item: Object) -> str | None:
    """`kubectl rollout status` would pass a DaemonSet that has 0 of 0 pods."""
    kind, status = item["kind"], item.get("status", {})
    if kind == "Pod":
        ready = any(c["type"] == "Ready" and c["status"] == "True" for c in status.get("conditions", ()))
        settled = ready or status.get("phase") == "Succeeded" or item["metadata"].get("ownerReferences")
        return None if settled else f"is {status.get('phase')}"
    if kind == "Job":
        return None if status.get("ready") or status.get("succeeded") else "has no pod that runs"
    if kind == "DaemonSet":
        have, want = status.get("numberReady", 0), status.get("desiredNumberScheduled", 0)
        if not want:
            return "has no pod on any node"
    else:
        have, want = status.get("readyReplicas", 0), item["spec"].get("replicas", 1)
    return None if have >= want else f"has {have} of {want} pods ready"


def _belongs(pod: Object, service: str) -> bool:
    """By its name, its `app` label, or the name of the workload that made it."""
    about = pod["metadata"]
    labels = about.get("labels", {})
    hash_suffix = f"-{labels['pod-template-hash']}" if "pod-template-hash" in labels else ""
    owners = [owner["name"].removesuffix(hash_suffix) for owner in about.get("ownerReferences", ())]
    return service in (about["name"], labels.get("app"), *owners)


class Kubectl:
    def __init__(self, processes: Processes, kubeconfig: Path | None, cache: Path, namespace: str) -> None:
        """Without a `kubeconfig` it uses the one that scripts have."""
        self.unready: list[str] = []
        self._processes = processes
        file = [f"--kubeconfig={kubeconfig}"] if kubeconfig else []
        self._prefix = ["kubectl", *file, f"--namespace={namespace}", f"--cache-dir={cache}"]

    def command(self, *arguments: str) -> list[str]:
        return [*self._prefix, *arguments]

    async def output(self, *arguments: str) -> Output:
        return await self._processes.output(*self.command(*arguments))

    async def run(self, doing: str, *arguments: str) -> str:
        return (await self.output(*arguments)).checked(doing)

    async def _get(self, kinds: str) -> list[Object]:
        return list(json.loads(await self.run(f"listing {kinds}", "get", kinds, "--output=json"))["items"])

    async def _events(self) -> str:
        return (await self.output("get", "events", "--sort-by=.lastTimestamp")).stdout

    async def await_service_account(self) -> None:
        """A bare Pod is rejected until the new namespace has its default one."""

        async def exists() -> bool:
            return (await self.output("get", "serviceaccount", "default")).exit_code == 0

        await until(exists, 30)

    async def await_rollouts(self, seconds: float) -> None:
        async def ready() -> bool:
            items = await self._get("deployments,statefulsets,daemonsets,jobs,pods")
            self.unready = [f"{i['kind']} {i['metadata']['name']} {why}" for i in items if (why := _why_unready(i))]
            return not self.unready

        if not await until(ready, seconds):
            message = f"after {format_duration(seconds)}, {'; '.join(self.unready)}"
            raise RunError(message, (await self._events())[-4000:])

    async def running_pods(self, service: str) -> list[str]:
        """`kubectl logs` on a pod that never ran exits 0 and prints nothing."""
        pods = await self._get("pods")
        names = [p["metadata"]["name"] for p in pods if _belongs(p, service) and p["status"]["phase"] != "Pending"]
        if not names:
            known = {pod["metadata"].get("labels", {}).get("app", pod["metadata"]["name"]) for pod in pods} - {service}
            raise RunError(f"no pod of '{service}' has run" + (f"; {suggestion(service, known)}" if known else ""))
        return names

    async def check_deaths(self, may_exit: Collection[str]) -> None:
        for pod in await self._get("pods"):
            name, excused = pod["metadata"]["name"], any(_belongs(pod, service) for service in may_exit)
            for container in () if excused else pod["status"].get("containerStatuses", ()):
                code = container["state"].get("terminated", {}).get("exitCode")
                if code or container["restartCount"]:
                    what = f"died with exit code {code}" if code else "restarted"
                    logs = await self.output(
                        "logs", name, f"-c={container['name']}", f"--previous={not code}", "--tail=20"
                    )
                    raise Death(f"container {container['name']} of pod {name} {what}", logs.stdout[-4000:])

    async def collect(self, directory: Path) -> list[ServiceState]:
        directory.mkdir(exist_ok=True)
        (directory / "events.log").write_text(await self._events(), encoding="utf-8")
        states = []
        for pod in await self._get("pods"):
            name = pod["metadata"]["name"]
            log = directory / f"{name}.log"
            log.unlink(missing_ok=True)
            await self._processes.logged(self.command("logs", name, "--all-containers", "--tail=50000"), log)
            states.append(ServiceState(name, pod["status"]["phase"].lower(), None, tail_of(log, 20)))
        return states
