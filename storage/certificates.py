"""Certificates: at most one for each flow and model, and never replaced while its features stand."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime

import polars as pl
from sqlalchemy import Connection, and_, func, select, update

from storage import bulk, counters
from storage.schema import certificates, flows, queue
from storage.views import verdicts


def add(db: Connection, model_id: str, results: pl.DataFrame) -> pl.Series:
    """Make these results current for the flows that still wait for this model, and return their ids.

    `results` has the table's columns and `predicted`, which is null where this model gave the stored one.
    """
    waiting = select(queue.c.flow_id).where(bulk.among(db, queue.c.flow_id, results["flow_id"]))
    queued = bulk.read(db, waiting.add_columns(queue.c.model_id)).filter(model_id=model_id)
    results = results.join(queued, on="flow_id").sort("flow_id")
    flow_ids = results["flow_id"]
    before = _statuses(db, flow_ids)

    theirs = and_(bulk.among(db, certificates.c.flow_id, flow_ids), certificates.c.model_id == model_id)
    earlier = bulk.read(db, select(certificates.c.flow_id, certificates.c.status).where(theirs))
    new = results.join(earlier, on="flow_id", how="anti", maintain_order="left")
    bulk.insert(db, certificates, new.with_columns(certified_at=datetime.now(UTC)))
    for (predicted,), part in results.drop_nulls("predicted").group_by("predicted"):
        moved = bulk.among(db, flows.c.flow_id, part["flow_id"])
        db.execute(update(flows).where(moved).values(model_id=model_id, predicted=predicted))
    bulk.remove(db, queue.c.flow_id, flow_ids)

    change = Counter([*new["status"], *earlier["status"]])
    change.subtract(before)
    counters.add(db, change)
    return flow_ids


def classified_by_others(db: Connection, model_id: str, flow_ids: list[str]) -> list[str]:
    """Those of the flows whose `predicted` class is another model's."""
    these = bulk.among(db, flows.c.flow_id, flow_ids)
    return list(db.scalars(select(flows.c.flow_id).where(these, flows.c.model_id != model_id)))


def _statuses(db: Connection, flow_ids: pl.Series) -> Counter[str]:
    return Counter(db.scalars(select(verdicts.c.status).where(bulk.among(db, verdicts.c.flow_id, flow_ids))))


def page(db: Connection, after: str, limit: int, flow_ids: Sequence[str] | None = None) -> pl.DataFrame:
    """Every certificate of the next `limit` certified flows after an id, among all flows or among these."""
    wanted = [certificates.c.flow_id > after]
    if flow_ids is not None:
        wanted.append(bulk.among(db, certificates.c.flow_id, flow_ids))
    ids = select(certificates.c.flow_id).distinct().where(*wanted).order_by("flow_id").limit(limit)
    return bulk.read(db, select(certificates).where(bulk.among(db, certificates.c.flow_id, db.scalars(ids))))


def sample(db: Connection, size: int) -> list[str]:
    """The ids of some certified flows, drawn at random."""
    ids = select(certificates.c.flow_id).group_by(certificates.c.flow_id)
    return list(db.scalars(ids.order_by(func.random()).limit(size)))
