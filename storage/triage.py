"""The triage of incidents and of single alerts.

A thing's state is that of its latest action that stands, so actions can be undone in any order.
An alert that has no state of its own has its incident's.
"""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, case, delete, func, insert, literal, select

from storage import bulk, incidents
from storage.schema import NORMAL, actions, alerts, flow_actions, incident_actions, incident_records
from storage.searching import Query

NEW, ACKNOWLEDGED, ESCALATED, FALSE, CLOSED = STATES = ("new", "acknowledged", "escalated", "false", "closed")
OPEN = (NEW, ESCALATED)


def apply_to_incidents(db: Connection, action_id: int, state: str | None, ids: Sequence[int]) -> None:
    """Tie an action to some incidents, and give them its state if it has one."""
    if not ids:
        return
    db.execute(insert(incident_actions), [{"incident_id": each, "action_id": action_id} for each in ids])
    if state:
        incidents.revise(db, {each: {"triage": state} for each in ids})
    if state in (ESCALATED, FALSE):
        # The analyst has judged the alerts that are there now, not any that join later.
        members = select(alerts.c.flow_id, literal(action_id), alerts.c.incident_id, alerts.c.label)
        members = members.where(bulk.among(db, alerts.c.incident_id, ids))
        db.execute(insert(flow_actions).from_select(list(flow_actions.c), members))


def apply_to_alerts(db: Connection, action_id: int, matching: Query) -> int:
    """Tie an action to the rows of an alert view that a query finds, and count them."""
    rows = matching.order_by(None).subquery()
    attack = case((rows.c.label == NORMAL, rows.c.predicted), else_=rows.c.label)
    chosen = select(rows.c.flow_id, literal(action_id), attack)
    added = insert(flow_actions).from_select(["flow_id", "action_id", "label"], chosen)
    return db.execute(added, execution_options={"preserve_rowcount": True}).rowcount


def take_back(db: Connection, action_id: int) -> None:
    """Remove the effects of an action that has been marked as undone."""
    db.execute(delete(flow_actions).filter_by(action_id=action_id))
    records = incident_records.c
    touched = records.incident_id.in_(select(incident_actions.c.incident_id).filter_by(action_id=action_id))
    state = standing_state(records.incident_id)
    changed = db.execute(select(records.incident_id, state).where(touched, records.triage != state))
    incidents.revise(db, {incident_id: {"triage": triage} for incident_id, triage in changed})


def standing_state(incident_id: ColumnElement[int]) -> ColumnElement[str]:
    """An incident's state by the record of actions, which outlasts the incident."""
    tied, done = incident_actions.alias(), actions.alias()
    latest = select(done.c.triage).where(
        tied.c.incident_id == incident_id,
        tied.c.action_id == done.c.action_id,
        done.c.triage.is_not(None),
        done.c.undone_by.is_(None),
    )
    return func.coalesce(latest.order_by(tied.c.action_id.desc()).limit(1).scalar_subquery(), NEW)
