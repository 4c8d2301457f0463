"""The lists that analysts read. Each one's first page comes straight from an index."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from ipaddress import IPv4Network, IPv6Network
from itertools import chain, islice, product
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Label,
    Select,
    func,
    null,
    or_,
    select,
)

from storage import schema, shortlists, views
from storage.addresses import key_range
from storage.bulk import one_of
from storage.comparison import signed, unsigned

Row = dict[str, Any]
Query = Select[*tuple[Any, ...]]
Networks = Sequence[IPv4Network | IPv6Network]

SEVERITIES = ("critical", "high", "medium", "low")
INCIDENT_STATUSES = ("certified", "weak", "pending")
_KEYS = ("src_key", "dst_key")
_SEEN_BY_OTHERS = ("application", "server_name", "signature", "uid")
FLOW_COLUMNS = [*(each.name for each in views.verdicts.c if each.name not in _KEYS), *_SEEN_BY_OTHERS]
ALERT_COLUMNS = [
    *(each.name for each in views.uncertified_alerts.c if each.name not in _KEYS),
    *_SEEN_BY_OTHERS,
]
INCIDENT_COLUMNS = views.incidents.c.keys()


@dataclass(frozen=True)
class Filter:
    """What to list. A row must match every field that is given, and any one of a field's values."""

    since: datetime | None = None
    until: datetime | None = None
    networks: Networks = ()  # At either end, as `ports` are but for an incident.
    sources: Networks = ()
    targets: Networks = ()
    ports: Sequence[int] = ()
    labels: Sequence[str] = ()
    statuses: Sequence[str] = ()
    sensors: Sequence[str] = ()
    incident_ids: Sequence[int] = ()
    flow_ids: Sequence[str] = ()
    severities: Sequence[str] = ()
    triage: Sequence[str] = ()
    muted: bool | None = None
    signed: bool | None = None  # Whether Suricata alerted on a flow, in the period that its logs cover.


def flows(db: Connection, wanted: Filter, limit: int | None = None) -> Iterator[Row]:
    """Verdicts, the newest first."""
    return _rows(db, [_flow_query(views.verdicts, wanted)], limit)


def alerts(
    db: Connection, wanted: Filter, limit: int | None = None, certified: bool | None = None
) -> Iterator[Row]:
    """Certified alerts and then the others, or only one kind. Within each, the newest first."""
    return _rows(db, alert_queries(db, wanted, certified), limit)


def alert_queries(db: Connection, wanted: Filter, certified: bool | None = None) -> Iterator[Query]:
    """A query for each alert view that is asked for."""
    shortlist = shortlists.alert_shortlist(db, wanted)
    kinds = {status == "certified" for status in wanted.statuses} or {True, False}
    for kind, view in ((True, views.certified_alerts), (False, views.uncertified_alerts)):
        if kind in kinds and certified in (None, kind):
            query = _flow_query(view, wanted)
            query = query.add_columns(null().label("reason")) if kind else query
            if shortlist is not None:  # An order that no index has, or SQLite would walk all of that index.
                order = (func.coalesce(view.c.first_seen, view.c.last_seen).desc(), view.c.flow_id.desc())
                query = query.where(view.c.flow_id.in_(shortlist)).order_by(None).order_by(*order)
            yield query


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


def _flow_query(view: FromClause, wanted: Filter) -> Query:
    query = select(view, *(_seen_by_others(view, name) for name in _SEEN_BY_OTHERS))
    query = query.where(*_choices(view, wanted), *_endpoints(view, wanted))
    if wanted.since:
        query = query.where(view.c.first_seen >= wanted.since)
    if wanted.until:
        query = query.where(view.c.first_seen < wanted.until)
    if wanted.signed is not None:
        query = query.where(signed(view) if wanted.signed else unsigned(view))
    return query.order_by(view.c.first_seen.desc(), view.c.flow_id.desc())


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
    if wanted.muted is not None:
        conditions.append(view.c.muted if wanted.muted else ~view.c.muted)
    return conditions


def _endpoints(flows: FromClause, wanted: Filter) -> list[ColumnElement[bool]]:
    ends = ((wanted.networks, _KEYS), (wanted.sources, ["src_key"]), (wanted.targets, ["dst_key"]))
    ranges = [[flows.c[key].between(*key_range(net)) for net in nets for key in keys] for nets, keys in ends]
    ports = [flows.c[name].in_(wanted.ports) for name in ("src_port", "dst_port") if wanted.ports]
    return [or_(*choices) for choices in (*ranges, ports) if choices]


def _rows(db: Connection, queries: Iterable[Query], limit: int | None) -> Iterator[Row]:
    """Stream one query's rows after another's, and start none that is not needed."""
    return islice(chain.from_iterable(_stream(db, query.limit(limit)) for query in queries), limit)


def _stream(db: Connection, query: Query) -> Iterator[Row]:
    result = db.execute(query, execution_options={"yield_per": 2000})
    names = list(result.keys())
    return (dict(zip(names, row, strict=True)) for row in result)
