"""The files that flows came from, known by their content."""

import os
from datetime import UTC, datetime
from typing import NamedTuple

from sqlalchemy import Connection, insert, select, update

from storage.schema import captures


class Capture(NamedTuple):
    capture_id: int
    finished: bool


def register(db: Connection, sensor: str, profile: str, path: str, sha256: str | None) -> Capture:
    """Find or add a capture. A pipe has no hash: it is known by its name, and is never finished."""
    path = os.fsencode(path).decode(errors="backslashreplace")
    identity = {"sensor": sensor, "profile": profile, "sha256": sha256} | ({} if sha256 else {"path": path})
    if known := db.execute(select(captures).filter_by(**identity)).first():
        return Capture(known.capture_id, bool(sha256 and known.finished_at))
    added = insert(captures).values(identity | {"path": path}).returning(captures.c.capture_id)
    return Capture(db.execute(added).scalar_one(), False)


def finish(
    db: Connection, capture_id: int, packets: int, first_seen: datetime | None, last_seen: datetime | None
) -> None:
    """Record that every flow of a capture is stored."""
    facts = {"packets": packets, "first_seen": first_seen, "last_seen": last_seen}
    this = captures.c.capture_id == capture_id
    db.execute(update(captures).where(this).values(**facts, finished_at=datetime.now(UTC)))
