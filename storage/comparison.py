"""How flowcert's verdicts compare with what Suricata and Zeek saw."""

from datetime import datetime, timedelta
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, FromClause, and_, exists, false, func, select

from storage import views
from storage.schema import NORMAL, event_links, events

SURICATA, ZEEK = SOURCES = ("suricata", "zeek")
LONGEST_FLOW = timedelta(seconds=130)  # Under the sensor profile's rules.


class Match(NamedTuple):
    """How many of a tool's records there are, and how many belong to a flow."""

    records: int
    matched: int


def signed(flows: FromClause) -> ColumnElement[bool]:
    """Whether Suricata alerted on a flow."""
    linked = (event_links.c.flow_id == flows.c.flow_id, events.c.event_id == event_links.c.event_id)
    return exists().where(*linked, events.c.signature.is_not(None))


def unsigned(db: Connection, flows: FromClause) -> ColumnElement[bool]:
    """Whether it did not, although its logs cover the flow's time."""
    if not (since := db.scalar(select(func.min(events.c.first_seen)).filter_by(source=SURICATA))):
        return false()
    last = select(events.c.last_seen).where(events.c.source + "" == SURICATA)  # From the index on time.
    until = db.scalar(last.order_by(events.c.last_seen.desc()).limit(1))
    covered = flows.c.first_seen.between(since - LONGEST_FLOW, until) & (flows.c.last_seen >= since)
    return and_(covered, ~signed(flows))


def matches(db: Connection, period: tuple[datetime, datetime] | None = None) -> dict[str, Match]:
    """Each tool's match rate, over all its records or those that ended in a period."""
    first_link = select(event_links.c.flow_id).where(event_links.c.event_id == events.c.event_id).limit(1)
    query = select(events.c.source, func.count(), func.count(first_link.scalar_subquery()))
    if period:
        query = query.where(events.c.last_seen.between(*period))
    rows = db.execute(query.where(events.c.source.in_(SOURCES)).group_by("source").order_by("source"))
    return {source: Match(*counts) for source, *counts in rows}


def agreement(db: Connection) -> dict[str, int]:
    """The flows on which both tools alerted, and those on which only one did."""
    alerts, verdicts = (views.certified_alerts, views.uncertified_alerts), views.verdicts

    def count(view: FromClause, *conditions: ColumnElement[bool]) -> int:
        return db.execute(select(func.count()).select_from(view).where(*conditions)).scalar_one()

    with_signature = events.c.event_id == event_links.c.event_id, events.c.signature.is_not(None)
    theirs = verdicts.c.flow_id.in_(select(event_links.c.flow_id).where(*with_signature))
    return {
        "both": count(verdicts, theirs, verdicts.c.label != NORMAL),
        "flowcert_only": sum(count(view, view.c.label != NORMAL, unsigned(db, view)) for view in alerts),
        "suricata_only": count(verdicts, theirs, verdicts.c.label == NORMAL),
    }
