"""What a daemon does to the queue when its certifier cannot keep up."""

import time

from sqlalchemy import Connection, exists, func, select

from storage import bulk, counters, schema
from storage.queue import OTHERS
from storage.schema import certificates, flows, incident_records, queue

_MOST_INCIDENTS = 16


def shed(db: Connection, sensor: str, most: int) -> int:
    """Leave no more than `most` of a daemon's Normal flows waiting, and return how many were skipped.

    They are drawn at random, so that no one can shape a flow to be among them.
    """
    waiting = select(queue.c.flow_id).where(
        queue.c.priority == OTHERS,
        queue.c.leased_until <= time.time(),
        exists().where(
            flows.c.flow_id == queue.c.flow_id, flows.c.sensor == sensor, flows.c.collected_at + 0 > 0
        ),
        ~exists().where(certificates.c.flow_id == queue.c.flow_id),
    )
    skipped = list(db.scalars(waiting.order_by(func.random()).offset(most)))
    bulk.remove(db, queue.c.flow_id, skipped)
    counters.add(db, {"pending": -len(skipped), "skipped": len(skipped)})
    return len(skipped)


def first_evidence(db: Connection, model_id: str, each: int) -> list[str]:
    """A few waiting alerts of each incident that is not proved yet, so that a flood delays no other."""
    records, alerts = incident_records.c, schema.alerts.c
    levels = records.severity.in_(["critical", "high", "medium", "low"])  # This leads the index.
    unproved = select(records.incident_id).where(levels, records.status == "pending")
    waits = exists().where(queue.c.flow_id == alerts.flow_id, queue.c.model_id == model_id)
    some = select(alerts.flow_id).where(alerts.status == "pending", waits).order_by(alerts.first_seen)
    return [
        flow_id
        for incident_id in db.scalars(
            unproved.order_by(records.incident_id.desc()).limit(_MOST_INCIDENTS)
        ).all()
        for flow_id in db.scalars(some.where(alerts.incident_id == incident_id).limit(each))
    ]
