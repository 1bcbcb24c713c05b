"""Well-known types, bytes, trailers and several services, against gRPC's own clients and servers."""

import json
import subprocess
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from google.protobuf.timestamp_pb2 import Timestamp
from google.protobuf.wrappers_pb2 import Int64Value, StringValue
from google.rpc.status_pb2 import Status
from grpc_reflection.v1alpha.reflection import SERVICE_NAME, enable_server_reflection
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2
from servers import served
from support import free_port, tool, write

import harness

PROTO = """
syntax = "proto3";
package s;
import "google/api/annotations.proto";
import "google/protobuf/any.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
message Box {
  string id = 1; optional string note = 2; bytes data = 3; repeated bytes parts = 4; map<int64, int64> sums = 5;
  google.protobuf.Int64Value big = 6; google.protobuf.Any item = 7; google.protobuf.BytesValue blob = 8;
}
service S {
  rpc Put(Box) returns (Box) { option (google.api.http) = {get: "/m"}; }
  rpc Fail(Box) returns (Box);
  rpc Watch(Box) returns (stream Box);
  rpc Text(google.protobuf.StringValue) returns (google.protobuf.StringValue);
  rpc Flag(google.protobuf.BoolValue) returns (google.protobuf.BoolValue);
  rpc Count(google.protobuf.Int64Value) returns (google.protobuf.Int64Value);
  rpc When(google.protobuf.Timestamp) returns (google.protobuf.Timestamp);
}
"""
EVENT = 'syntax = "proto3"; package e; message Event { uint64 n = 1; bytes raw = 2; string tag = 3; }'
BIG = 2**53 + 1


def base64(content):
    return b64encode(content).decode()


class Echo(grpc.GenericRpcHandler):
    def service(self, call):
        def answer(request, context):
            context.send_initial_metadata([("early", "1")])
            context.set_trailing_metadata([("late", "2"), ("raw-bin", b"a secret")])
            if call.method.endswith("/Fail"):
                context.abort(grpc.StatusCode.NOT_FOUND, "no such box")
            return request

        return None if "reflection" in call.method else grpc.unary_unary_rpc_method_handler(answer)


@pytest.fixture(scope="module")
def echo():
    server = grpc.server(ThreadPoolExecutor(2), [Echo()])
    modules = (logs_service_pb2, trace_service_pb2)
    names = [service.full_name for module in modules for service in module.DESCRIPTOR.services_by_name.values()]
    enable_server_reflection([*names, SERVICE_NAME], server)
    target = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    yield {"mode": "real", "grpc_target": target}
    server.stop(0)


class Bench:
    def __init__(self):
        self.address = f"127.0.0.1:{free_port()}"
        write(".", {"s.proto": PROTO, "event.proto": EVENT})

    def service(self, behind, name="s.S", **proto):
        external = {"service": name, **(proto or {"files": ["s.proto", "event.proto"]})}
        return {"id": name, "kind": "grpc", "address": self.address, "proto": {"external": external}, **behind}

    def environment(self, *services):
        return write(".", {"env.json": {"kind": "Environment", "spec": {"services": services}}}).resolve() / "env.json"

    def ask(self, message, expect, method="Put", service="s.S", **more):
        request = {"target": self.address, "service": service, "method": method, "message": message}
        return {"request": {"grpc": request}, "expect": {"grpc": {"status": "OK"} | expect, **more}}

    def run(self, *specs):
        write("tests", {f"t{number:02}.json": {"kind": "Test", "spec": spec} for number, spec in enumerate(specs)})
        result = harness.run_tests(["tests"], "env.json", quiet=0.02, deadline=0.3)
        assert result.tests, result.reason
        return [test.error or " ".join(found.field for found in test.deviations) for test in result.tests]


@pytest.fixture
def bench():
    return Bench()


def mock(**answers):
    fixtures = [{"when": {"grpc": {"method": name}}, "then": {"grpc": then}} for name, then in answers.items()]
    return {"mode": "mocked", "fixtures": fixtures}


def test_whole_messages_that_are_wrappers_or_timestamps(bench, echo):
    bench.environment(bench.service(echo))
    pairs = [
        ("Text", "007", "007", "7"),
        ("Text", "", "", {"$regex": "."}),
        ("Text", "tea", {"$contains": "ea"}, ""),
        ("Flag", True, True, False),
        ("Count", BIG, {"$gt": BIG - 1}, BIG - 1),
        ("When", "2027-01-04T00:00:00Z", "2027-01-04T01:00:00+01:00", "2027-01-04T01:00:00Z"),
    ]
    asked = [bench.ask(sent, {"message": one}, method) for method, sent, *wanted in pairs for one in wanted]
    assert bench.run(*asked) == ["", "message"] * len(pairs)


def test_numbers_of_64_bits_wherever_they_stand_and_types_that_no_file_imports(bench, echo):
    bench.environment(bench.service(echo))
    event, wrapped = {"@type": "type.googleapis.com/e.Event"}, {"@type": "x/google.protobuf.UInt64Value"}
    rows = [
        ({"big": str(BIG)}, {"big": {"$gte": BIG}}, {"big": {"$gt": BIG}}),
        ({"big": BIG}, {"big": {"$in": [str(BIG)]}}, {"big": {"$not": BIG}}),
        ({"sums": {BIG: BIG}}, {"sums": {BIG: {"$gte": BIG}}}, {"sums": {"$not": {BIG: str(BIG)}}}),
        ({"item": event | {"n": BIG, "tag": "a"}}, {"item": event | {"n": {"$gte": BIG}}}, {"item": event | {"n": 0}}),
        (
            {"item": wrapped | {"value": BIG}},
            {"item": wrapped | {"value": {"$gt": 1}}},
            {"item": wrapped | {"value": 1}},
        ),
    ]
    found = bench.run(*(bench.ask(sent, {"message_contains": one}) for sent, *wanted in rows for one in wanted))
    assert found[::2] == [""] * len(rows)
    assert found[1::2] == ["message.big", "message.big", "message.sums", "message.item.n", "message.item.value"]


def test_matchers_judge_the_decoded_bytes(bench, echo):
    bench.environment(bench.service(echo))
    content, event = base64("a sécret".encode() + b"\xff"), {"@type": "x/e.Event"}
    sent = {"data": content, "parts": [base64(b"word")], "blob": content, "item": event | {"raw": content}}
    green = [{"data": content}, {"data": {"$contains": "sécret", "$regex": r"^a .*\xff$", "$length": 10}}]
    red = [
        {"data": {"$not": {"$contains": "sécret"}}},
        {"data": {"$not": {"$regex": "cret"}}},
        {"data": {"$not": content}},
        {"data": {"$contains": content[:4]}},
        {"parts": {"$each": {"$not": "word"}}},
        {"blob": {"$not": {"$contains": "cret"}}},
        {"item": event | {"raw": {"$not": {"$contains": "cret"}}}},
    ]
    found = bench.run(*(bench.ask(sent, {"message_contains": one}) for one in green + red))
    assert found == ["", "", *["message.data"] * 4, "message.parts", "message.blob", "message.item.raw"]


def test_presence_is_judged_where_the_proto_tracks_it(bench, echo):
    bench.environment(bench.service(echo))
    rows = [
        ({"note": {"$any": True}}, {"note": ""}, {}),
        ({"id": {"$not": {"$absent": True}}}, {"id": "a"}, {}),
        ({"sums": {"$absent": True}}, {}, {"sums": {1: 1}}),
    ]
    found = bench.run(*(bench.ask(one, {"message_contains": wanted}) for wanted, *sent in rows for one in sent))
    assert found == ["", "message.note", "", "message.id", "", "message.sums"]


def test_details_and_trailers_of_a_real_server(bench, echo):
    bench.environment(bench.service(echo))
    expectations = [
        {"details": "no such box", "trailers": {"late": "2", "raw-bin": base64(b"a secret")}},
        {"details": {"$contains": "crate"}},
        {"metadata": {"early": "1", "late": "2"}, "trailers": {"early": "1"}},
        {"trailers": {"raw-bin": {"$not": {"$contains": "secret"}}}},
    ]
    found = bench.run(*(bench.ask({}, {"status": "NotFound"} | one, "Fail") for one in expectations))
    assert found == ["", "details", "trailers.early", "trailers.raw-bin"]


def test_a_client_gets_a_mocks_wrappers_trailers_and_rich_error(bench, repo):
    rich = Status(code=9, message="poor").SerializeToString()
    failure = {"status": "FailedPrecondition", "details": "poor", "metadata": {"grpc-status-details-bin": base64(rich)}}
    behind = mock(
        Fail=failure,
        Watch=failure,
        Text={"message": "{{ request.message }}!", "metadata": {"early": "1"}, "trailers": {"late": "2"}},
        Count={"message": BIG},
        When={"message": "1970-01-01T00:01:00Z"},
    )
    with served(repo, bench.environment(bench.service(behind))), grpc.insecure_channel(bench.address) as channel:
        reply, call = channel.unary_unary("/s.S/Text").with_call(StringValue(value="tea").SerializeToString())
        assert StringValue.FromString(reply).value == "tea!"
        assert (dict(call.initial_metadata()), dict(call.trailing_metadata())) == ({"early": "1"}, {"late": "2"})
        assert Int64Value.FromString(channel.unary_unary("/s.S/Count")(b"")).value == BIG
        assert Timestamp.FromString(channel.unary_unary("/s.S/When")(b"")).seconds == 60
        for method in ("Fail", "Watch"):
            with pytest.raises(grpc.RpcError) as error:
                list(channel.unary_stream(f"/s.S/{method}")(b""))
            assert dict(error.value.trailing_metadata()) == {"grpc-status-details-bin": rich}


def two_trees():
    """Two files of one name, of which one is also imported under another."""
    head, service = 'syntax = "proto3"; package ', "service S { rpc Get(c.M) returns (c.M); }"
    files = {
        "api/a/service.proto": f'{head} a; import "c/m.proto"; import "b/service.proto"; {service}',
        "api/b/service.proto": f'{head} b; import "c/m.proto"; {service}',
        "vendor/c/m.proto": f"{head} c; message M {{ string by = 1; }}",
        "other/service.proto": f'{head} d; import "c/m.proto"; {service}',
    }
    write(".", files)
    return list(files)


def test_one_service_serves_all_its_files(bench, repo):
    behind = mock(**{f"/{name}.S/Get": {"message": {"by": name}} for name in "abd"})
    service = bench.service(behind, "a.S", files=two_trees(), import_paths=["vendor"])
    with served(repo, bench.environment(service)):
        for name in "abd":
            command = [tool("grpcurl"), "-plaintext", bench.address, f"{name}.S/Get"]
            assert json.loads(subprocess.run(command, capture_output=True, check=True).stdout) == {"by": name}


def test_a_mock_and_a_real_service_share_an_address(bench, echo):
    mocked = bench.service(mock(Get={"message": {"by": "a"}}), "a.S", file=two_trees()[0], import_paths=["vendor"])
    bench.environment(mocked, bench.service(echo, "b.S", file="api/b/service.proto", import_paths=["vendor"]))

    def get(name, answer, count, at=None):
        call = {"service_id": at or name, "count": count, "grpc": {"service": name, "method": "Get"}}
        return bench.ask({"by": "me"}, {"message": {"by": answer}}, "Get", name, calls=[call])

    assert bench.run(get("a.S", "a", 1), get("b.S", "me", 1), get("b.S", "me", 0)) == ["", "", "calls.b.S.count"]
    with pytest.raises(harness.Refused, match=r"put this under 'b\.S'"):
        bench.run(get("b.S", "me", 0, at="a.S"))


def test_reflection_learns_every_service_of_the_server(bench, echo):
    bench.environment(bench.service(echo, "opentelemetry.proto.collector.logs.v1.LogsService", reflection=True))
    traces = "opentelemetry.proto.collector.trace.v1.TraceService"
    assert bench.run(bench.ask({}, {"message": {}}, "Export", traces)) == [""]


@pytest.mark.parametrize(
    ("sent", "wanted", "said"),
    [
        ({}, {"id": {"$any": True}, "note": "{{ unique }}"}, r's\.Box\.id was set.*\{\$not: ""\}'),
        ({}, {"parts": {"$not": {"$any": True}}}, r"s\.Box\.parts was set"),
        ({}, {"item": {"@type": "x/e.Event", "n": {"$any": True}}}, r"\{\$not: 0\}"),
        ({}, {"data": "secret"}, "write c2VjcmV0"),
        ({}, {"item": {"@type": "x/e.Evnt"}}, "add its file"),
        ({}, {"big": {"value": 1}}, "the bare value"),
        ("a", {"id": "a"}, "a mapping of its fields"),
    ],
)
def test_a_check_that_cannot_work_is_refused(bench, echo, sent, wanted, said):
    bench.environment(bench.service(echo, files=["s.proto", "event.proto"]))
    with pytest.raises(harness.Refused, match=rf"t00.json:\d+: .*{said}"):
        bench.run(bench.ask(sent, {"message_contains": wanted}))


def test_a_tests_own_fixture_is_checked_against_the_proto(bench):
    bench.environment(bench.service(mock(Put={})))
    own = {"when": {"grpc": {"method": "Put", "message": {"id": {"$any": True}}}}, "then": {"grpc": {}}}
    with pytest.raises(harness.Refused, match=r"t00.json:\d+: fixture 1 of s\.S: .*was set"):
        bench.run(bench.ask({}, {}) | {"fixtures": {"s.S": [own]}})


@pytest.mark.parametrize(
    ("proto", "second", "said"),
    [
        ({"file": "api/b/service.proto"}, None, r"service.proto:1: .*`import_paths`"),
        ({"file": "s.proto", "import_paths": ["nowhere"]}, None, r"env.json:\d+: .*import path nowhere"),
        ({"reflection": True, "import_paths": ["vendor"]}, None, r"env.json:\d+: .*remove it"),
        ({"file": "s.proto", "files": ["s.proto"]}, None, "keep one"),
        ({}, {"id": "twin"}, "both are s.S"),
        ({}, {"id": "b", "tls": True, "proto": {"external": {"service": "b.S", "reflection": True}}}, "same 'tls'"),
    ],
)
def test_a_misused_proto_or_address_is_refused(bench, echo, proto, second, said):
    two_trees()
    service = bench.service(echo, **proto)
    bench.environment(service, *([service | second] if second else []))
    with pytest.raises(harness.Refused, match=said):
        bench.run(bench.ask({}, {}))
