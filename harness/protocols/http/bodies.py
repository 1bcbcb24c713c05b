"""Reading HTTP bodies within a limit, before and after decompression."""

import zlib

from aiohttp import StreamReader

MAX_HEADER_BYTES = 64 << 10
MAX_BODY_BYTES = 64 << 20
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class TooLarge(Exception):
    def __str__(self) -> str:
        return f"the body is larger than the limit of {MAX_BODY_BYTES >> 20} MiB"


async def read_into(body: bytearray, stream: StreamReader) -> None:
    """Into the caller's buffer, so that it has what came before a connection dropped."""
    while piece := await stream.readany():
        body += piece
        if len(body) > MAX_BODY_BYTES:
            raise TooLarge


def decompressed(body: bytes, encoding: str) -> bytes:
    """Raises zlib.error for a body that is not what its encoding says."""
    if encoding.lower() not in ("gzip", "x-gzip", "deflate"):
        return body
    plain = bytearray()
    while body:
        member = zlib.decompressobj(_GZIP_OR_ZLIB)
        plain += member.decompress(body, MAX_BODY_BYTES + 1 - len(plain))
        if len(plain) > MAX_BODY_BYTES:
            raise TooLarge
        if not member.eof:
            raise zlib.error("the compressed body ends early")
        body = member.unused_data
    return bytes(plain)
