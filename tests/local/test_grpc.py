import importlib
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest
from grpc_reflection.v1alpha.reflection import enable_server_reflection
from servers import served
from support import free_port, tool, write

import harness

PROTO = """
syntax = "proto3";
package shop;
import "google/protobuf/timestamp.proto";
service Till {
  rpc Ring(Item) returns (Item);
  rpc List(Item) returns (stream Item);
  rpc Talk(stream Item) returns (stream Item);
}
enum Size { SMALL = 0; LARGE = 1; }
message Item { string item_name = 1; int64 cents = 2; Size size = 3; google.protobuf.Timestamp at = 4; repeated float weights = 5; }
"""


@pytest.fixture(scope="module")
def till(tmp_path_factory):
    """A real server, and stubs that protoc generated."""
    folder = write(tmp_path_factory.mktemp("proto"), {"till.proto": PROTO})
    outputs = ["--python_out=.", "--grpc_python_out=.", "--include_imports", "-otill.pb"]
    subprocess.run([sys.executable, "-m", "grpc_tools.protoc", "-I.", *outputs, "till.proto"], cwd=folder, check=True)
    sys.path.insert(0, str(folder))
    messages, stubs = importlib.import_module("till_pb2"), importlib.import_module("till_pb2_grpc")
    sys.path.pop(0)

    class Till(stubs.TillServicer):
        def Ring(self, request, context):
            context.set_trailing_metadata([("twice", "1"), ("twice", "2"), ("raw-bin", b"\0\xff")])
            if request.cents < 0:
                context.abort(grpc.StatusCode.OUT_OF_RANGE, "below zero")
            return request

        def Talk(self, requests, context):
            yield from requests

    server = grpc.server(ThreadPoolExecutor(4))
    stubs.add_TillServicer_to_server(Till(), server)
    enable_server_reflection(["shop.Till"], server)
    target = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    yield SimpleNamespace(folder=folder, target=target, Item=messages.Item, Stub=stubs.TillStub)
    server.stop(0)


@pytest.fixture
def address():
    return f"127.0.0.1:{free_port()}"


def environment(address, proto, **service):
    mode = "mocked" if "fixtures" in service else "real"
    proto = proto if "internal" in proto else {"external": {"service": "shop.Till", **proto}}
    services = [{"id": "till", "kind": "grpc", "mode": mode, "address": address, "proto": proto, **service}]
    return write(".", {"env.json": {"kind": "Environment", "spec": {"services": services}}}).resolve() / "env.json"


def fixture(when, then, **more):
    return {"when": {"grpc": when}, "then": {"grpc": then}, **more}


def ask(address, message, expect, method="Ring", **more):
    request = {"target": address, "service": "shop.Till", "method": method, "message": message}
    return {"request": {"grpc": request}, "expect": {"grpc": {"status": "OK"} | expect, **more}}


def run(*specs):
    write("tests", {f"t{number}.json": {"kind": "Test", "spec": spec} for number, spec in enumerate(specs)})
    return harness.run_tests(["tests"], "env.json", quiet=0.02, deadline=0.5)


def outcomes(result):
    assert result.tests, result.reason
    return [(test.error and "error") or [deviation.field for deviation in test.deviations] for test in result.tests]


@pytest.mark.parametrize("origin", ["proto", "descriptor set", "reflection", "buf"])
def test_a_real_service_with_each_kind_of_proto(till, address, app, origin, monkeypatch):
    app.state["/acme/shop/descriptor/main"] = (till.folder / "till.pb").read_bytes()
    monkeypatch.setenv("HARNESS_BUF_URL", app.url)
    protos = {
        "proto": {"file": str(till.folder / "till.proto")},
        "descriptor set": {"file": str(till.folder / "till.pb")},
        "reflection": {"reflection": True},
        "buf": {"buf_module": "buf.build/acme/shop"},
    }
    environment(address, protos[origin], grpc_target=till.target)
    sent = {"itemName": "tea", "cents": "9007199254740993", "at": "2027-01-04T00:00:00Z", "weights": [0.1]}
    same = {
        "item_name": "tea",
        "cents": 9007199254740993,
        "size": 0,
        "at": "2027-01-04T01:00:00+01:00",
        "weights": [0.1],
    }
    called = {"service_id": "till", "count": 1, "grpc": {"service": "shop.Till", "method": "Ring", "message": same}}
    result = run(
        ask(address, sent, {"message": same, "metadata": {"twice": ["2", "1"]}}, calls=[called]),
        ask(address, sent, {"message": same | {"cents": 9007199254740992}}),
        ask(address, {"size": "LARGE"}, {"message": {}}),
        ask(address, sent, {"message_contains": {"cents": {"$gte": 5}}}),
        ask(address, {"cents": -1}, {"status": "OUT_OF_RANGE"}),
        ask(address, {"cents": -1}, {"status": "NotFound"}),
        ask(address, {"price": 1}, {}),
    )
    assert outcomes(result) == [[], ["message.cents"], ["message.size"], [], [], ["status"], "error"]


def test_a_mock_with_streams_misses_and_tls(till, address):
    fixtures = [
        fixture({"method": "/shop.Till/Ring", "message": {"cents": 1}}, {"message": {"item_name": "one"}}),
        fixture({"method": "Ring", "message": {"cents": 2}}, {"status": "Canceled"}),
        fixture({"method": "List"}, {"messages": [{"cents": 1}, {"cents": 2}]}),
    ]
    environment(address, {"file": str(till.folder / "till.pb")}, fixtures=fixtures, tls=True)
    result = run(
        ask(address, {"cents": 1}, {"message": {"itemName": "one"}}),
        ask(address, {"cents": 2}, {"status": "CANCELLED"}),
        ask(address, {}, {"messages": [{"cents": 1}, {"cents": 2}]}, "List"),
        ask(address, {"cents": 3}, {"status": "Unimplemented", "metadata": {"x-e2engine-mock-miss": "true"}}),
    )
    assert outcomes(result) == [[], [], [], ["fixtures.till.message.cents"]]


def test_fixtures_match_and_send_metadata_and_the_target_must_be_a_service(till, address):
    fixtures = [fixture({"method": "Ring", "metadata": {"key": "a"}}, {"metadata": {"seen": "a"}})]
    environment(address, {"file": str(till.folder / "till.pb")}, fixtures=fixtures)
    keyed = ask(address, {}, {"metadata": {"seen": "a"}})
    keyed["request"]["grpc"]["metadata"] = {"key": "a"}
    assert outcomes(run(keyed, ask(address, {}, {"status": "Unimplemented"}))) == [[], ["fixtures.till.metadata.key"]]
    with pytest.raises(harness.Refused, match="must be the address of a grpc service"):
        run(ask("[::1]:1", {}, {}))


def test_generated_stubs_and_grpcurl_against_an_inline_mock(till, address, repo):
    shape = {"fields": [{"name": "item_name", "type": "string"}, {"name": "cents", "type": "int64"}]}
    inline = {
        "internal": {
            "package": "shop",
            "service": "Till",
            "methods": [{"name": "Ring", "request": shape, "response": shape}],
        }
    }
    fixtures = [fixture({"method": "Ring", "message": {"item_name": "tea"}}, {"message": {"cents": 250}})]
    with served(repo, environment(address, inline, fixtures=fixtures)), grpc.insecure_channel(address) as channel:
        assert till.Stub(channel).Ring(till.Item(item_name="tea")).cents == 250
        command = [tool("grpcurl"), "-plaintext", "-d", '{"item_name": "tea"}', address, "shop.Till/Ring"]
        assert json.loads(subprocess.run(command, capture_output=True, check=True).stdout) == {"cents": "250"}


def test_the_proxy_passes_streams_and_trailers(till, address, repo):
    with (
        served(repo, environment(address, {"reflection": True}, grpc_target=till.target)),
        grpc.insecure_channel(address) as channel,
    ):
        stub, items = till.Stub(channel), [till.Item(cents=n) for n in range(200)]
        assert list(stub.Talk(iter(items), compression=grpc.Compression.Gzip)) == items
        with pytest.raises(grpc.RpcError) as failure:
            stub.Ring(till.Item(cents=-1))
        assert (failure.value.code(), failure.value.details()) == (grpc.StatusCode.OUT_OF_RANGE, "below zero")
        assert list(failure.value.trailing_metadata()) == [("twice", "1"), ("twice", "2"), ("raw-bin", b"\0\xff")]
        command = [tool("grpcurl"), "-plaintext", "-d", '{"cents": 4}', address, "shop.Till/Ring"]
        assert json.loads(subprocess.run(command, capture_output=True, check=True).stdout) == {"cents": "4"}


def test_a_status_sent_before_the_request_was_read_stays_that_status(till, address):
    write(".", {"more.proto": PROTO.replace("rpc Talk", "rpc Absent(Item) returns (Item); rpc Talk")})
    environment(address, {"file": "more.proto"}, grpc_target=till.target)
    talk = ask(address, None, {"messages": [{"cents": 1}, {"cents": 2}]}, "Talk")
    talk["request"]["grpc"]["messages"] = [{"cents": 1}, {"cents": 2}]
    result = run(talk, *[ask(address, {"item_name": "x" * 100_000}, {"status": "Unimplemented"}, "Absent")] * 100)
    assert result.passed, result.reason


def test_every_message_of_a_two_way_stream_is_evidence(till, address):
    environment(address, {"file": str(till.folder / "till.pb")}, grpc_target=till.target)
    sent = [{"cents": 1}, {"cents": 2}, {"cents": 3}]

    def talk(count, **recorded):
        call = {"service_id": "till", "count": count, "grpc": {"service": "shop.Till", "method": "Talk", **recorded}}
        spec = ask(address, None, {"messages": sent}, "Talk", calls=[call])
        spec["request"]["grpc"]["messages"] = sent
        return spec

    result = run(talk(1, messages=sent), talk(1, messages=sent[:1]), talk(0, message_contains={"cents": 3}))
    assert [test.status for test in result.tests] == ["passed", "failed", "failed"]


def test_an_unreachable_target_is_unavailable_and_the_call_is_recorded(till, address):
    environment(address, {"file": str(till.folder / "till.pb")}, grpc_target=f"127.0.0.1:{free_port()}")
    called = {"service_id": "till", "grpc": {"service": "shop.Till", "method": "Ring", "message": {"cents": 1}}}
    assert outcomes(run(ask(address, {"cents": 1}, {"status": "Unavailable"}, calls=[called]))) == [[]]


@pytest.mark.parametrize(
    ("proto", "when", "message"),
    [
        (PROTO.replace("string item", "strng item"), {"method": "Ring"}, r"till.proto:10: .*strng"),
        (PROTO, {"method": "Rung"}, "did you mean 'Ring'"),
        (PROTO, {"method": "Ring", "message": {"cent": 1}}, "did you mean 'cents'"),
        (PROTO.replace("Till", "Tills"), {"method": "Ring"}, "did you mean 'shop.Tills'"),
    ],
    ids=range(4),
)
def test_a_broken_proto_or_fixture_is_refused(address, proto, when, message):
    write(Path(), {"till.proto": proto})
    environment(address, {"file": "till.proto"}, fixtures=[fixture(when, {})])
    with pytest.raises(harness.Refused, match=message):
        run(ask(address, {}, {}))
