"""A first scenario for a repository that has a Compose file at its root."""

import json
from pathlib import Path
from typing import Any

from harness.load.compose_files import usual_files
from harness.load.documents import load_plain

_WEB_PORTS = ("80", "3000", "5000", "8000", "8080")
_SETTINGS = "description: The repository's own stack comes up, and answers.\ntags: [SUITE_TAG]\ncompose: {}\n"


def _first_check(services: dict[str, Any]) -> tuple[str, Any, Any]:
    """What is most likely to hold for a stack that works: a page, else a service's own healthcheck, else a command."""
    for name, service in services.items():
        for port in service.get("ports") or ():
            target = str(port.get("target") if isinstance(port, dict) else port).rpartition(":")[2].removesuffix("/tcp")
            if target in _WEB_PORTS:
                expect = {"status": {"$gte": 200, "$lt": 500}, "url": {"$any": True}}
                return "http", {"method": "GET", "url": f"http://{name}:{target}/"}, expect
    for name, service in services.items():
        test = (service.get("healthcheck") or {}).get("test") or ["NONE"]
        kind, *command = ["CMD-SHELL", test] if isinstance(test, str) else test
        if kind != "NONE" and not any(sign in str(command) for sign in ("$", "{{", "{%")):
            return "exec", {"service": name, "command": command if kind == "CMD" else command[0]}, {"exit_code": 0}
    return "exec", {"service": next(iter(services)), "command": ["true"]}, {"exit_code": 0}


def own_stack_files(root: Path) -> dict[Path, str]:
    """None if there is no such file, or it names no service of its own."""
    services: dict[str, Any] = {}
    for model in (load_plain(file).value for file in usual_files(root, {})):
        for name, service in ((model.get("services") if isinstance(model, dict) else None) or {}).items():
            services[name] = services.get(name, {}) | (service if isinstance(service, dict) else {})
    if not (services := {name: service for name, service in services.items() if not service.get("profiles")}):
        return {}
    protocol, request, expect = _first_check(services)
    test = f"  request:\n    {protocol}: {json.dumps(request)}\n  expect:\n    {protocol}: {json.dumps(expect)}\n"
    return {Path("scenario.yaml"): _SETTINGS, Path("tests/answers.yaml"): f"kind: Test\nspec:\n{test}"}
