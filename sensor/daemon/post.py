"""One daemon at a time writes under a sensor's name. The latest to start is the one."""

import secrets

from sqlalchemy import Connection

from storage import checkpoints
from storage.store import Store


class RelievedError(Exception):
    """Another daemon has taken the post, and this one must write no more."""


class Post:
    """No lock is held, so a daemon that was killed, or whose machine is gone, is in nobody's way."""

    def __init__(self, sensor: str) -> None:
        self._sensor = sensor
        self._token = secrets.token_bytes(16)

    def take(self, store: Store) -> None:
        with store.write() as db:
            checkpoints.save(db, self._sensor, "daemon", self._token)

    def confirm(self, db: Connection) -> None:
        if checkpoints.load(db, self._sensor, "daemon") != self._token:
            raise RelievedError(
                f"another daemon now runs as sensor {self._sensor}: give each its own --sensor"
            )
