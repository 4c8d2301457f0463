"""The flows that wait for a certificate, and the model that is to give it. Alerts go first.

Certifiers lease their work. A lease only saves effort: once it runs out anyone may take the flow,
and the first certificate to arrive is the one that counts.
"""

import time

import polars as pl
from sqlalchemy import ColumnElement, Connection, case, exists, func, insert, literal, select, update

from storage import bulk
from storage.engines import is_sqlite
from storage.schema import NORMAL, flows, models, queue

ALERTS, OTHERS = 0, 1


def add(db: Connection, new: pl.DataFrame) -> None:
    """Queue flows for the model that classified them."""
    priority = pl.when(pl.col("predicted") == NORMAL).then(OTHERS).otherwise(ALERTS)
    bulk.insert(db, queue, new.select("flow_id", "model_id", priority=priority, leased_until=0.0))


def claim(db: Connection, model_id: str, priority: int, last: str, limit: int, seconds: float) -> list[str]:
    """Lease the oldest free flows of one priority, up to the id `last`."""
    now = _now(db)
    free = select(queue.c.flow_id).where(*_within(model_id, priority, last), queue.c.leased_until <= now)
    flow_ids = list(db.scalars(free.order_by(queue.c.flow_id).limit(limit)))
    db.execute(
        update(queue).where(bulk.among(db, queue.c.flow_id, flow_ids)).values(leased_until=now + seconds)
    )
    return flow_ids


def release(db: Connection, flow_ids: list[str]) -> None:
    """End a lease early, so that no one has to wait for it."""
    db.execute(update(queue).where(bulk.among(db, queue.c.flow_id, flow_ids)).values(leased_until=0))


def any_left(db: Connection, model_id: str, priority: int, last: str) -> bool:
    """Whether any such flow still waits, leased or not."""
    return bool(db.scalar(select(exists().where(*_within(model_id, priority, last)))))


def backlog(db: Connection, model_id: str, priority: int) -> tuple[int, str]:
    """How many flows of one priority wait for a model, and the last one's id."""
    query = select(func.count(), func.max(queue.c.flow_id)).filter_by(model_id=model_id, priority=priority)
    count, last = db.execute(query).one()
    return count, last or ""


def waiting_models(db: Connection) -> list[str]:
    """The models that have work."""
    return list(
        db.scalars(select(models.c.model_id).where(exists().where(queue.c.model_id == models.c.model_id)))
    )


def hand_over(
    db: Connection,
    old_model_id: str,
    new_model_id: str,
    sensor: str | None = None,
    layout_ids: list[int] | None = None,
) -> None:
    """Give another model one model's waiting flows: all, or those of this sensor and these layouts."""
    fitting = exists().where(flows.c.flow_id == queue.c.flow_id)
    if sensor:
        fitting = fitting.where(flows.c.sensor == sensor)
    if layout_ids is not None:
        fitting = fitting.where(flows.c.layout_id.in_(layout_ids))
    waiting = update(queue).filter_by(model_id=old_model_id).where(fitting)
    db.execute(waiting.values(model_id=new_model_id, leased_until=0))


def add_again(db: Connection, model_id: str, layout_ids: list[int], after: str, limit: int) -> str | None:
    """Queue for a model those of the next flows that have these layouts, and were judged by another.

    Looks at `limit` flows after the id `after`. Returns the last one's id, or None if there were none.
    """
    page = select(flows.c.flow_id).where(flows.c.flow_id > after).order_by(flows.c.flow_id).limit(limit)
    last: str | None = db.scalar(select(func.max(page.subquery().c.flow_id)))
    profile = select(models.c.profile).filter_by(model_id=model_id).scalar_subquery()
    others = select(models.c.model_id).where(models.c.profile == profile, models.c.model_id != model_id)
    priority = case((flows.c.predicted == NORMAL, OTHERS), else_=ALERTS)
    again = select(flows.c.flow_id, literal(model_id), priority, literal(0.0)).where(
        flows.c.flow_id > after,
        flows.c.flow_id <= (last or ""),
        flows.c.model_id.in_(others),
        flows.c.layout_id.in_(layout_ids),
        ~exists().where(queue.c.flow_id == flows.c.flow_id),
    )
    db.execute(insert(queue).from_select(list(queue.c), again))
    return last


def _within(model_id: str, priority: int, last: str) -> tuple[ColumnElement[bool], ...]:
    return queue.c.model_id == model_id, queue.c.priority == priority, queue.c.flow_id <= last


def _now(db: Connection) -> float:
    """The database's time in seconds, which certifiers on different machines agree on."""
    if is_sqlite(db):
        return time.time()
    return float(db.execute(select(func.extract("epoch", func.clock_timestamp()))).scalar_one())
