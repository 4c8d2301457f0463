"""Feeds a meter from a folder of growing captures, merged by time. It is handed the wall clock.

What it does next depends on that clock, so each step is written in `journal`. A checkpoint and
the journal since then lead to exactly the same flows again.
"""

import json
import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from extractors.captures.pool import Run, interleaved
from extractors.flows.tracker import LATEST
from extractors.frames import Frames
from extractors.live.folder import Folder
from extractors.live.followed import Followed, Place
from extractors.live.growing import ordered_times
from extractors.meter import FlowMeter


class Step(NamedTuple):
    """So many frames of each capture, by key; or none, and time that has passed."""

    frames: dict[str, int]
    late: bool = False
    until_us: int = 0


class Watch:
    """Frames are held for `wait` seconds, in which other files may get earlier ones.

    `number` gives a capture, from its key and its place, the number that its flows carry as their `input`.
    """

    def __init__(
        self, path: Path, meter: FlowMeter, wait: float, number: Callable[[str, Place], int]
    ) -> None:
        self.folder = Folder(path)
        self.journal: list[Step] = []
        self.clock_us = 0  # The time of the latest frame.
        self._meter = meter
        self._wait = wait
        self._number = number
        self._waiting: deque[Followed] = deque()  # Those that had more at the last scan, the earliest first.
        self._begun_us = 0  # None of them that starts later has been begun.
        self._leader = ""  # The capture that had the latest frame.
        self._heard_at: float | None = None  # When that frame was first seen.
        self._patience = 0.0
        self._paused_in = ""  # The capture that last fell silent inside a frame.
        self._is_buffered = False  # Such a frame was completed later: the writer holds frames back.

    def scan(self, now: float) -> None:
        self.folder.scan(now, self.clock_us)
        waiting = [each for each in self.folder.captures.values() if each.has_more]
        self._waiting = deque(sorted(waiting, key=lambda each: (each.place.first_us, each.key)))
        self._begun_us = max((each.place.first_us for each in waiting if each.place.frames), default=0)

    def step(self, now: float) -> bool:
        """Feed the next frames and return True; or if none are due, let time pass."""
        heads, horizon = self._heads()
        if not any(each.seen_at + self._wait <= now for each in heads):
            self._let_time_pass(now, heads)
            return False
        if step := self._stragglers(heads):
            self._apply(Step(step, late=True))
        else:
            self._learn_pace(heads)
            self._apply(Step(_counts(heads, horizon)))
        return True

    def hurry(self) -> bool:
        """Feed the next frames without their wait, and say whether there were any."""
        return bool(self._heads()[0]) and self.step(math.inf)

    def places(self) -> bytes:
        """With the meter's checkpoint, all that `resume` needs besides the journal from here on."""
        places = {key: asdict(each.place) for key, each in self.folder.captures.items()}
        return json.dumps({"clock_us": self.clock_us, "leader": self._leader, "places": places}).encode()

    def resume(self, places: bytes | None, journal: Iterable[Step], now: float) -> None:
        """Go back to a checkpoint and take the same steps again. Their flows are dropped: they are stored."""
        if places:
            saved = json.loads(places)
            self.folder = Folder(self.folder.path, {key: Place(**at) for key, at in saved["places"].items()})
            self.clock_us, self._leader = saved["clock_us"], saved.get("leader", "")
        self.scan(now)
        for step in journal:
            self._apply(step)
            self._meter.harvest()
        self._heard_at = now if self.clock_us else None

    def _heads(self) -> tuple[list[Followed], int]:
        """The captures that have frames next, and the time up to which those are all in hand."""
        heads: list[Followed] = []
        horizon = np.iinfo(np.int64).max
        while self._waiting and not self._waiting[0].has_more:
            self._waiting.popleft()
        for capture in self._waiting:
            if capture.place.first_us > max(horizon, self._begun_us):
                break
            if (capture.place.frames or capture.place.first_us <= horizon) and capture.fill():
                heads.append(capture)
                self._begun_us = max(self._begun_us, capture.place.first_us)
                horizon = min(horizon, int(capture.head.records["time_us"].max()))
        return heads, horizon

    def _stragglers(self, heads: list[Followed]) -> dict[str, int]:
        """Frames that a writer kept in its buffer while the others went on."""
        behind = [
            each
            for each in heads
            if each.on_time and each.key != self._leader and _next_time(each) > self.clock_us - LATEST
        ]
        return _counts(behind, self.clock_us - 1)

    def _learn_pace(self, heads: list[Followed]) -> None:
        """Where files are delivered whole, silence between them is no sign of a quiet link."""
        first = min(heads, key=_next_time)
        self._is_buffered |= first.key == self._paused_in
        if self._heard_at is not None and first.seen_at > self._heard_at:
            pause = (_next_time(first) - self.clock_us) / 1e6
            lag = first.seen_at - self._heard_at - pause
            delivered = not first.place.frames and pause > -self._wait and lag > self._wait
            self._patience = min(1.5 * lag, LATEST / 1e6) if delivered else 0

    def _let_time_pass(self, now: float, heads: list[Followed]) -> None:
        if self._heard_at is None:
            return
        silence, leader = now - self._heard_at - self._wait, self.folder.captures.get(self._leader)
        is_cut = leader is not None and leader.place.is_cut
        if is_cut and silence > 0 and not heads:
            self._paused_in = self._leader
        # Frames in a writer's buffer are older than the wall clock, so its silence says nothing of the link.
        silence -= LATEST / 1e6 if is_cut or self._is_buffered else self._patience
        until_us = min([self.clock_us + int(silence * 1e6), *map(_next_time, heads)])
        if until_us > self.clock_us:
            if self.journal and self.journal[-1].until_us:
                until_us = max(until_us, self.journal.pop().until_us)
            self._apply(Step({}, until_us=until_us))

    def _apply(self, step: Step) -> None:
        known = self.folder.captures
        numbers = {key: self._number(key, known[key].place) for key in step.frames if key in known}
        parts: list[tuple[Followed, Frames]] = []
        for key in numbers:
            capture, left = known[key], step.frames[key]
            while left and capture.fill():
                parts.append((capture, capture.take(left)))
                left -= len(parts[-1][1].records)
        self.journal.append(step)
        if step.until_us:
            self._meter.advance(step.until_us)
        if parts:
            frames, origins = interleaved(
                [Run(*part, ordered_times(part), place) for place, (_, part) in enumerate(parts)]
            )
            self._meter.feed(frames, np.array([numbers[each.key] for each, _ in parts])[origins], step.late)
            if not step.late:
                leader = parts[origins[-1]][0]
                self._leader, self._heard_at = leader.key, leader.seen_at
                self.clock_us = int(frames.records["time_us"][-1])


def _next_time(capture: Followed) -> int:
    return int(capture.head.records["time_us"][0])


def _counts(heads: list[Followed], until_us: int) -> dict[str, int]:
    counts = {each.key: int(ordered_times(each.head).searchsorted(until_us, "right")) for each in heads}
    return {key: count for key, count in counts.items() if count}
