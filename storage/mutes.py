"""Applies the mute rules to what is stored already. New alerts meet them as they are filed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from ipaddress import ip_network
from typing import Any

from sqlalchemy import Connection, ScalarSelect, case, false, func, or_, select, update

from storage import bulk, incidents, shortlists, tallies
from storage.filter import Filter
from storage.mute_rules import Row, count_hits, covering, over_incident, rules, soonest_first
from storage.schema import alerts, flows, incident_records

_MOST_LISTED = 100_000


def apply(db: Connection, added: Sequence[int] = (), removed: Sequence[int] = ()) -> int:
    """Follow a change to these rules. Returns how many alerts have come under a rule, or under another."""
    if not (added or removed):
        return 0
    affected = [alerts.c.muted_by.in_(removed)] if removed else []
    if added:  # Alerts are tried against these, and only those that fit against the rest.
        affected.append(_rule_of_alert(added).is_not(None))
    rule_id = _rule_of_alert()
    differs = alerts.c.muted_by.is_distinct_from(rule_id)
    moved = update(alerts).where(case((or_(*affected), differs), else_=false())).values(muted_by=rule_id)
    if (suspects := _within_reach(db, added, removed)) is not None:
        moved = moved.where(bulk.among(db, alerts.c.flow_id, suspects))
    hits: Counter[int | None] = Counter()
    touched = set()
    for incident_id, muted_by in db.execute(moved.returning(alerts.c.incident_id, alerts.c.muted_by)):
        hits[muted_by] += 1
        touched.add(incident_id)
    count_hits(db, hits)
    _revise_incidents(db, touched - {None})
    return hits.total() - hits[None]


def _within_reach(db: Connection, added: Sequence[int], removed: Sequence[int]) -> set[str] | None:
    """Some flows among which are all that the change can affect, unless they are too many to list."""
    reaches: list[Iterable[shortlists.FlowIds]] = [
        [select(alerts.c.flow_id).where(alerts.c.muted_by.in_(removed))],
        *(shortlists.of_alerts(db, _reach(rule)) for rule in rules(db) if rule["rule_id"] in added),
    ]
    found: set[str] = set()
    for supersets in reaches:
        if (shortlist := shortlists.first_below(db, supersets, _MOST_LISTED - len(found))) is None:
            return None
        found.update(db.scalars(shortlist))
    return found


def _reach(rule: Row) -> Filter:
    """A filter that matches all that a rule covers."""
    sources, targets = ([ip_network(rule[end])] if rule[end] else [] for end in ("src", "dst"))
    ports, labels = ([] if rule[name] is None else [rule[name]] for name in ("port", "label"))
    return Filter(sources=sources, targets=targets, ports=ports, labels=labels)


def _rule_of_alert(among: Sequence[int] = ()) -> ScalarSelect[Any]:
    own = (
        select(covering(alerts.c.label, among)).select_from(flows).where(flows.c.flow_id == alerts.c.flow_id)
    )
    return own.correlate(alerts).scalar_subquery()


def _revise_incidents(db: Connection, incident_ids: set[int]) -> None:
    query = select(alerts.c.incident_id, alerts.c.muted_by, func.count()).where(
        bulk.among(db, alerts.c.incident_id, incident_ids), alerts.c.muted_by.is_not(None)
    )
    counts: dict[int, Counter[str]] = {each: Counter() for each in incident_ids}
    for incident_id, rule_id, count in db.execute(query.group_by(alerts.c.incident_id, alerts.c.muted_by)):
        counts[incident_id][str(rule_id)] = count
    tallies.replace(db, "muted_by", counts)
    records, order = incident_records.c, soonest_first(db)
    stored = select(records.incident_id, records.alerts, records.muted_by)
    changes = {}
    for each, total, before in db.execute(stored.where(bulk.among(db, records.incident_id, incident_ids))):
        if (now := over_incident(counts[each], total, order)) != before:
            changes[each] = {"muted_by": now}
    incidents.revise(db, changes)
