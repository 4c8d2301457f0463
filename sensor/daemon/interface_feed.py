"""`run --interface`: frames from a live link, whose flows end by the wall clock when it is quiet."""

import logging
import time
from datetime import UTC, datetime

import polars as pl
from sqlalchemy import Connection

from extractors.engines.applications import Applications
from extractors.live.interface import DELAY_S, Capture
from extractors.meter import FlowMeter
from sensor.daemon.feed import ROUND_FLOWS, ROUND_S
from sensor.settings import Settings
from storage import captures
from storage.store import Store

log = logging.getLogger("flowcert")

_RETRY_S = 5
_QUIET_LOG_S = 60


class InterfaceFeed:
    """Capture begins at once, and begins again if the engine ends, as it does when the link goes down."""

    def __init__(self, store: Store, settings: Settings, meter: FlowMeter, name: str) -> None:
        self._name = name
        self._store = store
        self._settings = settings
        self._meter = meter
        self._applications = Applications() if settings.engine == "nfstream" else None
        self._capture_id = self._dropped_before = self._dropped_logged = self._latest_us = 0
        self._retry_at = self._log_at = 0.0
        self._began = datetime.now(UTC)
        self._capture = self._open()

    def start(self) -> None:
        with self._store.write() as db:
            profile = self._meter.profile.name
            self._capture_id = captures.follow(db, self._settings.sensor, profile, self._name, self._began)

    def pull(self, stalled: bool) -> bool:
        now, deadline, frames = time.time(), time.monotonic() + ROUND_S, self._meter.report.frames
        while self._feed():
            if self._meter.backlog >= ROUND_FLOWS or time.monotonic() > deadline:
                self._note_drops()
                return True
            if self._capture.held_bytes < 1 << 16:  # The rest is the next round's.
                break
        # Frames that are not IP, such as ARP, tell the time but do not move the meter's clock.
        latest_us = int(now * 1e6) if self._meter.report.frames == frames else self._latest_us
        self._meter.advance(latest_us - int(DELAY_S * 1e6))
        self._note_drops()
        if self._capture.is_over:
            self._reopen()
        return False

    def take(self) -> pl.DataFrame:
        flows = self._meter.take().with_columns(capture_id=self._capture_id)
        return self._applications.label(flows) if self._applications else flows

    def commit(self, db: Connection, stored: pl.DataFrame) -> None:
        captures.extend(db, self._capture_id, self._name, self._meter.report.frames, datetime.now(UTC))

    def rest(self, stopping: bool = False) -> None:
        """A link cannot be read twice, so there is no checkpoint."""

    def drain(self) -> None:
        time.sleep(DELAY_S)
        while self._capture.held_bytes > 1 << 24 and self._feed():
            pass
        self._capture.close()
        while self._feed():
            pass

    def counts(self) -> dict[str, int]:
        dropped = self._dropped_before + self._capture.dropped
        return {"kernel_drops": dropped, "unread_bytes": self._capture.held_bytes}

    def close(self) -> None:
        self._capture.close()

    def _open(self) -> Capture:
        return Capture(str(self._settings.interface), self._settings.engine, self._settings.bpf)

    def _reopen(self) -> None:
        ended = self._capture
        if time.monotonic() >= self._retry_at:
            self._retry_at = time.monotonic() + _RETRY_S
            ended.close()
            self._capture = self._open()
            self._dropped_before += ended.dropped
            log.warning("capture has begun again after this: %s", ended.failure())
        else:
            raise ended.failure()

    def _feed(self) -> bool:
        if (frames := self._capture.read()) is None:
            return False
        frames = self._applications.sift(frames) if self._applications else frames
        self._meter.feed(frames)
        if len(frames.records):
            self._latest_us = int(frames.records["time_us"][-1])
        return True

    def _note_drops(self) -> None:
        self._capture.ask_for_drops()
        dropped = self.counts()["kernel_drops"]
        if dropped > self._dropped_logged and time.monotonic() >= self._log_at:
            log.warning("the kernel has dropped %d packets in all", dropped, extra={"facts": self.counts()})
            self._dropped_logged, self._log_at = dropped, time.monotonic() + _QUIET_LOG_S
