"""What each output has told of each incident, and when it is to speak next."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, exists, func, insert, select, update

from storage import bulk, views
from storage.queries import Row
from storage.schema import NORMAL, certificates, flows, notices

_PROOF = ("votes", "samples", "bound", "sigma", "alpha", "early_stopped", "seed")


def revised(db: Connection, sensor: str, after: int, limit: int) -> list[Row]:
    """A sensor's incidents that have changed since a revision, in order."""
    view = views.incidents
    query = select(view).where(view.c.revision > after, view.c.sensor == sensor).order_by(view.c.revision)
    return [dict(row) for row in db.execute(query.limit(limit)).mappings()]


def of_incidents(db: Connection, output: str, incident_ids: Iterable[int]) -> dict[int, Row]:
    query = (
        select(notices).filter_by(output=output).where(bulk.among(db, notices.c.incident_id, incident_ids))
    )
    return {row["incident_id"]: dict(row) for row in db.execute(query).mappings()}


def add(db: Connection, output: str, incident: Row, told_until: datetime, due_at: float) -> None:
    key = {"output": output, "incident_id": incident["incident_id"], "sensor": incident["sensor"]}
    nothing_yet = {"sent": 0, "certified": False, "failures": 0}
    db.execute(insert(notices).values(**key, **nothing_yet, told_until=told_until, due_at=due_at))


def change(db: Connection, output: str, incident_id: int, values: dict[str, Any]) -> None:
    db.execute(update(notices).filter_by(output=output, incident_id=incident_id).values(values))


def due(db: Connection, output: str, sensor: str, now: float, limit: int) -> list[Row]:
    query = select(notices).filter_by(output=output, sensor=sensor).where(notices.c.due_at <= now)
    return [dict(row) for row in db.execute(query.order_by("due_at", "incident_id").limit(limit)).mappings()]


def failing(db: Connection, output: str, sensor: str) -> int:
    """How many notices wait for another try."""
    query = select(func.count()).select_from(notices).filter_by(output=output, sensor=sensor)
    return db.execute(query.where(notices.c.due_at >= 0, notices.c.failures > 0)).scalar_one()


def incident(db: Connection, incident_id: int) -> Row | None:
    row = db.execute(select(views.incidents).filter_by(incident_id=incident_id)).mappings().first()
    return dict(row) if row else None


def news(db: Connection, incident_id: int, since: datetime, *, certified: bool) -> Row | None:
    """An incident's latest alert, certified or else weak, that was proved after `since`, with its proof.

    Muted alerts are no news. Nor are flows that were ingested, or that another model has judged before.
    """
    view, other = views.certified_alerts if certified else views.uncertified_alerts, certificates.alias()
    own = (certificates.c.flow_id == view.c.flow_id) & (certificates.c.model_id == view.c.model_id)
    query = (
        select(view, *(certificates.c[name] for name in _PROOF))
        .join_from(view, certificates, own)
        .where(view.c.incident_id == incident_id, view.c.label != NORMAL, ~view.c.muted)
        .where(view.c.radius > 0, certificates.c.certified_at > since)
        .where(exists().where(flows.c.flow_id == view.c.flow_id, flows.c.collected_at.is_not(None)))
        .where(~exists().where(other.c.flow_id == view.c.flow_id, other.c.model_id != view.c.model_id))
    )
    row = db.execute(query.order_by(view.c.first_seen.desc()).limit(1)).mappings().first()
    return dict(row) if row else None


def with_proofs(db: Connection, alerts: list[Row]) -> list[Row]:
    """These alerts, each with what its certificate counted, if it has one."""
    query = select(
        certificates.c.flow_id, certificates.c.model_id, *(certificates.c[name] for name in _PROOF)
    )
    theirs = bulk.among(db, certificates.c.flow_id, [alert["flow_id"] for alert in alerts])
    proofs = {(row["flow_id"], row["model_id"]): row for row in db.execute(query.where(theirs)).mappings()}
    return [{**alert, **proofs.get((alert["flow_id"], alert["model_id"]), {})} for alert in alerts]
