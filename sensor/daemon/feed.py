"""What the collector asks of an input."""

from datetime import UTC, datetime, timedelta
from typing import Protocol

import polars as pl
from sqlalchemy import Connection

ROUND_S = 1.0  # Flows are committed about this often,
ROUND_FLOWS = 8192  # or once this many have ended.


class Feed(Protocol):
    """An input, and the meter that it feeds."""

    def start(self) -> None:
        """Go on from where the store says."""

    def pull(self, stalled: bool) -> bool:
        """Read for one round, and say whether more is waiting. `stalled` means that flows are piling up."""

    def take(self) -> pl.DataFrame:
        """The flows that are ready, with their `capture_id`."""

    def commit(self, db: Connection, stored: pl.DataFrame) -> None:
        """Write what must commit together with the flows that were taken."""

    def rest(self, stopping: bool = False) -> None:
        """Called while every flow that was taken is in the store."""

    def drain(self) -> None:
        """Read, for a few seconds at most, what has arrived already."""

    def counts(self) -> dict[str, int]:
        """What was read and what was missed."""

    def close(self) -> None: ...


def moment(time_us: int) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=time_us)
