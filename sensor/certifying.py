"""Works off the flows that wait for a certificate. Any number of processes may do so at once."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Self

import polars as pl
from sqlalchemy import Connection

from sensor.filing import file_alerts
from sensor.settings import Settings
from storage import certificates, counters, flows, queue
from storage.store import Store

if TYPE_CHECKING:
    from certifier.flows import FlowCertifier

_FIRST_BATCH, _LARGEST_BATCH = 16, 16_384
_BATCHES_A_LEASE = 6
_POLL_SECONDS = 0.5


class Work(NamedTuple):
    """Leased flows with their features, and those of them that another model classified."""

    flows: pl.DataFrame
    foreign: list[str]
    renewals: int  # How often stored features had been replaced when these were read.

    @classmethod
    def read(cls, db: Connection, model_id: str, flow_ids: list[str]) -> Self:
        foreign = certificates.classified_by_others(db, model_id, flow_ids)
        return cls(flows.features(db, flow_ids), foreign, counters.read(db)["renewals"])


def judge(certifier: "FlowCertifier", work: Work) -> pl.DataFrame:
    """The certificates of some work. It touches no store, so it can run anywhere."""
    results = certifier.certify(work.flows).with_columns(work.flows["flow_id"], renewals=work.renewals)
    foreign = work.flows.filter(pl.col("flow_id").is_in(work.foreign))
    if foreign.is_empty():
        return results.with_columns(predicted=pl.lit(None, pl.String))
    classes = foreign.select("flow_id", certifier.model.predict(foreign))
    return results.join(classes, on="flow_id", how="left")


class Backlog:
    """The flows of one priority that waited for a model when this was made. Later ones are the next run's."""

    def __init__(self, store: Store, settings: Settings, model_id: str, priority: int) -> None:
        self._store = store
        self._settings = settings
        self._model_id = model_id
        with store.read() as db:
            self.size, last = queue.backlog(db, model_id, priority)
        self._which = (model_id, priority, last)

    def claim(self, limit: int) -> Work | None:
        """Lease some flows, if any are free."""
        with self._store.write() as db:
            flow_ids = queue.claim(db, *self._which, limit, self._settings.lease_seconds)
        if not flow_ids:
            return None
        with self._store.read() as db:
            work = Work.read(db, self._model_id, flow_ids)
        return work if len(work.flows) else None  # Another writer may have removed them since.

    def record(self, results: pl.DataFrame) -> int:
        """Store certificates with the alerts that follow from them. Returns how many were still wanted."""
        with self._store.write() as db:
            if (results["renewals"] != counters.read(db)["renewals"]).any():
                queue.release(db, results["flow_id"].to_list())  # They may be about features that are gone.
                return 0
            flow_ids = certificates.add(db, self._model_id, results)
            file_alerts(db, flow_ids.to_list())
        return len(flow_ids)

    def release(self, work: Work) -> None:
        """Give work back undone."""
        with self._store.write() as db:
            queue.release(db, work.flows["flow_id"].to_list())

    def is_done(self) -> bool:
        with self._store.read() as db:
            return not queue.any_left(db, *self._which)

    def work_off(
        self, certifier: "FlowCertifier", on_progress: Callable[[int], None] = lambda _: None
    ) -> int:
        """Certify until nothing is left, and return how many flows this process did.

        Flows that others hold are waited for, and taken over if their lease runs out.
        """
        done, limit = 0, _FIRST_BATCH
        while not self.is_done():
            if (work := self.claim(limit)) is None:
                time.sleep(_POLL_SECONDS)
                continue
            started = time.monotonic()
            try:
                results = judge(certifier, work)
            except BaseException:
                self.release(work)
                raise
            limit = self._next_limit(len(work.flows), time.monotonic() - started)
            done += self.record(results)
            on_progress(done)
        return done

    def _next_limit(self, count: int, seconds: float) -> int:
        """Models differ a thousandfold in speed, so a batch is sized to end well inside its lease."""
        fitting = count * self._settings.lease_seconds / _BATCHES_A_LEASE / max(seconds, 1e-6)
        return max(1, min(int(fitting), 8 * count, _LARGEST_BATCH))
