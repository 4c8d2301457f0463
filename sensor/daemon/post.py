"""One daemon at a time writes under a sensor's name, and reports there how it fares."""

import secrets
import socket
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Connection

from sensor.errors import SensorError
from sensor.settings import Settings
from sensor.text import iso_time
from storage import checkpoints
from storage.store import Store

SILENCE = timedelta(minutes=1)  # A daemon that has not reported for this long is taken to be gone.


class RelievedError(Exception):
    """Another daemon has taken the post, and this one must write no more."""


class Post:
    """No lock is held, so a daemon that was killed is not in the way of its own restart."""

    def __init__(self, settings: Settings) -> None:
        watch = settings.watch
        self.input = f"folder {watch.resolve()}" if watch else f"interface {settings.interface}"
        self._place = {"input": self.input, "host": socket.gethostname()}
        self._sensor = settings.sensor
        self._token = secrets.token_bytes(16)

    def require_free(self, db: Connection) -> None:
        """Refuse to oust a daemon that reads other traffic: that traffic would go unseen."""
        held = checkpoints.load_json(db, self._sensor, "report")
        if held and held["running"] and age_of(held) < SILENCE:
            held = self._place | held
            if any(held[name] != own for name, own in self._place.items()):
                raise SensorError(
                    f"sensor {self._sensor} is the daemon on {held['input']} of {held['host']}: "
                    "give this one another --sensor"
                )

    def take(self, store: Store) -> None:
        with store.write() as db:
            self.require_free(db)
            checkpoints.save(db, self._sensor, "daemon", self._token)

    def confirm(self, db: Connection) -> None:
        if checkpoints.load(db, self._sensor, "daemon") != self._token:
            raise RelievedError(
                f"another daemon now runs as sensor {self._sensor}: give each its own --sensor"
            )

    def report(self, db: Connection, running: bool, facts: Mapping[str, object]) -> None:
        """Write what `flowcert status` shows."""
        state = {"running": running, "time": iso_time(datetime.now(UTC))}
        checkpoints.save_json(db, self._sensor, "report", {**self._place, **state, **facts})


def age_of(report: Mapping[str, Any]) -> timedelta:
    return datetime.now(UTC) - datetime.fromisoformat(report["time"])
