"""Issues and revokes the console's tokens, and records who did."""

import re

from sqlalchemy import Connection

from sensor.errors import NotFoundError, SensorError
from sensor.settings import ANALYST_NAME
from storage import actions, analysts


def admit(db: Connection, by: str, name: str, *, renew: bool = False) -> str:
    """Give an analyst a token, and return it. It cannot be read again."""
    if not re.fullmatch(ANALYST_NAME, name) or name != name.strip():
        raise SensorError(f"{name} is not a name: use up to 64 letters, digits, spaces, _, ., @ and -")
    if not renew and any(each["name"] == name for each in analysts.everyone(db)):
        raise SensorError(f"{name} has a token already: --renew replaces it")
    actions.record(db, by, "admit", name)
    return analysts.issue_token(db, name)


def revoke(db: Connection, by: str, name: str) -> None:
    if not (name.isprintable() and analysts.remove(db, name)):
        raise NotFoundError(f"there is no analyst {name}")
    actions.record(db, by, "revoke", name)
