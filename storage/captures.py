"""The files that flows came from, known by their content. A pipe's is known only once it has ended."""

import os
import time
from datetime import UTC, datetime
from typing import Any, NamedTuple

import polars as pl
from sqlalchemy import Connection, Row, delete, exists, insert, select, update

from storage import bulk
from storage.schema import captures, flows


class Identity(NamedTuple):
    """Another sensor, or another profile, makes other flows of the same packets."""

    sensor: str
    profile: str
    sha256: str | None


def find(db: Connection, identity: Identity) -> int | None:
    """The id of the capture with this content."""
    query = select(captures.c.capture_id).filter_by(**identity._asdict())
    return db.scalar(query) if identity.sha256 else None


def finished(db: Connection, identity: Identity) -> Row[*tuple[Any, ...]] | None:
    """The capture with this content, if every flow of it is stored."""
    query = select(captures).filter_by(**identity._asdict()).where(captures.c.finished_at.is_not(None))
    return db.execute(query).first() if identity.sha256 else None


def of_packets(db: Connection, sensor: str, profile: str) -> pl.DataFrame:
    """All that a sensor has read under a profile, but flow tables."""
    query = select(captures).filter_by(sensor=sensor, profile=profile)
    return bulk.read(db, query.where(captures.c.packets.is_distinct_from(0)))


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


def widen(db: Connection, capture_id: int, since: datetime | None, until: datetime | None) -> None:
    """Record that a capture's flows have been read in a stream of this period."""
    this, first, last = (
        update(captures).filter_by(capture_id=capture_id),
        captures.c.stream_since,
        captures.c.stream_until,
    )
    if since and until:
        db.execute(this.where(first.is_(None) | (first > since)).values(stream_since=since))
        db.execute(this.where(last.is_(None) | (last < until)).values(stream_until=until))


def relocate(db: Connection, capture_id: int, path: str) -> None:
    db.execute(update(captures).filter_by(capture_id=capture_id).values(path=_spelled(path)))


def drop_if_unused(db: Connection, capture_id: int) -> None:
    """Forget a finished capture to which no flow is booked any more."""
    own = (
        flows.c.first_seen.between(captures.c.first_seen, captures.c.last_seen),
        flows.c.capture_id == capture_id,
    )
    done = delete(captures).filter_by(capture_id=capture_id).where(captures.c.finished_at.is_not(None))
    db.execute(done.where(~exists().where(*own)))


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
