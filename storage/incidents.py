"""Incidents, as `sensor` has grouped them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, RowMapping, func, insert, select, update

from storage import alerts, counters, schema, tallies, views
from storage.schema import incident_records

_DISTINCT = {"sources": "src_ip", "targets": "dst_ip", "ports": "dst_port"}


def active(db: Connection, sensor: str, since: datetime, until: datetime) -> Sequence[RowMapping]:
    """A sensor's incidents that overlap a period, the oldest first."""
    overlaps = (views.incidents.c.last_seen >= since, views.incidents.c.first_seen <= until)
    rows = db.execute(select(views.incidents).filter_by(sensor=sensor).where(*overlaps)).mappings()
    return sorted(rows, key=lambda row: row["incident_id"])


def save(db: Connection, incident_id: int, facts: Mapping[str, Any], gains: Counter[str]) -> None:
    """Write an incident under the next revision, if it is new or has changed."""
    old = db.execute(select(incident_records).filter_by(incident_id=incident_id)).mappings().first()
    distinct = {name: (old[name] if old else 0) + gains[field] for name, field in _DISTINCT.items()}
    values = {**facts, **distinct, **_span(db, incident_id)}
    if old and all(old[name] == value for name, value in values.items()):
        return
    values |= _next_revision(db)
    if old:
        db.execute(update(incident_records).filter_by(incident_id=incident_id), values)
    else:
        db.execute(insert(incident_records), {"incident_id": incident_id, **values})


def withdraw(db: Connection, incident_id: int) -> list[str]:
    """Close an incident whose evidence is gone, and return the alerts that were left in it.

    Its record stays, so that whoever has read or triaged it can learn what became of it.
    """
    tallies.drop(db, incident_id)
    closed = {"status": "withdrawn", "severity": "none", "alerts": 0, "certified": 0, **_next_revision(db)}
    db.execute(update(incident_records).filter_by(incident_id=incident_id), closed)
    return alerts.release(db, incident_id)


def _next_revision(db: Connection) -> dict[str, Any]:
    counters.add(db, {"revision": 1})
    return {"revision": counters.read(db)["revision"], "updated_at": datetime.now(UTC)}


def _span(db: Connection, incident_id: int) -> dict[str, datetime | None]:
    fields = schema.alerts.c
    # One aggregate a query, so that each reads one end of an index.
    ends = {"first_seen": func.min(fields.first_seen), "last_seen": func.max(fields.last_seen)}
    return {
        name: db.scalar(select(end).where(fields.incident_id == incident_id)) for name, end in ends.items()
    }
