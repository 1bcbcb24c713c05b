"""Reading HTTP bodies within a limit, before and after decompression."""

import mmap
import zlib
from collections.abc import Iterable

from aiohttp import StreamReader

MAX_HEADER_BYTES = 64 << 10
MAX_BODY_BYTES = 64 << 20
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
_SNAPPY_STREAM = b"\xff\x06\x00\x00sNaPpY"
_CODECS = {"br": "brotli", "zstd": "zstd", "lz4": "lz4", "snappy": "snappy", "x-snappy-framed": "snappy"}


class Undecodable(Exception):
    """The body is not what its encoding says."""


class TooLarge(Undecodable):
    def __str__(self) -> str:
        return f"the body is larger than the limit of {MAX_BODY_BYTES >> 20} MiB"


class UnknownEncoding(Undecodable):
    def __str__(self) -> str:
        return f"the content encoding {self.args[0]} is not one of gzip, deflate, {', '.join(_CODECS)}"


async def read_into(body: bytearray, stream: StreamReader) -> None:
    """Into the caller's buffer, so that it has what came before a connection dropped."""
    while piece := await stream.readany():
        body += piece
        if len(body) > MAX_BODY_BYTES:
            raise TooLarge


def decompressed(body: bytes, content_encoding: Iterable[str]) -> bytes:
    encodings = [word.strip().lower() for header in content_encoding for word in header.split(",")]
    for encoding in reversed(encodings) if body else ():
        if encoding in ("gzip", "x-gzip", "deflate", "zlib"):
            # Some senders leave zlib's frame off a deflated body.
            is_bare = encoding == "deflate" and (body[0] & 15 != 8 or int.from_bytes(body[:2]) % 31)
            body = _inflated(body, -zlib.MAX_WBITS if is_bare else _GZIP_OR_ZLIB)
        elif encoding in _CODECS:
            body = _unpacked(body, _CODECS[encoding])
        elif encoding not in ("", "identity", "none", "utf-8", "utf8"):
            raise UnknownEncoding(encoding)
    return body


def _inflated(body: bytes, format_bits: int) -> bytes:
    plain = bytearray()
    while body:
        member = zlib.decompressobj(format_bits)
        try:
            plain += member.decompress(body, MAX_BODY_BYTES + 1 - len(plain))
        except zlib.error as error:
            raise Undecodable(f"the body cannot be decompressed: {error}") from None
        if len(plain) > MAX_BODY_BYTES:
            raise TooLarge
        if not member.eof:
            raise Undecodable("the compressed body ends early")
        body = member.unused_data
    return bytes(plain)


def _unpacked(body: bytes, codec_name: str) -> bytes:
    import cramjam

    codec = getattr(cramjam, codec_name)
    is_block = codec_name == "snappy" and not body.startswith(_SNAPPY_STREAM)
    # Only the pages that are written to take memory.
    with mmap.mmap(-1, MAX_BODY_BYTES + 1) as room:
        try:
            size = (codec.decompress_raw_into if is_block else codec.decompress_into)(body, room)
        except cramjam.DecompressionError as error:
            limit = f"{MAX_BODY_BYTES >> 20} MiB"
            raise Undecodable(f"the body is not {codec_name} of at most {limit}: {error}") from None
        if size > MAX_BODY_BYTES:
            raise TooLarge
        return room[:size]
