"""Stores a log's records and links them to flows: once, or for as long as the log grows."""

import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from sensor.errors import SensorError
from sensor.outside.records import UNREADABLE, RecordReader
from sensor.outside.tail import Mark, Tail
from storage import checkpoints, matching
from storage.store import Store

_TURN_S = 5


@dataclass
class Joined:
    records: int = 0
    matched: int = 0
    skipped: Counter[str] = field(default_factory=Counter)


def join_log(store: Store, sensor: str, path: Path) -> Joined:
    """Read a whole log. Its records wait for flows that are ingested later."""
    reader = RecordReader(sensor)
    joined = Joined(skipped=reader.skipped)
    with closing(Tail(path, whole=True)) as tail:
        while lines := tail.read():
            records = reader.read(lines)
            if not joined.records:
                require_records(path, reader, records)
            joined.records += len(records)
            joined.matched += _store(store, sensor, records)
    return joined


def require_records(path: Path, reader: RecordReader, first: pl.DataFrame) -> None:
    """Refuse a file whose first lines are all unreadable."""
    if first.is_empty() and reader.skipped.keys() == {UNREADABLE}:
        raise SensorError(f"{path} is neither Suricata's eve.json nor Zeek's conn.log")


class Follower:
    """Reading a line twice does no harm, so the mark is saved after the records."""

    def __init__(self, store: Store, sensor: str, path: Path) -> None:
        self.reader = RecordReader(sensor)
        self.records = 0
        self._store = store
        self._sensor = sensor
        self._name = f"log {ascii(str(path.absolute()))[1:-1]}"
        with store.read() as db:
            self._tail = Tail(path, Mark(*checkpoints.load_json(db, sensor, self._name) or ()))
        self._unstored: pl.DataFrame | None = None

    def run(self) -> None:
        """Take in what has been written since the last turn."""
        deadline = time.monotonic() + _TURN_S
        while time.monotonic() < deadline:
            if self._unstored is None:
                if not (lines := self._tail.read()):
                    break
                self._unstored = self.reader.read(lines).with_columns(collected_at=int(time.time()))
            _store(self._store, self._sensor, self._unstored)
            with self._store.write() as db:
                checkpoints.save_json(db, self._sensor, self._name, self._tail.mark)
            self.records += len(self._unstored)
            self._unstored = None
        if not self.records:
            require_records(self._tail.path, self.reader, pl.DataFrame())

    def close(self) -> None:
        self._tail.close()


def _store(store: Store, sensor: str, records: pl.DataFrame) -> int:
    """Returns how many match a flow. They are stored first, so that no flow can slip in unseen by both."""
    if records.is_empty():
        return 0
    with store.write() as db:
        matching.add_records(db, records)
    with store.read() as db:
        links = matching.links_of(db, sensor, records)
    with store.write() as db:
        matching.add_links(db, links)
    return links["event_id"].n_unique()
