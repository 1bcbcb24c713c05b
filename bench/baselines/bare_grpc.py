"""A generic grpc.aio handler that answers with fixed bytes."""

import sys

import grpc
import uvloop


async def answer(request, context):
    return b"\x0a\x02ok"


async def main():
    handlers = grpc.method_handlers_generic_handler("bench.Echo", {"Say": grpc.unary_unary_rpc_method_handler(answer)})
    server = grpc.aio.server(handlers=[handlers])
    server.add_insecure_port(f"127.0.0.1:{sys.argv[1]}")
    await server.start()
    await server.wait_for_termination()


uvloop.run(main())
