"""The record of what analysts have done. An entry is never deleted: undoing it adds another."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, insert, select, update

from storage.schema import actions, flow_actions, incident_actions

Row = dict[str, Any]

COLUMNS = actions.c.keys()


def record(
    db: Connection, analyst: str, verb: str, subject: str, comment: str = "", **details: str | int | None
) -> int:
    """Add an entry, and return its id."""
    entry = {"analyst": analyst, "verb": verb, "subject": subject, "comment": comment, **details}
    added = insert(actions).values(**entry, done_at=datetime.now(UTC)).returning(actions.c.action_id)
    action_id: int = db.execute(added).scalar_one()
    return action_id


def amend(db: Connection, action_id: int, **details: str | int) -> None:
    db.execute(update(actions).filter_by(action_id=action_id).values(**details))


def get(db: Connection, action_id: int) -> Row | None:
    return next(iter(_read(db, 1, 0, actions.c.action_id == action_id)), None)


def history(
    db: Connection,
    limit: int | None = None,
    offset: int = 0,
    *,
    incident_id: int | None = None,
    flow_id: str | None = None,
) -> list[Row]:
    """The entries, or those on one incident or one flow itself, the latest first."""
    if incident_id is not None:
        own = select(incident_actions.c.action_id).filter_by(incident_id=incident_id)
    elif flow_id is not None:
        own = select(flow_actions.c.action_id).filter_by(flow_id=flow_id, incident_id=None)
    else:
        return _read(db, limit, offset)
    return _read(db, limit, offset, actions.c.action_id.in_(own))


def last_standing(db: Connection, analyst: str, verbs: list[str]) -> Row | None:
    """An analyst's latest entry of these kinds that has not been undone."""
    theirs = (actions.c.analyst == analyst, actions.c.verb.in_(verbs), actions.c.undone_by.is_(None))
    return next(iter(_read(db, 1, 0, *theirs)), None)


def _read(db: Connection, limit: int | None, offset: int, *conditions: ColumnElement[bool]) -> list[Row]:
    query = select(actions).where(*conditions).order_by(actions.c.action_id.desc())
    return [dict(row) for row in db.execute(query.limit(limit).offset(offset)).mappings()]
