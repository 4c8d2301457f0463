"""One run of the daemon's certifier: the first evidence of each incident, then alerts, then the rest."""

import time
from collections.abc import Callable

import polars as pl

from sensor import models
from sensor.certifying import Backlog, Work, judge
from sensor.models import ChosenModel
from storage import flows, overload, queue
from storage.store import Store

_BATCH_S = 1.0  # A new alert waits about this long for the batch in hand.
_FIRST_BATCH, _LARGEST_BATCH = 16, 8192
_EVIDENCE = 12


class Rounds:
    def __init__(self, store: Store, chosen: ChosenModel) -> None:
        self._store = store
        self._chosen = chosen
        self._loaded = {chosen.spec.id: chosen}
        self._limits: dict[tuple[str, int], int] = {}
        self._unstored: tuple[Backlog, pl.DataFrame] | None = None

    def run(self, on_batch: Callable[[], None] = lambda: None) -> int:
        """Certify until no flow is free, and return how many were done. Each batch is the most urgent one."""
        done = self._record(*self._unstored) if self._unstored else 0
        while count := self._next_batch():
            done += count
            on_batch()
        return done

    def _next_batch(self) -> int:
        waiting = self._models_with_work()
        for priority in (queue.ALERTS, queue.OTHERS):
            for chosen in waiting:
                backlog = Backlog(self._store, chosen.settings, chosen.spec.id, priority)
                if backlog.size and (count := self._certify(chosen, backlog, priority)):
                    return count
        return 0

    def _models_with_work(self) -> list[ChosenModel]:
        found, missing = models.with_work(self._store, self._chosen)
        spec = self._chosen.spec
        for record in missing:
            if record.profile == spec.profile:
                with self._store.write() as db:
                    fitting = flows.layouts_with(db, spec.threat.inputs)
                    queue.hand_over(db, record.model_id, spec.id, self._chosen.settings.sensor, fitting)
        self._loaded = {each.spec.id: self._loaded.get(each.spec.id, each) for each in found}
        return list(self._loaded.values())

    def _certify(self, chosen: ChosenModel, backlog: Backlog, priority: int) -> int:
        key, certifier = (chosen.spec.id, priority), chosen.certifier
        limit, done = self._limits.get(key, _FIRST_BATCH), 0
        if (
            priority == queue.ALERTS
            and backlog.size > limit
            and (urgent := self._first_evidence(chosen.spec.id))
        ):
            done = self._record(backlog, judge(certifier, urgent))
        if (work := backlog.claim(limit)) is None:
            return done
        began = time.monotonic()
        done += self._record(backlog, results := judge(certifier, work))
        fitting = len(results) * _BATCH_S / max(time.monotonic() - began, 1e-6)
        self._limits[key] = max(1, min(int(fitting), 4 * limit, _LARGEST_BATCH))
        return done

    def _record(self, backlog: Backlog, results: pl.DataFrame) -> int:
        """What the store refuses is kept for the next run, or its flows would wait out their lease."""
        self._unstored = backlog, results
        count = backlog.record(results)
        self._unstored = None
        return count

    def _first_evidence(self, model_id: str) -> Work | None:
        with self._store.read() as db:
            if flow_ids := overload.first_evidence(db, model_id, _EVIDENCE):
                return Work.read(db, model_id, flow_ids)
        return None
