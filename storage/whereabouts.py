"""Where the packets of a flow, or of an incident, are to be found."""

from datetime import datetime

import polars as pl
from sqlalchemy import Connection, or_, select

from storage import bulk
from storage.schema import alerts, captures, flows

_FIELDS = """sensor capture_id first_seen last_seen src_ip src_port dst_ip dst_port protocol
    fwd_packets bwd_packets"""


def flows_of(db: Connection, subject: int | str) -> pl.DataFrame:
    """The times, ends and packet counts of an incident's alerts, or of one flow, by its id."""
    query = select(*(flows.c[name] for name in _FIELDS.split()))
    if isinstance(subject, str):
        return bulk.read(db, query.filter_by(flow_id=subject))
    members = select(alerts.c.flow_id).filter_by(incident_id=subject)
    return bulk.read(db, query.where(flows.c.flow_id.in_(members)))


def captures_of(db: Connection, sensor: str, since: datetime, until: datetime) -> dict[int, str]:
    """The paths, by id, of a sensor's captures that overlap a period or are still being read."""
    query = select(captures.c.capture_id, captures.c.path).where(
        captures.c.sensor == sensor,
        or_(captures.c.first_seen.is_(None), captures.c.first_seen <= until),
        or_(captures.c.last_seen.is_(None), captures.c.last_seen >= since),
    )
    return {row.capture_id: row.path for row in db.execute(query.order_by(captures.c.capture_id))}
