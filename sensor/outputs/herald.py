"""Decides when an output tells of an incident. All that is owed is in the store, so it outlasts a restart."""

import logging
import time
from datetime import UTC, datetime
from typing import Any, Protocol

from sqlalchemy import Connection

from sensor.errors import SensorError
from sensor.settings import Settings
from storage import checkpoints, counters, notices
from storage.queries import Row
from storage.store import Store

log = logging.getLogger("flowcert")

_AT_ONCE = 500
_TURN_S, _LONGEST_PAUSE_S = 5, 300


class Output(Protocol):
    name: str
    tells_weak: bool
    tells_updates: bool

    def send(self, incident: Row, alert: Row, sequence: int) -> None:
        """Deliver, or raise OSError or SensorError."""


class Herald:
    """Delivers at least once. A new output starts with what is proved from now on."""

    def __init__(self, store: Store, settings: Settings, output: Output) -> None:
        self.output = output
        self.sent = 0
        self._store = store
        self._sensor = settings.sensor
        self._interval = settings.eve_update_every.total_seconds()
        self._unrecorded: dict[int, dict[str, Any]] = {}
        self._failure: Exception | None = None
        with store.write() as db:
            start = [counters.read(db)["revision"], time.time()]
            revision, since = checkpoints.load_json(db, self._sensor, output.name) or start
            self._revision, self._since = int(revision), float(since)
            self._save(db, self._revision)

    def run(self) -> None:
        """Send what is due. Raises for as long as a delivery waits for another try."""
        self._record()
        self._schedule()
        deadline = time.monotonic() + _TURN_S
        with self._store.read() as db:
            due = notices.due(db, self.output.name, self._sensor, time.time(), _AT_ONCE)
        for notice in due:
            outcome = self._unrecorded[notice["incident_id"]] = self._deliver(notice)
            self._record()
            if outcome["failures"] or time.monotonic() > deadline:
                break
        if self._failure:
            with self._store.read() as db:
                if notices.failing(db, self.output.name, self._sensor):
                    raise self._failure.with_traceback(None)
            self._failure = None

    def _schedule(self) -> None:
        """Give each incident that has changed a time at which to look at it."""
        with self._store.read() as db:
            revised = notices.revised(db, self._sensor, self._revision, _AT_ONCE)
        if not revised:
            return
        name, now = self.output.name, time.time()
        proved = {each["incident_id"]: each for each in revised if self._is_worth_telling(each)}
        with self._store.write() as db:
            known = notices.of_incidents(db, name, proved)
            for incident_id, incident in proved.items():
                if not (notice := known.get(incident_id)):
                    notices.add(db, name, incident, datetime.fromtimestamp(self._since, UTC), now)
                elif not notice["failures"] and (self.output.tells_updates or not notice["sent"]):
                    is_urgent = not notice["sent"] or (incident["certified"] and not notice["certified"])
                    due_at = now if is_urgent else notice["sent_at"] + self._interval
                    notices.change(db, name, incident_id, {"due_at": due_at})
            self._save(db, revised[-1]["revision"])
        self._revision = revised[-1]["revision"]

    def _is_worth_telling(self, incident: Row) -> bool:
        if incident["muted"]:
            return False
        if self.output.tells_weak:
            return bool(incident["certified"] or incident["status"] == "weak")
        return bool(incident["status"] == "certified")

    def _deliver(self, notice: Row) -> dict[str, Any]:
        """Send a notice if there is news, and return what has changed in it."""
        done: dict[str, Any] = {"due_at": None, "failures": 0}
        incident_id, since, alert = notice["incident_id"], notice["told_until"], None
        with self._store.read() as db:
            incident = notices.incident(db, incident_id)
            if incident and self._is_worth_telling(incident):
                alert = notices.news(db, incident_id, since, certified=True)
                if not alert and self.output.tells_weak:
                    alert = notices.news(db, incident_id, since, certified=False)
        if not incident or not alert:
            return done
        try:
            self.output.send(incident, alert, notice["sent"] + 1)
        except (OSError, SensorError) as error:
            self._failure, failures = error, notice["failures"] + 1
            return {
                "failures": failures,
                "due_at": time.time() + min(2 ** min(failures, 9), _LONGEST_PAUSE_S),
            }
        self.sent += 1
        if not notice["sent"]:
            facts = {name: incident[name] for name in ("incident_id", "label", "status", "src_ip", "dst_ip")}
            log.info("told %s of incident %s", self.output.name, incident_id, extra={"facts": facts})
        certified = notice["certified"] or incident["certified"] > 0
        told = {"told_until": incident["updated_at"], "certified": certified}
        return done | told | {"sent": notice["sent"] + 1, "sent_at": time.time()}

    def _record(self) -> None:
        """Until this succeeds nothing more is sent, so a store that cannot be written causes no repeats."""
        if self._unrecorded:
            with self._store.write() as db:
                for incident_id, outcome in self._unrecorded.items():
                    notices.change(db, self.output.name, incident_id, outcome)
            self._unrecorded.clear()

    def _save(self, db: Connection, revision: int) -> None:
        checkpoints.save_json(db, self._sensor, self.output.name, [revision, self._since])
