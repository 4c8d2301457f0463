"""What the console shows beside its lists. None of it costs more as the store grows."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Label, Text, cast, func, select
from sqlalchemy import Row as Result

from storage import queries, views
from storage.filter import Filter
from storage.queries import Row
from storage.schema import alerts, event_links, events, incident_records, tallies
from storage.tallies import FEW_VALUED, MANY_VALUED

LEADERS = 5
ALERTS_SEARCHED = 2000
_MOST_EVENTS = 20


def latest(db: Connection, wanted: Filter, limit: int | None) -> Sequence[Result[*tuple[Any, ...]]]:
    """Outlines of the latest incidents that match. `src_ip_alerts` counts the alerts with that address."""
    view = views.incidents.c
    fields = (view.label, view.status, view.first_seen, view.last_seen, view.src_ip, view.dst_ip)
    query = queries.incident_query(db, wanted).with_only_columns(*fields, *map(_share, ("src_ip", "dst_ip")))
    return db.execute(query.limit(limit)).all()


def incident(db: Connection, incident_id: int) -> Row | None:
    """An incident, with its commonest values in `counts` and what other tools saw in `events`."""
    row = db.execute(select(views.incidents).filter_by(incident_id=incident_id)).mappings().first()
    if row is None:
        return None
    own = select(tallies.c.field, tallies.c.value, tallies.c.alerts).filter_by(incident_id=incident_id)
    own = own.order_by(tallies.c.alerts.desc())
    parts = [own.where(tallies.c.field.in_(FEW_VALUED))]
    parts += [own.filter_by(field=field).limit(LEADERS) for field in MANY_VALUED]
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    for part in parts:
        for field, value, count in db.execute(part):
            counts[field][value] = count
    every = {field: counts[field] for field in (*FEW_VALUED, *MANY_VALUED)}
    return {**row, "counts": every, "events": _events(db, incident_id)}


def is_withdrawn(db: Connection, incident_id: int) -> bool:
    status: str | None = db.scalar(select(incident_records.c.status).filter_by(incident_id=incident_id))
    return status == "withdrawn"


def muted_by(db: Connection, flow_id: str) -> int | None:
    """The id of the rule that an alert came under."""
    rule_id: int | None = db.scalar(select(alerts.c.muted_by).filter_by(flow_id=flow_id))
    return rule_id


def _share(field: str) -> Label[Any]:
    view = views.incidents.c
    tally_id = cast(view.incident_id, Text) + f" {field} " + view[field]
    return select(tallies.c.alerts).filter_by(tally_id=tally_id).scalar_subquery().label(f"{field}_alerts")


def _events(db: Connection, incident_id: int) -> list[Row]:
    """The outside events of an incident's latest alerts, alike ones together and signatures first."""
    members = select(alerts.c.flow_id).filter_by(incident_id=incident_id)
    members = members.order_by(alerts.c.first_seen.desc()).limit(ALERTS_SEARCHED)
    kind = [events.c[name] for name in ("source", "signature", "signature_id", "application", "server_name")]
    flows = func.count(event_links.c.flow_id.distinct()).label("flows")
    query = (
        select(*kind, flows, func.max(events.c.uid).label("uid"))
        .join_from(event_links, events, events.c.event_id == event_links.c.event_id)
        .where(event_links.c.flow_id.in_(members))
        .group_by(*kind)
        .order_by(events.c.signature.is_(None), flows.desc())
    )
    return [dict(row) for row in db.execute(query.limit(_MOST_EVENTS)).mappings()]
