"""Finds and deletes what a daemon collected. Nothing that was ingested has a `collected_at`."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime
from enum import Enum, auto

import polars as pl
from sqlalchemy import ColumnElement, Connection, delete, exists, func, or_, select, update

from storage import alerts, bulk, counters, labels, schema, tallies, views
from storage.comparison import SOURCES
from storage.schema import NORMAL, captures, certificates, event_links, events, flows, incident_records, queue
from storage.triage import ESCALATED

_LONGEST_FLOW_S = 86_400


class Tier(Enum):
    """What may go, from the least valued. Each includes those before it, and none what is escalated."""

    ORDINARY = auto()
    ALERTS = auto()
    LABELLED = auto()


def oldest(db: Connection, sensor: str, tier: Tier, since: int, until: int, limit: int) -> pl.DataFrame:
    """The `flow_id` and `collected_at` of the first flows of a period that may go."""
    query = select(flows.c.flow_id, flows.c.collected_at).where(flows.c.sensor == sensor, *_may_go(tier))
    period = flows.c.collected_at.between(since, until)
    return bulk.read(db, query.where(period).order_by(flows.c.collected_at).limit(limit))


def still_free(db: Connection, tier: Tier, flow_ids: Collection[str]) -> list[str]:
    """Those of the flows that may go as things stand now."""
    these = bulk.among(db, flows.c.flow_id, flow_ids)
    return list(db.scalars(select(flows.c.flow_id).where(these, *_may_go(tier))))


def count_collected(db: Connection, limit: int) -> int:
    """How many flows daemons have collected, counted no further than `limit`."""
    some = select(flows.c.collected_at).where(flows.c.collected_at.is_not(None)).limit(limit).subquery()
    return db.execute(select(func.count()).select_from(some)).scalar_one()


def keep(db: Connection, flow_ids: Collection[str]) -> None:
    """Exempt flows for good, because a user has ingested them as well."""
    these = bulk.among(db, flows.c.flow_id, flow_ids)
    db.execute(update(flows).where(these, flows.c.collected_at.is_not(None)).values(collected_at=None))


def cut_short(db: Connection, sensor: str, whole: pl.DataFrame) -> pl.DataFrame:
    """The `flow_id` of each stored flow that began as one of these, its `heir`, did, but is not it."""
    since, until = whole.select(pl.min("first_seen"), until=pl.max("first_seen")).row(0)
    query = select(flows.c.flow_id, flows.c.community_id, flows.c.first_seen).filter_by(sensor=sensor)
    query = query.where(flows.c.first_seen.between(since, until), flows.c.collected_at + 0 > 0)
    start = ["community_id", "first_seen"]
    twins = bulk.read(db, query).join(whole.select(*start, heir="flow_id").unique(start), on=start)
    return twins.join(whole, on="flow_id", how="anti").select("flow_id", "heir")


def drop_spent_incidents(db: Connection, flow_ids: Collection[str], least: int) -> None:
    """Delete the incidents that would have fewer than `least` alerts without these flows."""
    members, records = schema.alerts.c, incident_records.c
    losses = select(members.incident_id, func.count().label("lost")).group_by(members.incident_id)
    lost = losses.where(bulk.among(db, members.flow_id, flow_ids)).subquery()
    query = select(records.incident_id).join(lost, lost.c.incident_id == records.incident_id)
    spent = list(db.scalars(query.where(records.alerts - lost.c.lost < least)))
    alerts.release(db, spent)
    tallies.drop(db, spent)
    _delete_incidents(db, spent)


def strip_verdicts(db: Connection, flow_ids: Collection[str]) -> list[str]:
    """Make flows count for nothing. Returns those that were alerts, which must be filed before `erase`."""
    these = bulk.among(db, views.verdicts.c.flow_id, flow_ids)
    statuses = Counter(db.scalars(select(views.verdicts.c.status).where(these)))
    counters.add(db, {status: -count for status, count in statuses.items()})
    for key in (certificates.c.flow_id, queue.c.flow_id):
        bulk.remove(db, key, flow_ids)
    key = schema.alerts.c.flow_id
    suspects = list(db.scalars(select(key).where(bulk.among(db, key, flow_ids))))
    db.execute(update(flows).where(bulk.among(db, flows.c.flow_id, suspects)).values(predicted=NORMAL))
    return suspects


def erase(db: Connection, flow_ids: Collection[str]) -> None:
    """Delete stripped flows, and the events that belonged to no others, unless a user has joined them."""
    unlinked = delete(event_links).where(bulk.among(db, event_links.c.flow_id, flow_ids))
    theirs = bulk.among(db, events.c.event_id, set(db.scalars(unlinked.returning(event_links.c.event_id))))
    spent = (events.c.collected_at + 0 > 0) | events.c.source.not_in(SOURCES)
    db.execute(delete(events).where(theirs, spent, _unlinked()))
    labels.forget(db, flow_ids)
    bulk.remove(db, flows.c.flow_id, flow_ids)


def erase_unmatched(db: Connection, sensor: str, since: int, until: int, limit: int) -> list[int]:
    """Delete the first events of a period that belong to no flow. Returns when each was collected."""
    period = events.c.collected_at.between(since, until)
    query = select(events.c.event_id).where(period, events.c.sensor == sensor, _unlinked())
    first = events.c.event_id.in_(query.order_by(events.c.collected_at).limit(limit).correlate(None))
    return list(db.scalars(delete(events).where(first).returning(events.c.collected_at)))


def tidy(db: Connection, sensor: str, before: datetime) -> None:
    """Delete old withdrawn incidents, and the inputs in which no stored flow can have begun."""
    records = incident_records.c
    old = select(records.incident_id).filter_by(sensor=sensor, status="withdrawn", severity="none")
    _delete_incidents(
        db, list(db.scalars(old.where(records.updated_at < before, records.triage != ESCALATED)))
    )
    first = db.scalar(select(func.min(flows.c.collected_at)).where(flows.c.collected_at.is_not(None)))
    unused = captures.c.collected_at < min(first or 2**62, int(before.timestamp())) - _LONGEST_FLOW_S
    db.execute(delete(captures).filter_by(sensor=sensor).where(unused))


def _may_go(tier: Tier) -> list[ColumnElement[bool]]:
    conditions: list[ColumnElement[bool]] = [flows.c.collected_at.is_not(None)]
    if tier is not Tier.LABELLED:
        conditions.append(~labels.is_labelled(flows.c.flow_id))
    if tier is Tier.ORDINARY:
        return [*conditions, ~exists().where(schema.alerts.c.flow_id == flows.c.flow_id)]
    escalated = (
        exists().where(view.c.flow_id == flows.c.flow_id, view.c.triage == ESCALATED)
        for view in (views.certified_alerts, views.uncertified_alerts)
    )
    return [*conditions, ~or_(*escalated)]


def _unlinked() -> ColumnElement[bool]:
    return ~exists().where(event_links.c.event_id == events.c.event_id)


def _delete_incidents(db: Connection, incident_ids: list[int]) -> None:
    for table in (incident_records, schema.notices):
        db.execute(delete(table).where(bulk.among(db, table.c.incident_id, incident_ids)))
