"""Undoes gzip, bzip2, xz, zstd and lz4, known by their first bytes. It is handed the bytes."""

from collections.abc import Callable, Generator, Iterable, Iterator
from importlib import import_module
from itertools import chain
from typing import Any

_STEP = 1 << 20
_ZSTD_STEP = 1 << 10  # zstandard cannot limit its output, so its input is kept small.

_FORMATS: dict[bytes, Callable[[], Any]] = {
    b"\x1f\x8b": lambda: import_module("zlib").decompressobj(wbits=31),
    b"BZh": lambda: import_module("bz2").BZ2Decompressor(),
    b"\xfd7zXZ\x00": lambda: import_module("lzma").LZMADecompressor(),
    b"\x28\xb5\x2f\xfd": lambda: import_module("zstandard").ZstdDecompressor().decompressobj(),
    b"\x04\x22\x4d\x18": lambda: import_module("lz4.frame").LZ4FrameDecompressor(),
}
_FORMATS[b"\x50\x2a\x4d\x18"] = _FORMATS[b"\x28\xb5\x2f\xfd"]  # pzstd starts with a skippable frame.
_LONGEST_MAGIC = max(map(len, _FORMATS))


class BrokenCompressionError(Exception):
    """The compressed data is damaged or ends early. All that came before was delivered."""


def decompressed(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the content of a stream that may be compressed, in pieces of bounded size."""
    chunks = iter(chunks)
    start = b""
    for chunk in chunks:
        start += chunk
        if len(start) >= _LONGEST_MAGIC:
            break
    whole = chain([start], chunks)
    for magic, begin in _FORMATS.items():
        if start.startswith(magic):
            return _inflate(whole, begin)
    return whole


def _inflate(chunks: Iterable[bytes], begin: Callable[[], Any]) -> Iterator[bytes]:
    member = None
    for chunk in chunks:
        if not chunk:  # A file that is still being written has no more for now.
            yield chunk
        while chunk := chunk if member else chunk.lstrip(b"\0"):  # Zeros may pad a member.
            member = member or begin()
            try:
                chunk = yield from _drain(member, chunk)
            except Exception as error:  # Each library has a class of its own.
                raise BrokenCompressionError from error
            if member.eof:
                member = None
    if member:
        raise BrokenCompressionError


def _drain(member: Any, chunk: bytes) -> Generator[bytes, None, bytes]:
    """Yield all that a chunk holds of one member, and return what follows the member's end."""
    if type(member).__name__ == "ZstdDecompressionObj":
        for at in range(0, len(chunk), _ZSTD_STEP):
            yield member.decompress(chunk[at : at + _ZSTD_STEP])
            if member.eof:
                return bytes(member.unused_data) + chunk[at + _ZSTD_STEP :]
        return b""
    while not member.eof and (piece := member.decompress(chunk, _STEP)):
        yield piece
        chunk = getattr(member, "unconsumed_tail", b"")
    return (member.unused_data or b"") if member.eof else b""
