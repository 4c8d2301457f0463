"""The files that flows came from, known by their content. A pipe's is known only once it has ended."""

import os
import time
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select, update

from storage.schema import captures, flows


class Identity(NamedTuple):
    """Another sensor, or another profile, makes other flows of the same packets."""

    sensor: str
    profile: str
    sha256: str | None


def find(db: Connection, identity: Identity, *, finished: bool = False) -> int | None:
    """The id of the capture with this content."""
    query = select(captures.c.capture_id).filter_by(**identity._asdict())
    if finished:
        query = query.where(captures.c.finished_at.is_not(None))
    return db.scalar(query) if identity.sha256 else None


def register(db: Connection, identity: Identity, path: str) -> int:
    """Find or add a capture. One without a hash is always added."""
    added = (
        insert(captures).values(**identity._asdict(), path=_spelled(path)).returning(captures.c.capture_id)
    )
    return find(db, identity) or db.execute(added).scalar_one()


def finish(
    db: Connection,
    capture_id: int,
    identity: Identity,
    packets: int,
    first_seen: datetime | None,
    last_seen: datetime | None,
) -> int:
    """Record that every flow of a capture is stored. Returns its id, which changes if a pipe repeated one."""
    known = find(db, identity) or capture_id
    if known != capture_id:
        piped = update(flows).filter_by(capture_id=capture_id)
        db.execute(piped.where(flows.c.first_seen.between(first_seen, last_seen)).values(capture_id=known))
        db.execute(delete(captures).filter_by(capture_id=capture_id))
    facts = {"sha256": identity.sha256, "packets": packets, "first_seen": first_seen, "last_seen": last_seen}
    db.execute(update(captures).filter_by(capture_id=known).values(**facts, finished_at=datetime.now(UTC)))
    return known


def follow(db: Connection, sensor: str, profile: str, path: str, first_seen: datetime) -> int:
    """Find or add a daemon's input. It has no hash, since it may never stop growing."""
    facts = {"sensor": sensor, "profile": profile, "path": _spelled(path), "first_seen": first_seen}
    known: int | None = db.scalar(select(captures.c.capture_id).filter_by(**facts, sha256=None))
    added = insert(captures).values(**facts, collected_at=int(time.time()))
    return known or db.execute(added.returning(captures.c.capture_id)).scalar_one()


def extend(db: Connection, capture_id: int, path: str, packets: int, last_seen: datetime) -> None:
    """Record how far a daemon has read an input."""
    facts = {"path": _spelled(path), "packets": packets, "last_seen": last_seen}
    db.execute(
        update(captures).filter_by(capture_id=capture_id).values(**facts, collected_at=int(time.time()))
    )


def _spelled(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")
