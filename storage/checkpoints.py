"""Where each sensor's daemon stands in its inputs and outputs. It commits with what it describes."""

import json
from typing import Any

from sqlalchemy import Connection, delete, func, insert, select

from storage.schema import checkpoints


def load(db: Connection, sensor: str, name: str) -> bytes | None:
    value: bytes | None = db.scalar(select(checkpoints.c.value).filter_by(sensor=sensor, name=name))
    return value


def save(db: Connection, sensor: str, name: str, value: bytes) -> None:
    # For an UPDATE, SQLite needs room for both values at once, in the file and in its log.
    db.execute(delete(checkpoints).filter_by(sensor=sensor, name=name))
    db.execute(insert(checkpoints).values(sensor=sensor, name=name, value=value))


def largest(db: Connection) -> int:
    """The size of the largest checkpoint."""
    return db.scalar(select(func.max(func.length(checkpoints.c.value)))) or 0


def load_json(db: Connection, sensor: str, name: str) -> Any:
    return json.loads(load(db, sensor, name) or b"null")


def save_json(db: Connection, sensor: str, name: str, value: object) -> None:
    save(db, sensor, name, json.dumps(value).encode())


def of_every_sensor(db: Connection, name: str) -> dict[str, Any]:
    query = select(checkpoints.c.sensor, checkpoints.c.value).filter_by(name=name).order_by("sensor")
    return {sensor: json.loads(value) for sensor, value in db.execute(query)}
