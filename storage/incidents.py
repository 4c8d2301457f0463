"""Incidents, as `sensor` has grouped them."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import BigInteger, Connection, Row, RowMapping, bindparam, cast, func, insert, select, update

from storage import alerts, bulk, counters, schema, tallies, views
from storage.schema import incident_records

Facts = Mapping[str, Any]

_WITHDRAWN = {"status": "withdrawn", "severity": "none", "alerts": 0, "certified": 0}
_DISTINCT = {"sources": "src_ip", "targets": "dst_ip", "ports": "dst_port"}


def active(db: Connection, sensor: str, since: datetime, until: datetime) -> Sequence[RowMapping]:
    """A sensor's incidents that overlap a period, the oldest first."""
    overlaps = (views.incidents.c.last_seen >= since, views.incidents.c.first_seen <= until)
    rows = db.execute(select(views.incidents).filter_by(sensor=sensor).where(*overlaps)).mappings()
    return sorted(rows, key=lambda row: row["incident_id"])


def save(db: Connection, incidents: Mapping[int, Facts], gains: Mapping[int, Counter[str]]) -> None:
    """Write those incidents that are new or have changed, each under the next revision."""
    query = select(incident_records).where(bulk.among(db, incident_records.c.incident_id, incidents))
    stored = {row["incident_id"]: row for row in db.execute(query).mappings()}
    changed = {}
    for incident_id, first_seen, last_seen in _spans(db, incidents):
        old = stored.get(incident_id)
        values = {**incidents[incident_id], "first_seen": first_seen, "last_seen": last_seen}
        for name, field in _DISTINCT.items():
            values[name] = (old[name] if old else 0) + gains[incident_id][field]
        if not old or any(old[name] != value for name, value in values.items()):
            changed[incident_id] = values
    revise(db, {each: values for each, values in changed.items() if each in stored})
    if new := {each: values for each, values in changed.items() if each not in stored}:
        db.execute(insert(incident_records), _with_revisions(db, new, "incident_id"))


def revise(db: Connection, changes: Mapping[int, Facts]) -> None:
    """Change the same columns of some incidents. Every change comes through here, to get its revision."""
    if changes:
        this = incident_records.c.incident_id == bindparam("this")
        db.execute(update(incident_records).where(this), _with_revisions(db, changes, "this"))


def withdraw(db: Connection, incident_ids: Collection[int]) -> list[str]:
    """Close incidents whose evidence is gone, and return the alerts that were left in them.

    Their records stay, so that whoever has read or triaged one can learn what became of it.
    """
    if not incident_ids:
        return []
    tallies.drop(db, incident_ids)
    revise(db, dict.fromkeys(incident_ids, _WITHDRAWN))
    return alerts.release(db, incident_ids)


def _with_revisions(db: Connection, changes: Mapping[int, Facts], key: str) -> list[Facts]:
    last, now = counters.read(db)["revision"], datetime.now(UTC)
    counters.add(db, {"revision": len(changes)})
    return [
        {**changes[incident_id], key: incident_id, "revision": revision, "updated_at": now}
        for revision, incident_id in enumerate(sorted(changes), last + 1)
    ]


def _spans(db: Connection, incident_ids: Collection[int]) -> Sequence[Row[*tuple[Any, ...]]]:
    """Each incident's id, first time and last time. One aggregate a subquery reads one end of an index."""
    wanted, members = bulk.listed(db, incident_ids), schema.alerts.c
    incident_id = cast(wanted.c.value, BigInteger)
    ends = (func.min(members.first_seen), func.max(members.last_seen))
    times = (select(end).where(members.incident_id == incident_id).scalar_subquery() for end in ends)
    return db.execute(select(incident_id, *times)).all()
