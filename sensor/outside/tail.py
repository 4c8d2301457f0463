"""Reads a log's whole lines, gzipped or not, and follows it through rotation."""

import glob
import gzip
import logging
import os
import zlib
from contextlib import suppress
from hashlib import blake2b
from io import BufferedIOBase, BytesIO
from pathlib import Path
from typing import NamedTuple

from sensor.errors import SensorError

log = logging.getLogger("flowcert")

_AT_ONCE = 1 << 22
_LONGEST_LINE = 1 << 22  # A longer one is handed out in pieces, so that memory stays bounded.
_HEAD = 1024
_LONGEST_HEADER = 1 << 14
_BROKEN = (EOFError, zlib.error, gzip.BadGzipFile)


class Mark(NamedTuple):
    """A place in a log, which is known by a hash of its first bytes."""

    offset: int = 0
    head: str = ""


class Tail:
    """`mark` is just after the lines that were last returned. With `whole`, the last line needs no end."""

    def __init__(self, path: Path, mark: Mark | None = None, *, whole: bool = False) -> None:
        self.path = path
        self.mark = mark or Mark()
        self._whole = whole
        self._file: BufferedIOBase | None = None

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def read(self) -> list[bytes]:
        """The next lines, or none for now. After a resumption they begin with Zeek's header."""
        try:
            if self._file and not self._whole and not self._is_intact(self._file):
                self.close()  # It was copied away and emptied.
            lines = self._next_lines() if self._file else self._resume()
            if not lines and not self._whole and self._has_successor():
                lines = self._next_lines() or self._begin()
        except _BROKEN:
            raise SensorError(f"{self.path} has compressed data that is damaged or cut short") from None
        return lines

    def _resume(self) -> list[bytes]:
        """Find the marked log, which a rotation may have renamed, copied or compressed."""
        if not self.mark.offset:
            return self._begin()
        siblings = self.path.parent.glob(f"{glob.escape(self.path.stem)}*")
        for path in sorted(siblings, key=lambda each: each != self.path):
            with suppress(OSError, SensorError, *_BROKEN):
                self._file = _open(path)
                if self._is_intact(self._file):
                    self._file.seek(0)
                    header = [line for line in BytesIO(self._file.read(_LONGEST_HEADER)) if line[:1] == b"#"]
                    self._file.seek(self.mark.offset)
                    return header + self._next_lines()
            self.close()
        lines = self._begin()
        log.warning("the rest of the earlier %s is not beside it: give that to `flowcert join`", self.path)
        return lines

    def _begin(self) -> list[bytes]:
        self.close()
        self._file, self.mark = _open(self.path), Mark()
        return self._next_lines()

    def _next_lines(self) -> list[bytes]:
        assert self._file
        lines = BytesIO(self._file.read(_AT_ONCE) + self._file.readline(_LONGEST_LINE)).readlines()
        if lines and not lines[-1].endswith(b"\n") and not self._whole and len(lines[-1]) < _LONGEST_LINE:
            self._file.seek(-len(lines.pop()), os.SEEK_CUR)
        offset = self._file.tell()
        if self._whole or self.mark.offset >= _HEAD:
            self.mark = self.mark._replace(offset=offset)
        else:
            self.mark = Mark(offset, _head(self._file, offset))
        return lines

    def _is_intact(self, file: BufferedIOBase) -> bool:
        # Going back to a gzipped file's start is slow, and no one empties such a file.
        if isinstance(file, gzip.GzipFile):
            return bool(file.tell()) or _head(file, self.mark.offset) == self.mark.head
        is_long_enough = os.fstat(file.fileno()).st_size >= self.mark.offset
        return is_long_enough and _head(file, self.mark.offset) == self.mark.head

    def _has_successor(self) -> bool:
        """Whether the writer has gone on to a new file under the same name."""
        assert self._file
        with suppress(FileNotFoundError):
            named = self.path.stat()
            return named.st_size > 0 and not os.path.samestat(named, os.fstat(self._file.fileno()))
        return False


def _open(path: Path) -> BufferedIOBase:
    if not path.is_file():
        raise SensorError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    with path.open("rb") as file:
        is_gzip = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if is_gzip else path.open("rb")


def _head(file: BufferedIOBase, offset: int) -> str:
    if isinstance(file, gzip.GzipFile):
        at = file.tell()
        file.seek(0)
        start = file.read(min(offset, _HEAD))
        file.seek(at)
    else:
        start = os.pread(file.fileno(), min(offset, _HEAD), 0)
    return blake2b(start, digest_size=8).hexdigest()
