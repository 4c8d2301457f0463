"""Finds flows, alerts and incidents by what is rare about them, so that a search need not read them all.

A superset is a query, answered from an index, for some ids among which are all that match a filter.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import (
    ColumnElement,
    CompoundSelect,
    Connection,
    FromClause,
    Select,
    func,
    or_,
    select,
    union_all,
)

from storage import counters, mute_rules, views
from storage.addresses import key_range
from storage.bulk import one_of
from storage.filter import SEVERITIES, Filter, Networks
from storage.schema import (
    NORMAL,
    alerts,
    certificates,
    event_links,
    events,
    flow_actions,
    flows,
    incident_records,
    queue,
    tallies,
)

FlowIds = Select[Any] | CompoundSelect[Any]
Test = Callable[[ColumnElement[str]], ColumnElement[bool]]  # Of a tally, given its key.

_FEW_INCIDENTS = 200
_MOST_ARMS = 400  # SQLite unites no more than 500 queries.


def first_below(db: Connection, supersets: Iterable[FlowIds], size: int) -> FlowIds | None:
    """The first superset with fewer ids than this. It costs no more than reading so many from an index."""
    for flow_ids in supersets:
        if db.execute(select(func.count()).select_from(flow_ids.limit(size).subquery())).scalar_one() < size:
            return flow_ids
    return None


def of_flows(db: Connection, wanted: Filter) -> Iterator[FlowIds]:
    """Supersets of the flows that match."""
    yield from _by_flow(db, wanted)
    if wanted.labels and NORMAL not in wanted.labels:
        yield _by_kind(Filter(labels=wanted.labels))
    if wanted.statuses and "certified" not in wanted.statuses:
        if "skipped" in wanted.statuses and counters.read(db)["skipped"]:
            return
        status = certificates.c.status
        short = select(certificates.c.flow_id).where(status != "certified", status.in_(wanted.statuses))
        yield union_all(short, select(queue.c.flow_id)) if "pending" in wanted.statuses else short


def of_alerts(db: Connection, wanted: Filter) -> Iterator[FlowIds]:
    """Supersets of the alerts that match."""
    yield from _by_flow(db, wanted)
    if wanted.labels or wanted.statuses or wanted.severities or wanted.muted is not None:
        yield _by_kind(wanted)
    every, records = select(alerts.c.flow_id), incident_records.c
    loose = every.filter_by(incident_id=None)
    if wanted.triage:
        judged = select(records.incident_id).where(records.triage.in_(wanted.triage))
        if (holders := _few(db, judged)) is not None:
            alone = select(flow_actions.c.flow_id).filter_by(incident_id=None)
            untouched = [loose] if "new" in wanted.triage else []
            yield union_all(every.where(one_of(alerts.c.incident_id, holders)), alone, *untouched)
    # An address may be common among flows, and yet rare among alerts.
    # Tallies have a reflected flood's ends turned round, so both are asked.
    for networks, _ in wanted.address_choices():
        [test] = _address_tests(Filter(networks=networks))
        if (holders := _holders(db, test(tallies.c.sort_key))) is not None:
            yield union_all(every.where(one_of(alerts.c.incident_id, holders)), loose)


def incident_conditions(db: Connection, wanted: Filter) -> Iterator[ColumnElement[bool]]:
    """For each filter on addresses or ports: that an incident has such an alert."""
    incident_id = views.incidents.c.incident_id
    for test in (*_address_tests(wanted), *_port_tests(wanted)):
        if (holders := _holders(db, test(tallies.c.sort_key))) is not None:
            yield one_of(incident_id, holders)
        else:  # It is common, so each incident is tried in turn. The empty text keeps the key's index out.
            own = select(tallies.c.alerts).where(
                tallies.c.incident_id == incident_id, test(tallies.c.sort_key + "")
            )
            yield own.limit(1).scalar_subquery().is_not(None)


def endpoint_choices(source: FromClause, wanted: Filter) -> Iterator[list[ColumnElement[bool]]]:
    """For each filter on addresses or ports: conditions on a flow, of which one must hold."""
    for networks, ends in wanted.address_choices():
        yield [source.c[f"{end}_key"].between(*key_range(each)) for each in networks for end in ends]
    if wanted.ports:
        yield [port.in_(wanted.ports) for port in (source.c.src_port, source.c.dst_port)]


def in_any_block(db: Connection) -> Select[Any]:
    """All flows' ids, asked for so that a further condition can use an index that `block` leads."""
    ends = (select(end(flows.c.block)).scalar_subquery() for end in (func.min, func.max))
    first, last = db.execute(select(*ends)).one()
    return select(flows.c.flow_id).where(one_of(flows.c.block, range(first or 0, (last or 0) + 1)))


def _by_flow(db: Connection, wanted: Filter) -> Iterator[FlowIds]:
    """By what never changes about a flow, and by what Suricata said of it."""
    choices = [*endpoint_choices(flows, wanted), [flows.c.sensor == sensor for sensor in wanted.sensors]]
    if choices := [arms for arms in choices if 0 < len(arms) <= _MOST_ARMS]:
        every = in_any_block(db)
        yield from (union_all(*map(every.where, arms)) for arms in choices)
    if wanted.signed:
        signed = select(events.c.event_id).where(events.c.signature.is_not(None))
        yield select(event_links.c.flow_id).where(event_links.c.event_id.in_(signed))


def _by_kind(wanted: Filter) -> FlowIds:
    """Each column of the index is named in turn, with all its values where the filter chooses none."""
    statuses, labels = set(wanted.statuses or counters.STATUSES), wanted.labels
    if "overturned" in statuses:
        labels = labels if len(statuses) > 1 else [NORMAL]
        statuses |= {"certified", "weak"}
    kind = select(alerts.c.flow_id).where(
        alerts.c.severity.in_(wanted.severities or SEVERITIES), alerts.c.status.in_(sorted(statuses))
    )
    kind = kind.where(alerts.c.label.in_(labels)) if labels else kind
    under_a_rule = kind.where(alerts.c.muted_by.in_(mute_rules.ids(in_force=wanted.muted)))
    return under_a_rule if wanted.muted else union_all(kind.filter_by(muted_by=None), under_a_rule)


def _address_tests(wanted: Filter) -> list[Test]:
    def within(networks: Networks, ends: Sequence[str]) -> Test:
        fields, ranges = [f"{end}_ip" for end in ends], list(map(key_range, networks))
        return lambda key: or_(*(tallies.c.field.in_(fields) & key.between(*each) for each in ranges))

    return [within(*each) for each in wanted.address_choices()]


def _port_tests(wanted: Filter) -> list[Test]:
    ports = list(map(str, wanted.ports))
    return [lambda key: (tallies.c.field == "dst_port") & key.in_(ports)] if ports else []


def _holders(db: Connection, tally: ColumnElement[bool]) -> Sequence[int] | None:
    return _few(db, select(tallies.c.incident_id).where(tally))


def _few(db: Connection, incident_ids: Select[Any]) -> Sequence[int] | None:
    found = db.scalars(incident_ids.limit(_FEW_INCIDENTS)).all()
    return found if len(found) < _FEW_INCIDENTS else None
