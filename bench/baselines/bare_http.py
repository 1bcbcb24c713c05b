"""An aiohttp handler that journals each request, and does nothing else."""

import asyncio
import sys
import time

import uvloop
from aiohttp import web

journal = []


async def handle(request):
    journal.append((time.time(), request.method, request.path, request.raw_headers, await request.read()))
    return web.Response(body=b'{"id":1}', content_type="application/json")


async def main():
    server = await asyncio.get_running_loop().create_server(
        web.Server(handle, access_log=None), "127.0.0.1", int(sys.argv[1])
    )
    await server.serve_forever()


uvloop.run(main())
