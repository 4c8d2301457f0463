"""Applies the mute rules to what is stored already. New alerts meet them as they are filed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from ipaddress import ip_network
from typing import Any

from sqlalchemy import ColumnElement, Connection, ScalarSelect, func, select, update

from storage import bulk, incidents, shortlists, tallies
from storage.filter import Filter
from storage.mute_rules import Row, count_hits, covering, over_incident, rules, soonest_first
from storage.schema import alerts, flows, incident_records, mute_rules

Move = Sequence[int | None]  # An alert's incident, and its rule from now on.

_MOST_LISTED = 100_000
_RULE_ID = mute_rules.c.rule_id


def apply(db: Connection, added: Sequence[int] = (), removed: Sequence[int] = ()) -> int:
    """Follow a change to these rules. Returns how many alerts have come under a rule, or under another."""
    moves: list[Move] = []
    in_force = {rule["rule_id"]: rule for rule in rules(db) if not rule["expired"]}
    if removed:
        freed = alerts.c.muted_by.in_(removed)
        heirs = list(in_force)
        if shortlists.first_below(db, [select(alerts.c.flow_id).where(freed)], _MOST_LISTED) is None:
            heirs = [each for each in heirs if _within_reach(db, [in_force[each]]) != set()]
        moves += _move(db, freed, _RULE_ID.in_(heirs))
    if new := [in_force[each] for each in added if each in in_force]:
        # An alert has the best of the other rules already, so that one is the only rival.
        rivals = _RULE_ID.in_(added) | (alerts.c.muted_by == _RULE_ID)
        taken = _best_rule(rivals).in_(added) & func.coalesce(alerts.c.muted_by, 0).not_in(added)
        if (suspects := _within_reach(db, new)) is not None:
            taken &= bulk.among(db, alerts.c.flow_id, suspects)
        moves += _move(db, taken, rivals)
    hits = Counter(rule_id for _, rule_id in moves)
    count_hits(db, hits)
    _revise_incidents(db, {incident_id for incident_id, _ in moves if incident_id})
    return hits.total() - hits[None]


def _move(db: Connection, which: ColumnElement[bool], among: ColumnElement[bool]) -> list[Move]:
    """Put some alerts under the best of some rules that covers each, if any does."""
    moved = update(alerts).where(which).values(muted_by=_best_rule(among))
    return list(db.execute(moved.returning(alerts.c.incident_id, alerts.c.muted_by)))


def _within_reach(db: Connection, some: Iterable[Row]) -> set[str] | None:
    """Flows among which are all that some rules cover, unless they are too many to list."""
    found: set[str] = set()
    for rule in some:
        supersets = shortlists.of_alerts(db, _reach(rule))
        if (shortlist := shortlists.first_below(db, supersets, _MOST_LISTED - len(found))) is None:
            return None
        found.update(db.scalars(shortlist))
    return found


def _reach(rule: Row) -> Filter:
    """A filter that matches all that a rule covers."""
    sources, targets = ([ip_network(rule[end])] if rule[end] else [] for end in ("src", "dst"))
    ports, labels = ([] if rule[name] is None else [rule[name]] for name in ("port", "label"))
    return Filter(sources=sources, targets=targets, ports=ports, labels=labels)


def _best_rule(among: ColumnElement[bool]) -> ScalarSelect[Any]:
    """The one of some rules that covers a row of `alerts` in the enclosing statement."""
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
