"""Applies the mute rules to what is stored already. New alerts meet them as they are filed."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, ScalarSelect, case, false, func, or_, select, update

from storage import bulk, incidents, tallies
from storage.mute_rules import count_hits, covering, over_incident, soonest_first
from storage.schema import alerts, flows, incident_records


def apply(db: Connection, added: Sequence[int] = (), removed: Sequence[int] = ()) -> int:
    """Follow a change to these rules. Returns how many alerts have come under a rule, or under another."""
    if not (added or removed):
        return 0
    affected = [alerts.c.muted_by.in_(removed)] if removed else []
    if added:  # Every alert is tried against these, and only those that fit against the rest.
        affected.append(_rule_of_alert(added).is_not(None))
    rule_id = _rule_of_alert()
    differs = alerts.c.muted_by.is_distinct_from(rule_id)
    moved = update(alerts).where(case((or_(*affected), differs), else_=false()))
    moved = moved.values(muted_by=rule_id)
    hits: Counter[int | None] = Counter()
    touched = set()
    for incident_id, muted_by in db.execute(moved.returning(alerts.c.incident_id, alerts.c.muted_by)):
        hits[muted_by] += 1
        touched.add(incident_id)
    count_hits(db, hits)
    _revise_incidents(db, touched - {None})
    return hits.total() - hits[None]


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
