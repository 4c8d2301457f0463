"""Keeps what the daemon collects within its ages and its size."""

import logging
import time
from collections import Counter
from datetime import UTC, datetime

from rich.filesize import decimal

from sensor.errors import SensorError
from sensor.filing import remove_flows
from sensor.incidents import LEAST_EVIDENCE
from sensor.settings import Settings
from storage import checkpoints, counters, retention, space
from storage.errors import StoreError
from storage.retention import Tier
from storage.store import Store

log = logging.getLogger("flowcert")

# Shares of `max_size`. The rest is room for what arrives between two turns.
_DATA_SHARE, _FILE_SHARE, _LOG_SHARE = 0.75, 0.85, 0.05
_AT_ONCE = 2000
_YOUNGEST_S = 20  # A flow gets the time to be certified and told of.
_RECHECK_S = 3600
_TURN_S = 10


class Retention:
    """Ages count from when a flow was collected, so an old capture in a watched folder is kept as long."""

    def __init__(self, store: Store, settings: Settings) -> None:
        self.removed: Counter[str] = Counter(age=0, size=0)
        self._store = store
        self._settings = settings
        self._path = store.location.path
        self._swept: dict[Tier | None, int] = {}  # Earlier rows have been looked at, and had to stay.
        self._recheck_at = self._deadline = 0.0
        self._is_pinned = self._has_warned = False

    def require_room(self) -> None:
        """Raise if a reader keeps SQLite's log from being emptied, and the cap has been reached by that."""
        if self._is_pinned and self._path and sum(space.on_disk(self._path)) > 0.95 * self._settings.max_size:
            raise StoreError(
                f"{self._store.location.name} has reached max_size, because a client has left a query or a "
                "transaction open: flows wait until it ends"
            )

    def run(self) -> None:
        settings, now = self._settings, datetime.now(UTC)
        self._deadline = time.monotonic() + _TURN_S
        self._empty_log()
        self.require_room()
        if time.monotonic() >= self._recheck_at:
            self._swept, self._has_warned = {}, False
            with self._store.write() as db:
                retention.tidy(db, settings.sensor, now - settings.keep_alerts)
            self._recheck_at = time.monotonic() + _RECHECK_S
        ages = {
            Tier.ORDINARY: settings.keep_flows,
            Tier.LABELLED: max(settings.keep_alerts, settings.keep_flows),
        }
        for tier, age in ages.items():
            while self._has_time() and self._remove(tier, int((now - age).timestamp()), _AT_ONCE, "age"):
                pass
        while self._has_time() and self._remove_unmatched(int((now - settings.keep_flows).timestamp())):
            pass
        self._hold_size(int(now.timestamp()) - _YOUNGEST_S)

    def _hold_size(self, until: int) -> None:
        excess, flows = self._excess()
        for tier in Tier:
            if excess and tier is not Tier.ORDINARY and not self._is_mostly_collected(flows):
                break
            while excess and self._has_time():
                removed = self._remove(tier, until, min(excess, _AT_ONCE), "size")
                if tier is Tier.ORDINARY:
                    removed += self._remove_unmatched(self._swept[tier])
                if not removed:
                    break
                if tier is not Tier.ORDINARY and not self._has_warned:
                    log.warning("alerts are being removed before keep_alerts, to hold max_size")
                    self._has_warned = True
                # PostgreSQL's counts of rows lag, so its estimate is not asked for again in this turn.
                excess, flows = self._excess() if self._path else (max(excess - removed, 0), flows - removed)
        if self._path:
            space.shrink(self._store, self._share(_FILE_SHARE))
            self._empty_log()
        with self._store.read() as db:
            if space.used(db) > self._settings.max_size and self._has_time():
                raise SensorError(
                    f"the store is over max_size ({decimal(self._settings.max_size)}) with what is never "
                    "removed: flows that were ingested, escalated or collected just now"
                )

    def _excess(self) -> tuple[int, int]:
        """About how many flows there are too many, and how many in all."""
        with self._store.read() as db:
            used, totals = space.used(db), counters.read(db)
        flows = sum(totals[status] for status in counters.STATUSES)
        over = used - self._share(_DATA_SHARE)
        return (int(flows * over / used) + 100 if over > 0 else 0), flows

    def _share(self, share: float) -> int:
        """A share of `max_size`, less room for a checkpoint to pass through SQLite's log."""
        with self._store.read() as db:
            return int(share * self._settings.max_size) - (checkpoints.largest(db) if self._path else 0)

    def _is_mostly_collected(self, flows: int) -> bool:
        """If ingested flows are what fills the store, alerts do not pay for it."""
        with self._store.read() as db:
            return 2 * retention.count_collected(db, flows // 2 + 1) > flows

    def _remove(self, tier: Tier, until: int, limit: int, cause: str) -> int:
        since = self._swept.setdefault(tier, 0)
        with self._store.read() as db:
            oldest = retention.oldest(db, self._settings.sensor, tier, since, until, limit)
        if len(oldest):
            with self._store.write() as db:
                flow_ids = retention.still_free(db, tier, oldest["flow_id"].to_list())
                if tier is not Tier.ORDINARY:
                    retention.drop_spent_incidents(db, flow_ids, LEAST_EVIDENCE)
                remove_flows(db, flow_ids)
            self.removed[cause] += len(flow_ids)
            self._empty_log()
        self._swept[tier] = oldest["collected_at"][-1] if len(oldest) == limit else max(since, until)
        return len(oldest)

    def _remove_unmatched(self, until: int) -> int:
        since = self._swept.get(None, 0)
        if since > until:
            return 0
        with self._store.write() as db:
            times = retention.erase_unmatched(db, self._settings.sensor, since, until, _AT_ONCE)
        self._swept[None] = max(times) if len(times) == _AT_ONCE else until
        return len(times)

    def _empty_log(self) -> None:
        most = _LOG_SHARE * self._settings.max_size
        if self._path and space.on_disk(self._path)[1] > most:
            space.empty_log(self._store)
        self._is_pinned = bool(self._path and space.on_disk(self._path)[1] > most)

    def _has_time(self) -> bool:
        return time.monotonic() < self._deadline
