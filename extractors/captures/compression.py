"""Undoes gzip, bzip2, xz, zstd and lz4, known by their first bytes. It is handed the bytes."""

from collections.abc import Callable, Generator, Iterable, Iterator
from importlib import import_module
from itertools import chain
from typing import Any

_STEP = 1 << 20
_SLICE = 1 << 16
_MOST_GROWTH = 4096  # Of one slice. Captures of all-zero payloads stay below that.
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
    """Says what is wrong with the compressed data. All that came before was delivered."""

    def __init__(self, fault: str = "has compressed data that is damaged or cut short") -> None:
        super().__init__(fault)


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
            return _inflate(_sliced(whole), begin)
    return whole


def _sliced(chunks: Iterable[bytes]) -> Iterator[bytes]:
    for chunk in chunks:
        yield from (chunk[at : at + _SLICE] for at in range(0, len(chunk) or 1, _SLICE))


def _inflate(slices: Iterable[bytes], begin: Callable[[], Any]) -> Iterator[bytes]:
    members = _Members(begin)
    for stored in slices:
        if not stored:  # A file that is still being written has no more for now.
            yield stored
        size = 0
        for piece in members.feed(stored):
            if (size := size + len(piece)) > _SLICE * _MOST_GROWTH:
                raise BrokenCompressionError(
                    f"unpacks to over {_MOST_GROWTH:,} times its size, as a decompression bomb does"
                )
            yield piece
    if members.current:
        raise BrokenCompressionError


class _Members:
    """A stream may be several compressed members, one after another."""

    def __init__(self, begin: Callable[[], Any]) -> None:
        self._begin = begin
        self.current: Any = None

    def feed(self, stored: bytes) -> Iterator[bytes]:
        while stored := stored if self.current else stored.lstrip(b"\0"):  # Zeros may pad a member.
            self.current = self.current or self._begin()
            try:
                stored = yield from _drain(self.current, stored)
            except Exception as error:  # Each library has a class of its own.
                raise BrokenCompressionError from error
            if self.current.eof:
                self.current = None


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
