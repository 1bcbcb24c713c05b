"""Tests and Environments over HTTP, as data, run in this process."""

from pathlib import Path

from support import free_port, write

import harness

OK = {"status": 200}


def fixture(path, then=OK, method="GET", **more):
    when = {key: more.pop(key) for key in ("query", "headers", "body", "body_contains") if key in more}
    return {"when": {"http": {"method": method, "path": path, **when}}, "then": {"http": then}, **more}


def call(path, method="GET", **more):
    count = {"count": more.pop("count")} if "count" in more else {}
    return {"service_id": "dep", **count, "http": {"method": method, "path": path, **more}}


def step(url, expect=OK, method="GET", request=None, **expectations):
    return {
        "request": {"http": {"method": method, "url": url, **(request or {})}},
        "expect": {"http": expect, **expectations},
    }


class Bench:
    def __init__(self, app):
        self.app, self.address = app, f"127.0.0.1:{free_port()}"
        self.url = f"http://{self.address}"

    def environment(self, *fixtures, **service):
        mode = {"mode": "mocked", "fixtures": fixtures} if fixtures else {"mode": "real"}
        services = [{"id": "dep", "kind": "http", "address": self.address, **mode, **service}]
        return write(".", {"env.json": {"kind": "Environment", "spec": {"services": services}}}).resolve() / "env.json"

    def via_app(self, made, expect=OK, **expectations):
        made = [given | {"url": self.url + given["url"]} for given in made]
        return step(f"{self.app.url}/call", expect, "POST", {"body": made}, **expectations)

    def run(self, *specs, **options):
        write("tests", {f"t{number:03}.json": {"kind": "Test", "spec": spec} for number, spec in enumerate(specs)})
        environment = "env.json" if Path("env.json").exists() else None
        return harness.run_tests(["tests"], environment, **{"quiet": 0.05, "deadline": 0.6} | options)
