"""`run --watch`: frames from a folder of captures, with a checkpoint that commits with the flows.

The checkpoint is a snapshot of the meter, taken about once a minute, and the journal of the steps
since then, which each commit rewrites.
"""

import logging
import time

import polars as pl
from sqlalchemy import Connection

from extractors.errors import ExtractionError
from extractors.live.followed import Place
from extractors.live.watch import Step, Watch
from extractors.meter import FlowMeter
from sensor.daemon.feed import ROUND_FLOWS, ROUND_S, moment
from sensor.daemon.post import Post
from sensor.errors import SensorError
from sensor.filing import replace_flows
from sensor.settings import Settings
from storage import captures, checkpoints, retention
from storage.store import Store

log = logging.getLogger("flowcert")

_SNAPSHOT_S, _SOONEST_SNAPSHOT_S = 60, 5
_DRAIN_S = 5


class FolderFeed:
    def __init__(self, store: Store, settings: Settings, meter: FlowMeter, post: Post) -> None:
        assert settings.watch
        if not settings.watch.is_dir():
            raise SensorError(f"{settings.watch} is not a folder")
        self._store = store
        self._sensor = settings.sensor
        self._meter = meter
        self._post = post
        self._watch = Watch(settings.watch, meter, settings.watch_wait, self._capture_id)
        self._capture_ids: dict[str, int] = {}
        self._read_since: dict[int, Place] = {}  # The last commit, by capture id.
        self._flushed_us = 0  # Flows that began until then may be stored as a shutdown cut them short.
        self._snapshot_at = time.monotonic()

    def start(self) -> None:
        with self._store.read() as db:
            places, meter = (checkpoints.load(db, self._sensor, name) for name in ("places", "meter"))
            saved = checkpoints.load_json(db, self._sensor, "journal") or {"steps": []}
        self._flushed_us = saved.get("flushed_us", 0)
        try:
            if meter:
                self._meter.restore(meter)
        except ExtractionError as error:
            log.warning("%s: the files are read on from their places, with no open flows", error)
        self._watch.resume(places, [Step(*step) for step in saved["steps"]], time.monotonic())
        folder = self._watch.folder
        folder.lost = saved.get("lost_files", 0)
        read_before = [each for each in folder.captures.values() if each.place.frames]
        if read_before and all(each.absences for each in read_before):
            log.warning("no file that was read before is left in %s: files may have gone unseen", folder.path)

    def pull(self, stalled: bool) -> bool:
        now = time.monotonic()
        self._watch.scan(now)
        while not stalled and self._watch.step(now):
            if self._meter.backlog >= ROUND_FLOWS or time.monotonic() > now + ROUND_S:
                return True
        return False

    def take(self) -> pl.DataFrame:
        return self._meter.take().with_columns(capture_id="input")

    def commit(self, db: Connection, stored: pl.DataFrame) -> None:
        if len(stored) and len(begun := stored.filter(pl.col("first_seen") <= moment(self._flushed_us))):
            replace_flows(db, retention.cut_short(db, self._sensor, begun))
        for capture_id, place in self._read_since.items():
            captures.extend(db, capture_id, place.path, place.frames, moment(place.last_us))
        self._save_journal(db, self._watch.journal)

    def rest(self, stopping: bool = False) -> None:
        present = self._watch.folder.captures
        self._capture_ids = {key: each for key, each in self._capture_ids.items() if key in present}
        self._read_since.clear()
        needed = {key for step in self._watch.journal for key in step.frames}
        # Without one of its files, the journal could not be followed again.
        pause = _SNAPSHOT_S if needed <= present.keys() else _SOONEST_SNAPSHOT_S
        if stopping or (needed and time.monotonic() >= self._snapshot_at + pause):
            if stopping:
                self._flushed_us = max(
                    self._flushed_us, *(each.place.last_us for each in present.values()), 0
                )
            self._snapshot()

    def drain(self) -> None:
        deadline = time.monotonic() + _DRAIN_S
        self._watch.scan(time.monotonic())
        while time.monotonic() < deadline and self._meter.backlog < 4 * ROUND_FLOWS and self._watch.hurry():
            pass

    def counts(self) -> dict[str, int]:
        folder = self._watch.folder
        return {"lost_files": folder.lost, "bad_files": folder.bad, "unread_bytes": folder.unread_bytes}

    def close(self) -> None:
        self._watch.folder.close()

    def _snapshot(self) -> None:
        self._snapshot_at = time.monotonic()
        meter, places = self._meter.checkpoint(), self._watch.places()
        with self._store.write() as db:
            self._post.confirm(db)
            checkpoints.save(db, self._sensor, "meter", meter)
            checkpoints.save(db, self._sensor, "places", places)
            self._save_journal(db, [])
        self._watch.journal.clear()

    def _save_journal(self, db: Connection, steps: list[Step]) -> None:
        saved = {"steps": steps, "flushed_us": self._flushed_us, "lost_files": self._watch.folder.lost}
        checkpoints.save_json(db, self._sensor, "journal", saved)

    def _capture_id(self, key: str, place: Place) -> int:
        if key not in self._capture_ids:
            with self._store.write() as db:
                profile, first_seen = self._meter.profile.name, moment(place.first_us)
                self._capture_ids[key] = captures.follow(db, self._sensor, profile, place.path, first_seen)
        self._read_since[self._capture_ids[key]] = place
        return self._capture_ids[key]
