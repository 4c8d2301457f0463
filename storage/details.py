"""Everything about one flow, what some captures held, and the state of the whole store."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, FromClause, func, select

from storage import counters, schema, views
from storage.engines import is_sqlite
from storage.queries import Row


class Findings(NamedTuple):
    """Flows by status, alerts as `certified` or by the reason that they are not, and their incidents."""

    flows: Counter[str]
    alerts: Counter[str]
    incident_ids: list[int]


def flow(db: Connection, flow_id: str) -> Row | None:
    """A flow's verdict, with its `alert`, its current `certificate` and its outside `events`."""
    verdict = _one(db, views.verdicts, flow_id=flow_id)
    if verdict is None:
        return None
    linked = select(schema.event_links.c.event_id).filter_by(flow_id=flow_id)
    events = select(schema.events).where(schema.events.c.event_id.in_(linked))
    return verdict | {
        "alert": _one(db, views.certified_alerts, flow_id=flow_id)
        or _one(db, views.uncertified_alerts, flow_id=flow_id),
        "certificate": _one(db, schema.certificates, flow_id=flow_id, model_id=verdict["model_id"]),
        "events": [dict(event) for event in db.execute(events.order_by("first_seen")).mappings()],
    }


def findings(db: Connection, capture_ids: Sequence[int]) -> Findings:
    """What became of the flows of some finished captures."""
    flows, captures = schema.flows.c, schema.captures.c
    span = select(func.min(captures.first_seen), func.max(captures.last_seen))
    since, until = db.execute(span.where(captures.capture_id.in_(capture_ids))).one()
    found = Findings(Counter(), Counter(), [])
    if since is None:
        return found
    for view, kind, counts in (
        (views.verdicts, "status", found.flows),
        (views.certified_alerts, "status", found.alerts),
        (views.uncertified_alerts, "reason", found.alerts),
    ):
        keys = [view.c[name] for name in (kind, "incident_id") if name in view.c]
        query = select(func.count(), *keys).join_from(view, schema.flows, flows.flow_id == view.c.flow_id)
        query = query.where(view.c.first_seen.between(since, until), flows.capture_id.in_(capture_ids))
        for count, name, *incident_id in db.execute(query.group_by(*keys)):
            counts[name] += count
            found.incident_ids.extend(filter(None, incident_id))
    return found._replace(incident_ids=sorted(set(found.incident_ids)))


def overview(db: Connection) -> Row:
    """Totals, none of which reads every flow."""
    totals = counters.read(db)
    by_status = {status: totals[status] for status in counters.STATUSES}
    alerts = schema.alerts
    return {
        "bytes": _size(db),
        "sensors": list(db.scalars(select(schema.captures.c.sensor).distinct().order_by("sensor"))),
        "models": list(db.scalars(select(schema.models.c.model_id).order_by(schema.models.c.added_at))),
        "captures": _count(db, schema.captures, schema.captures.c.finished_at.is_not(None)),
        "first_seen": db.scalar(select(func.min(schema.flows.c.first_seen))),
        "last_seen": db.scalar(select(func.max(schema.flows.c.first_seen))),
        "flows": sum(by_status.values()),
        **by_status,
        "certified_alerts": _count(db, alerts, alerts.c.certified),
        "uncertified_alerts": _count(db, alerts, ~alerts.c.certified),
        "incidents": _count(db, views.incidents),
    }


def _one(db: Connection, source: FromClause, **key: str) -> Row | None:
    row = db.execute(select(source).filter_by(**key)).mappings().first()
    return dict(row) if row else None


def _count(db: Connection, source: FromClause, *conditions: Any) -> int:
    return db.execute(select(func.count()).select_from(source).where(*conditions)).scalar_one()


def _size(db: Connection) -> int:
    if is_sqlite(db):
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    else:
        query = "SELECT pg_database_size(current_database())"
    return int(db.exec_driver_sql(query).scalar_one())
