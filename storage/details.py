"""Everything about one flow, what some captures held, and the state of the whole store."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, FromClause, func, select

from storage import counters, schema, views
from storage.bulk import one_of
from storage.engines import is_sqlite
from storage.queries import Row
from storage.schema import NORMAL, flows


class Findings(NamedTuple):
    """Flows by status, alerts as `certified` or by the reason that they are not, and the models."""

    flows: Counter[str]
    alerts: Counter[str]
    model_ids: set[str]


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
    verdicts = views.verdicts.c
    keys = (verdicts.predicted, verdicts.label, verdicts.status, verdicts.model_id)
    query = select(func.count(), *keys).join_from(views.verdicts, flows, flows.c.flow_id == verdicts.flow_id)
    found = Findings(Counter(), Counter(), set())
    for count, predicted, label, status, model_id in db.execute(
        query.where(_of(db, capture_ids)).group_by(*keys)
    ):
        found.model_ids.add(model_id)
        found.flows[status] += count
        if status == "abstained" or label != NORMAL:
            found.alerts[status] += count
        elif predicted != NORMAL:
            found.alerts["overturned"] += count
    return found


def incidents_in(db: Connection, capture_ids: Sequence[int]) -> list[int]:
    """The incidents that have alerts from some finished captures."""
    alerts = schema.alerts.c
    query = (
        select(alerts.incident_id).distinct().where(alerts.flow_id == flows.c.flow_id, _of(db, capture_ids))
    )
    return list(filter(None, db.scalars(query)))


def period(db: Connection) -> list[datetime | None]:
    """When the first flow began, and the last."""
    return [db.scalar(select(end(flows.c.first_seen))) for end in (func.min, func.max)]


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
        **dict(zip(("first_seen", "last_seen"), period(db), strict=True)),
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


def _of(db: Connection, capture_ids: Sequence[int]) -> ColumnElement[bool]:
    """The flows of some captures, found through their period, which has an index."""
    captures = schema.captures.c
    span = select(func.min(captures.first_seen), func.max(captures.last_seen))
    since, until = db.execute(span.where(one_of(captures.capture_id, capture_ids))).one()
    return flows.c.first_seen.between(since, until) & one_of(flows.c.capture_id, capture_ids)
