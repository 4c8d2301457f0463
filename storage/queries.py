"""The lists that analysts read. Each one's first page comes straight from an index."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, product
from typing import Any

from sqlalchemy import ColumnElement, Connection, FromClause, Label, false, func, null, or_, select

from storage import comparison, schema, shortlists, views
from storage.bulk import one_of
from storage.filter import SEVERITIES, Filter
from storage.searching import Query, in_stages

Row = dict[str, Any]

INCIDENT_STATUSES = ("certified", "weak", "pending")
_KEYS = ("src_key", "dst_key")
_SEEN_BY_OTHERS = ("application", "server_name", "signature", "uid")
FLOW_COLUMNS = [*(each.name for each in views.verdicts.c if each.name not in _KEYS), *_SEEN_BY_OTHERS]
ALERT_COLUMNS = [
    *(each.name for each in views.uncertified_alerts.c if each.name not in _KEYS),
    *_SEEN_BY_OTHERS,
]
INCIDENT_COLUMNS = views.incidents.c.keys()


def flows(db: Connection, wanted: Filter, limit: int | None = None) -> Iterator[Row]:
    """Verdicts, the newest first."""
    times = select(schema.flows.c.first_seen).where(*_period(schema.flows, wanted))
    supersets = list(shortlists.of_flows(db, wanted))
    return _rows(db, in_stages(db, _flow_query(db, views.verdicts, wanted), times, supersets), limit)


def alerts(
    db: Connection, wanted: Filter, limit: int | None = None, certified: bool | None = None
) -> Iterator[Row]:
    """Certified alerts and then the others, or only one kind. Within each, the newest first."""
    return _rows(db, alert_queries(db, wanted, certified), limit)


def alert_queries(db: Connection, wanted: Filter, certified: bool | None = None) -> Iterator[Query]:
    """Queries that give each matching alert once, in the order of `alerts`."""
    has_own_index = wanted.incident_ids or wanted.flow_ids
    supersets = [] if has_own_index else list(shortlists.of_alerts(db, wanted))
    times = select(schema.alerts.c.first_seen).where(*_period(schema.alerts, wanted))
    kinds = {status == "certified" for status in wanted.statuses} or {True, False}
    for kind, view in ((True, views.certified_alerts), (False, views.uncertified_alerts)):
        if kind in kinds and certified in (None, kind):
            query = _flow_query(db, view, wanted)
            query = query.add_columns(null().label("reason")) if kind else query
            yield from in_stages(db, query, times.filter_by(certified=kind), supersets)


def incidents(
    db: Connection, wanted: Filter, limit: int | None = None, certified_first: bool = False
) -> Iterator[Row]:
    """Incidents by severity and then by status, or the other way round, and then the latest first."""
    query = incident_query(db, wanted)
    ranks = list(product(SEVERITIES, INCIDENT_STATUSES))
    if certified_first:
        ranks.sort(key=lambda rank: rank[1] != "certified")
    return _rows(db, (query.filter_by(severity=level, status=status) for level, status in ranks), limit)


def incident_query(db: Connection, wanted: Filter) -> Query:
    """The incidents that overlap the period and match the rest, the latest first."""
    view = views.incidents
    query = select(view).where(*_choices(view, wanted)).order_by(view.c.last_seen.desc())
    if wanted.since:
        query = query.where(view.c.last_seen >= wanted.since)
    if wanted.until:
        query = query.where(view.c.first_seen < wanted.until)
    return query.where(*shortlists.incident_conditions(db, wanted))


def _flow_query(db: Connection, view: FromClause, wanted: Filter) -> Query:
    query = select(view, *(_seen_by_others(view, name) for name in _SEEN_BY_OTHERS))
    query = query.where(*_choices(view, wanted), *_period(view, wanted))
    query = query.where(*(or_(*choices) for choices in shortlists.endpoint_choices(view, wanted)))
    if wanted.signed is not None:
        query = query.where(comparison.signed(view) if wanted.signed else comparison.unsigned(db, view))
    return query.order_by(view.c.first_seen.desc(), view.c.flow_id.desc())


def _period(flows: FromClause, wanted: Filter) -> Iterator[ColumnElement[bool]]:
    if wanted.since:
        yield flows.c.first_seen >= wanted.since
    if wanted.until:
        yield flows.c.first_seen < wanted.until


def _seen_by_others(view: FromClause, name: str) -> Label[Any]:
    """A field of the outside events that belong to a flow."""
    links, events = schema.event_links.c, schema.events.c
    query = select(events[name]).where(links.flow_id == view.c.flow_id, events.event_id == links.event_id)
    return query.where(events[name].is_not(None)).limit(1).scalar_subquery().label(name)


def _choices(view: FromClause, wanted: Filter) -> list[ColumnElement[bool]]:
    conditions: list[ColumnElement[bool]] = []
    if wanted.labels:
        conditions.append(view.c.label.in_(wanted.labels))
    if wanted.statuses:
        conditions.append(view.c.get("reason", view.c.status).in_(wanted.statuses))
    if wanted.sensors:
        conditions.append(view.c.sensor.in_(wanted.sensors))
    if wanted.incident_ids:
        conditions.append(one_of(view.c.incident_id, wanted.incident_ids))
    if wanted.flow_ids:
        conditions.append(view.c.flow_id.in_(wanted.flow_ids))
    if wanted.severities:
        conditions.append(view.c.severity.in_(wanted.severities))
    if wanted.triage:
        conditions.append(view.c.triage.in_(wanted.triage))
    if wanted.muted is not None:  # Coalesced, or SQLite would fetch all that is muted, and sort it.
        conditions.append(func.coalesce(view.c.muted, false()) if wanted.muted else ~view.c.muted)
    return conditions


def _rows(db: Connection, queries: Iterable[Query], limit: int | None) -> Iterator[Row]:
    """Stream one query's rows after another's, and start none that is not needed."""
    return islice(chain.from_iterable(_stream(db, query.limit(limit)) for query in queries), limit)


def _stream(db: Connection, query: Query) -> Iterator[Row]:
    result = db.execute(query, execution_options={"yield_per": 2000})
    names = list(result.keys())
    return (dict(zip(names, row, strict=True)) for row in result)
