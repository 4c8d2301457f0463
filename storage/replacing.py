"""What it takes to replace stored flows with a better reading of their packets."""

from collections.abc import Collection, Iterator
from datetime import datetime

import polars as pl
from sqlalchemy import Connection, bindparam, select, update

from storage import bulk, counters, queue
from storage.flows import PackedFlows, layout_id
from storage.schema import flow_actions, flows

_OUTLINE = """flow_id capture_id first_seen last_seen src_ip src_port dst_ip dst_port protocol
    fwd_packets bwd_packets fwd_bytes bwd_bytes"""
_RENEWED = ("features", "model_id", "predicted")
_AT_ONCE = 50_000


def outlines(
    db: Connection, capture_ids: Collection[int], since: datetime, until: datetime
) -> Iterator[pl.DataFrame]:
    """The times, ends and sizes of some captures' flows that began in a period, a part at a time."""
    query = select(*(flows.c[name] for name in _OUTLINE.split()))
    query = query.where(
        flows.c.first_seen.between(since, until), bulk.among(db, flows.c.capture_id, capture_ids)
    )
    return bulk.read_in_parts(db, query, _AT_ONCE)


def captures_of(db: Connection, flow_ids: Collection[str]) -> pl.DataFrame:
    """The `flow_id` and `capture_id` of those of the flows that are stored."""
    query = select(flows.c.flow_id, flows.c.capture_id)
    return bulk.read(db, query.where(bulk.among(db, flows.c.flow_id, flow_ids)))


def move(db: Connection, flow_ids: Collection[str], capture_id: int) -> None:
    """Book flows to another capture."""
    db.execute(update(flows).where(bulk.among(db, flows.c.flow_id, flow_ids)).values(capture_id=capture_id))


def renew(db: Connection, packed: PackedFlows) -> None:
    """Give flows whose verdicts have been stripped other features, and queue them again."""
    if packed.rows.is_empty():
        return
    this = update(flows).where(flows.c.flow_id == bindparam("this"))
    rows = packed.rows.select(*_RENEWED, this="flow_id").to_dicts()
    db.execute(this.values(layout_id=layout_id(db, packed.layout)), rows)
    queue.add(db, packed.rows)
    counters.add(db, {"pending": len(rows), "renewals": 1})


def bequeath(db: Connection, lost: pl.DataFrame) -> None:
    """Give the triage and the comments of each `flow_id` to its `heir`."""
    either = bulk.among(db, flow_actions.c.flow_id, {*lost["flow_id"], *lost["heir"]})
    marks, key = bulk.read(db, select(flow_actions).where(either)), ["flow_id", "action_id"]
    inherited = marks.join(lost, on="flow_id").with_columns(flow_id="heir").unique(key)
    bulk.insert(db, flow_actions, inherited.join(marks, on=key, how="anti"))
