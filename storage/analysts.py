"""Who may log in to the console. A token is 256 random bits, and only its hash is stored."""

import hashlib
import secrets
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, delete, insert, select

from storage.schema import analysts

COLUMNS = ["name", "added_at"]


def issue_token(db: Connection, name: str) -> str:
    """Give an analyst a new token, in place of any earlier one."""
    token = f"fc_{secrets.token_hex(32)}"
    remove(db, name)
    db.execute(insert(analysts).values(name=name, token_sha256=digest(token), added_at=datetime.now(UTC)))
    return token


def remove(db: Connection, name: str) -> bool:
    return bool(db.execute(delete(analysts).filter_by(name=name)).rowcount)


def everyone(db: Connection) -> list[dict[str, Any]]:
    query = select(analysts.c.name, analysts.c.added_at).order_by(analysts.c.name)
    return [dict(row) for row in db.execute(query).mappings()]


def holder(db: Connection, token_sha256: str) -> str | None:
    """The name of the analyst whose token has this hash."""
    name: str | None = db.scalar(select(analysts.c.name).filter_by(token_sha256=token_sha256))
    return name


def digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()
