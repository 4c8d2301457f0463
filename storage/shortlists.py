"""Finds incidents and alerts by what is rare about them, so that a search need not read them all."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from sqlalchemy import ColumnElement, CompoundSelect, Connection, Select, func, or_, select, union_all

from storage import views
from storage.addresses import key_range
from storage.bulk import one_of
from storage.schema import alerts, flow_actions, incident_records, tallies

if TYPE_CHECKING:
    from storage.queries import Filter

FlowIds = Select[Any] | CompoundSelect[Any]
Test = Callable[[ColumnElement[str]], ColumnElement[bool]]  # Of a tally, given its key.

_FEW_INCIDENTS = 200
_FEW_ALERTS = 20_000


def incident_conditions(db: Connection, wanted: "Filter") -> Iterator[ColumnElement[bool]]:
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


def alert_shortlist(db: Connection, wanted: "Filter") -> FlowIds | None:
    """A few alerts among which are all that match, if any part of the filter gives so few."""
    for flow_ids in _supersets(db, wanted):
        size = select(func.count()).select_from(flow_ids.limit(_FEW_ALERTS).subquery())
        if db.execute(size).scalar_one() < _FEW_ALERTS:
            return flow_ids
    return None


def _supersets(db: Connection, wanted: "Filter") -> Iterator[FlowIds]:
    every, records = select(alerts.c.flow_id), incident_records.c
    if wanted.incident_ids or wanted.flow_ids:  # These have indexes of their own.
        return
    if wanted.muted:
        yield every.where(alerts.c.muted_by.is_not(None))
    if wanted.triage and "new" not in wanted.triage:
        judged = select(records.incident_id).where(records.triage.in_(wanted.triage))
        if (holders := _few(db, judged)) is not None:
            alone = select(flow_actions.c.flow_id).filter_by(incident_id=None)
            yield union_all(every.where(one_of(alerts.c.incident_id, holders)), alone)
    conditions = [test(tallies.c.sort_key) for test in _address_tests(wanted)]
    if wanted.labels:
        conditions.append((tallies.c.field == "label") & tallies.c.value.in_(wanted.labels))
    for condition in conditions:
        if (holders := _holders(db, condition)) is not None:
            yield union_all(
                every.where(one_of(alerts.c.incident_id, holders)), every.filter_by(incident_id=None)
            )


def _address_tests(wanted: "Filter") -> list[Test]:
    def within(networks: Sequence[Any], *fields: str) -> Test:
        ranges = list(map(key_range, networks))
        return lambda key: or_(*(tallies.c.field.in_(fields) & key.between(*ends) for ends in ranges))

    given = ((wanted.networks, "src_ip", "dst_ip"), (wanted.sources, "src_ip"), (wanted.targets, "dst_ip"))
    return [within(*each) for each in given if each[0]]


def _port_tests(wanted: "Filter") -> list[Test]:
    ports = list(map(str, wanted.ports))
    return [lambda key: (tallies.c.field == "dst_port") & key.in_(ports)] if ports else []


def _holders(db: Connection, tally: ColumnElement[bool]) -> Sequence[int] | None:
    return _few(db, select(tallies.c.incident_id).where(tally))


def _few(db: Connection, incident_ids: Select[Any]) -> Sequence[int] | None:
    found = db.scalars(incident_ids.limit(_FEW_INCIDENTS)).all()
    return found if len(found) < _FEW_INCIDENTS else None
