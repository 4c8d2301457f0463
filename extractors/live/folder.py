"""Keeps track of the captures in a folder while they appear, grow, are renamed and are deleted."""

import logging
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from extractors.live.followed import Followed, Place, first_frame

log = logging.getLogger("flowcert")

_ABSENCES = 2  # One look can miss a file that is being renamed.
_MOST_IDLE = 128  # Files kept open in case they grow.
_SLACK_US = 60_000_000


class _Entry(NamedTuple):
    version: tuple[int, ...]
    key: str | None
    first_us: int
    problem: str | None


class Folder:
    """`captures` are by key. `lost` counts those deleted with frames unread, and `bad` the unreadable."""

    def __init__(self, path: Path, places: dict[str, Place] | None = None) -> None:
        self.path = path.absolute()
        self.captures = {key: Followed(key, place) for key, place in (places or {}).items()}
        self.lost = 0
        self.bad = 0
        self.problems: dict[str, str] = {}  # By path.
        self._entries: dict[str, _Entry] = {}

    def close(self) -> None:
        for capture in self.captures.values():
            capture.close()

    @property
    def unread_bytes(self) -> int:
        places = [capture.place for capture in self.captures.values()]
        return sum(max(place.size - place.read_size, 0) for place in places)

    def scan(self, now: float, clock_us: int) -> None:
        """Look at the folder. `clock_us` is the time of the frames that are being read."""
        self._entries = {path: self._entry(path, status) for path, status in _files(self.path)}
        present: dict[str, str] = {}
        for path, entry in self._entries.items():
            if key := entry.key:
                if key not in self.captures:
                    on_time = entry.first_us >= clock_us - _SLACK_US
                    self.captures[key] = Followed(key, Place(path, entry.first_us), on_time)
                if key not in present or path == self.captures[key].place.path:
                    present[key] = path
        for key, capture in list(self.captures.items()):
            if key in present:
                size, inode, _ = self._entries[present[key]].version
                capture.saw(present[key], size, inode, now)
            else:
                self._miss(capture, now)
        self._report_problems()
        idle = [each for each in self.captures.values() if each.is_open and not each.has_more]
        for capture in sorted(idle, key=lambda each: each.seen_at)[:-_MOST_IDLE]:
            capture.close()

    def _entry(self, path: str, status: os.stat_result) -> _Entry:
        version = (status.st_size, status.st_ino, status.st_ctime_ns)
        if (known := self._entries.get(path)) and known.version == version:
            return known
        try:
            return _Entry(version, *first_frame(path))
        except FileNotFoundError:
            return _Entry((), None, 0, None)
        except OSError as error:
            return _Entry((), None, 0, f"cannot be read: {error.strerror}")

    def _miss(self, capture: Followed, now: float) -> None:
        capture.missed(now)
        place = capture.place
        if place.path in self._entries and self._entries[place.path].problem:
            return  # Its place is kept for when it can be read again.
        if capture.absences >= _ABSENCES and not (capture.is_open and capture.has_more):
            if place.read_size != place.size:
                self.lost += 1
                log.error("%s was deleted before it had been read to its end", place.path)
            self.captures.pop(capture.key).close()

    def _report_problems(self) -> None:
        problems = {path: entry.problem for path, entry in self._entries.items() if entry.problem}
        problems |= {each.place.path: each.problem for each in self.captures.values() if each.problem}
        for path in problems.keys() - self.problems.keys():
            self.bad += 1
            log.warning("%s %s; going on with the other files", path, problems[path])
        self.problems = problems


def _files(folder: Path | str) -> Iterator[tuple[str, os.stat_result]]:
    """The files in and below a folder. Hidden ones, such as rsync's drafts, are left out."""
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if not entry.name.startswith("."):
            with suppress(FileNotFoundError, PermissionError):  # Such as lost+found.
                if entry.is_dir(follow_symlinks=False):
                    yield from _files(entry.path)
                elif entry.is_file():
                    yield entry.path, entry.stat()
