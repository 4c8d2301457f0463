"""What the daemon does beside collecting, each on its own timer and in its own thread."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial

from sensor.daemon import schedule
from sensor.daemon.certifier import CertifierProcess
from sensor.daemon.health import Health
from sensor.daemon.monitor import Reading
from sensor.daemon.retention import Retention
from sensor.models import ChosenModel
from sensor.outputs.eve import EveFile
from sensor.outputs.herald import Herald, Output
from sensor.outputs.webhook import Webhook
from sensor.outside.joining import Follower
from storage import comparison, counters, overload, queue, space
from storage.errors import StoreError
from storage.store import Store

log = logging.getLogger("flowcert")

_MATCH_DELAY = timedelta(minutes=5)  # By then a record's flow has ended.
_QUIET_LOG_S = 60


class Chores:
    def __init__(
        self, store: Store, chosen: ChosenModel, health: Health, certifier: CertifierProcess
    ) -> None:
        self._settings = settings = chosen.settings
        self.retention = Retention(store, settings)
        self._store = store
        self._model_id = chosen.spec.id
        self._health = health
        self._certifier = certifier
        self._eve = EveFile(settings.eve) if settings.eve else None
        if self._eve:
            self._eve.reopen()
        outputs: list[Output | None] = [self._eve, Webhook(settings) if settings.webhook else None]
        self._heralds = [Herald(store, settings, output) for output in outputs if output]
        self._followers = {f"log {path}": Follower(store, settings.sensor, path) for path in settings.logs}
        self._skipped = 0
        self._log_at = 0.0
        self._clock = schedule.scheduler()

    def start(self) -> None:
        for part, chore, seconds in [
            ("certifier", self._certifier.tend, 1),
            ("backlog", self._shed, 5),
            ("retention", self.retention.run, 2),
            *((herald.output.name, herald.run, 1) for herald in self._heralds),
            *((name, partial(self._follow, follower), 5) for name, follower in self._followers.items()),
        ]:
            self._clock.add_job(self._do, "interval", [part, chore], seconds=seconds)
        self._clock.start()

    def stop(self) -> None:
        if self._clock.running:
            self._clock.shutdown()

    def finish(self) -> None:
        """Take in and tell of what the last flows brought."""
        for name, follower in self._followers.items():
            self._do(name, follower.run)
            follower.close()
        for herald in self._heralds:
            self._do(herald.output.name, herald.run)

    def reopen(self) -> None:
        if self._eve:
            with suppress(OSError):  # The next event will say what is wrong.
                self._eve.reopen()

    def readings(self) -> Iterator[Reading]:
        yield "skipped_flows_total", self._skipped
        yield "removed_flows_total", dict(self.retention.removed)
        yield "notices_total", {herald.output.name: herald.sent for herald in self._heralds}
        yield "log_records_total", sum(follower.records for follower in self._followers.values())
        yield "certifier_restarts_total", self._certifier.restarts
        yield "store_limit_bytes", self._settings.max_size
        path, until = self._store.location.path, datetime.now(UTC) - _MATCH_DELAY
        with suppress(StoreError, OSError), self._store.read() as db:
            totals = counters.read(db)
            yield "stored_flows", {status: totals[status] for status in counters.STATUSES}
            yield "waiting_alerts", queue.backlog(db, self._model_id, queue.ALERTS)[0]
            yield "store_bytes", sum(space.on_disk(path)) if path else space.used(db)
            if self._followers:
                rates = comparison.matches(db, (until - _MATCH_DELAY, until))
                yield (
                    "log_match_ratio",
                    {source: each.matched / each.records for source, each in rates.items()},
                )

    def _do(self, part: str, chore: Callable[[], None]) -> None:
        try:
            with self._health.guard(part):
                chore()
        except Exception as error:
            if self._health.problems.get(part) != repr(error):
                log.exception("%s has met a fault in flowcert", part)
            self._health.problems[part] = repr(error)

    def _follow(self, follower: Follower) -> None:
        self.retention.require_room()
        follower.run()

    def _shed(self) -> None:
        with self._store.read() as db:
            if counters.read(db)["pending"] <= self._settings.max_backlog:
                return
        with self._store.write() as db:
            skipped = overload.shed(db, self._settings.sensor, self._settings.max_backlog)
        self._skipped += skipped
        if skipped and time.monotonic() >= self._log_at:
            log.warning(
                "the certifier is overloaded: %d Normal flows have been skipped in all", self._skipped
            )
            self._log_at = time.monotonic() + _QUIET_LOG_S
