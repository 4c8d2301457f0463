"""The daemon's main loop: reads its input, and classifies and stores the flows that end."""

import time
from collections import deque
from collections.abc import Callable
from threading import Event

import polars as pl

from extractors.meter import FlowMeter
from sensor.daemon.feed import ROUND_FLOWS, ROUND_S, Feed
from sensor.daemon.health import Health
from sensor.daemon.post import Post
from sensor.intake import Intake
from sensor.models import ChosenModel
from storage.store import Store

_HEARTBEAT_S, _RETRY_S = 10, 3
_MOST_HELD = 500_000  # Flows from a live link that wait in memory for the store.


class Collector:
    """`require_room` raises while the store must not grow."""

    def __init__(
        self,
        store: Store,
        chosen: ChosenModel,
        meter: FlowMeter,
        feed: Feed,
        post: Post,
        health: Health,
        require_room: Callable[[], None],
    ) -> None:
        self.turned_at = time.monotonic()
        self._store = store
        self._chosen = chosen
        self._meter = meter
        self._feed = feed
        self._post = post
        self._health = health
        self._require_room = require_room
        self._held: deque[pl.DataFrame] = deque()
        self._stored = self._lost = 0
        self._tried_at = 0.0
        self._counts = self._count()

    def counts(self) -> dict[str, int]:
        """As of the last round. Any thread may ask."""
        return self._counts

    def run(self, stop: Event) -> None:
        while not stop.is_set():
            began, busy = time.monotonic(), False
            with self._health.guard("input"):
                busy = self._feed.pull(stalled=bool(self._held))
            self._take()
            is_failing = "store" in self._health.problems
            pause = _RETRY_S if is_failing else 0 if self._held else _HEARTBEAT_S
            if began >= self._tried_at + pause:
                self._tried_at = began
                with self._health.guard("store"):
                    self._commit()
                    self._feed.rest()
            self._counts, self.turned_at = self._count(), time.monotonic()
            if not busy:
                stop.wait(began + ROUND_S - time.monotonic())

    def flush(self) -> None:
        """Store what has arrived, and then the flows that are still open."""
        self._require_room = lambda: None
        self._commit_all()
        with self._health.guard("input"):
            self._feed.drain()
        self._take()
        self._commit_all()
        self._feed.rest(stopping=True)
        self._meter.finish()
        self._take()
        self._commit_all(running=False)
        self._counts = self._count()

    def _take(self) -> None:
        if len(flows := self._feed.take()):
            self._held.append(flows)
        lost = 0
        while len(self._held) > 1 and sum(map(len, self._held)) > _MOST_HELD:
            lost += len(self._held.popleft())
        if lost:
            self._lost += lost
            self._health.fail("memory", "flows are being lost, because too many wait for the store")
        elif not self._held:
            self._health.problems.pop("memory", None)

    def _commit_all(self, running: bool = True) -> None:
        self._commit(running)
        while self._held:
            self._commit(running)

    def _commit(self, running: bool = True) -> None:
        """Store the flows that have waited longest, and the input's checkpoint, in one transaction."""
        self._require_room()
        settings, batches = self._chosen.settings, []
        for batch in self._held:
            batches.append(batch)
            if sum(map(len, batches)) >= 4 * ROUND_FLOWS:
                break
        flows = pl.concat(batches).with_columns(collected_at=int(time.time())) if batches else pl.DataFrame()
        # A new one each time: one that had seen these flows in a failed try would take them for twins.
        intake = Intake(self._store, self._chosen.model, settings)
        with self._store.read() as db:  # No use classifying while the store is away.
            self._post.confirm(db)
        parts = intake.classify(flows)
        with self._store.write() as db:
            self._post.confirm(db)
            stored = sum(intake.write(db, part) for part in parts)
            self._feed.commit(db, pl.concat(part.rows for part in parts) if parts else pl.DataFrame())
            problems = [line for part, line in self._health.problems.copy().items() if part != "store"]
            counts = self._count() | {"flows": self._stored + stored}
            self._post.report(db, running, counts | {"problems": problems})
        self._stored += stored
        for _ in batches:
            self._held.popleft()

    def _count(self) -> dict[str, int]:
        report = self._meter.report
        return self._feed.counts() | {
            "packets": report.frames,
            "late_packets": report.late_packets,
            "clock_jumps": report.clock_jumps,
            "evicted_flows": report.evicted_flows,
            "flows": self._stored,
            "lost_flows": self._lost,
        }
