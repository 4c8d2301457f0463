"""The flows that an analyst may have to look at. The two alert views are this table, split in two."""

from collections.abc import Iterable
from datetime import datetime

import polars as pl
from sqlalchemy import ColumnElement, Connection, Text, cast, false, func, or_, select, update

from storage import bulk
from storage.mute_rules import covering
from storage.schema import NORMAL, alerts, certificates, flows

_ENDS = ("src_ip", "src_port", "dst_ip", "dst_port", "protocol", "direction")
_FLOW_FIELDS = [flows.c[name] for name in ("sensor", *_ENDS, "fwd_packets", "answered")]


def due(db: Connection, flow_ids: Iterable[str]) -> pl.DataFrame:
    """Those of the flows that are alerts as they stand now: either class is an attack, or it abstained."""
    label = func.coalesce(certificates.c.label, flows.c.predicted)
    status = func.coalesce(certificates.c.status, cast("pending", Text))
    current = (certificates.c.flow_id == flows.c.flow_id) & (certificates.c.model_id == flows.c.model_id)
    query = (
        select(flows.c.flow_id, flows.c.first_seen, flows.c.last_seen, *_FLOW_FIELDS)
        .add_columns(label.label("label"), status.label("status"), covering(label).label("muted_by"))
        .outerjoin_from(flows, certificates, current)
        .where(bulk.among(db, flows.c.flow_id, flow_ids))
        .where(or_(flows.c.predicted != NORMAL, label != NORMAL, status == "abstained"))
    )
    certified = (pl.col("label") != NORMAL) & (pl.col("status") == "certified")
    return bulk.read(db, query).with_columns(certified=certified)


def stored(db: Connection, flow_ids: Iterable[str]) -> pl.DataFrame:
    """The rows that these flows have now."""
    return _read(db, bulk.among(db, alerts.c.flow_id, flow_ids))


def unsettled(db: Connection, near: pl.DataFrame, since: datetime, until: datetime) -> pl.DataFrame:
    """The alerts of a period that may yet form an incident with one of these, or move to it."""
    same_source = bulk.among(db, func.coalesce(flows.c.src_ip, ""), near["src_ip"].fill_null("").unique())
    same_target = bulk.among(db, flows.c.dst_ip, near["dst_ip"].drop_nulls().unique())
    return _read(
        db,
        alerts.c.settled == false(),
        alerts.c.first_seen.between(since, until),
        same_source | (same_target & (func.coalesce(alerts.c.incident_id, 0) == 0)),
    )


def replace(db: Connection, old: pl.DataFrame, new: pl.DataFrame) -> None:
    bulk.remove(db, alerts.c.flow_id, old["flow_id"])
    bulk.insert(db, alerts, new.sort("flow_id"))


def release(db: Connection, incident_ids: Iterable[int]) -> list[str]:
    """Take some incidents' alerts out of them, and return their ids. They may join another."""
    theirs = bulk.among(db, alerts.c.incident_id, incident_ids)
    freed = update(alerts).where(theirs).values(incident_id=None, settled=False)
    return list(db.scalars(freed.returning(alerts.c.flow_id)))


def _read(db: Connection, *conditions: ColumnElement[bool]) -> pl.DataFrame:
    query = select(alerts, *_FLOW_FIELDS).join_from(alerts, flows, alerts.c.flow_id == flows.c.flow_id)
    return bulk.read(db, query.where(*conditions))
