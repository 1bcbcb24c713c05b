import pytest
from stacks import get, service, stack

pytestmark = pytest.mark.engine
SERVE = """cd /tmp; printf 1 > 1.txt; printf 22 > 2.txt; exec busybox httpd -f -p 8080 -h /tmp"""
DOCUMENT = """
openapi: 3.1.0
paths:
  /{n}.txt:
    get: {responses: {200: {content: {text/plain: {schema: {type: string, maxLength: 1}}}}}}
"""


def test_a_compose_service_by_its_name_and_by_its_host_port(repo):
    tests = {
        "tests/right.json": get("http://api:8080/1.txt", "1"),
        "tests/named.json": get("http://api:8080/2.txt", "22"),
        "tests/published.json": get("http://localhost:18471/2.txt", "22"),
    }
    files = {"scenario.yaml": "openapi: {api: api.yaml}", "api.yaml": DOCUMENT}
    repo.scenario("s", stack({"api": service(SERVE, ports=["127.0.0.1:18471:8080"], init=True)}) | tests | files)
    repo.run("run", "s").expect(1, "api's response 200 to GET /{n}.txt breaks", 'a length of at most 1, got "22"')
    statuses = {test["test_name"]: test["status"] for test in repo.result("s")["tests"]}
    assert statuses == {"right": "passed", "named": "failed", "published": "failed"}
