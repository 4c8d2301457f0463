"""Captures in, batches of flows out."""

from collections.abc import Callable, Iterable, Iterator
from os import PathLike

import polars as pl

from extractors.captures.inputs import find_inputs
from extractors.engines import native
from extractors.flows.tracker import CAPACITY
from extractors.meter import FlowMeter

BATCH_FLOWS = 1 << 15


class Extraction:
    """Reads captures, folders of them or "-" as one stream, and yields its flows as Polars batches.

    It can be iterated once, and yields at least one batch. `on_progress` is told how many of
    `total_bytes` have been read.
    """

    def __init__(
        self,
        paths: str | PathLike[str] | Iterable[str | PathLike[str]],
        profile: str = "sensor",
        engine: str = "native",
        community_seed: int = 0,
        on_progress: Callable[[int], None] | None = None,
        max_flows: int = CAPACITY,
    ) -> None:
        self._meter = FlowMeter(profile, community_seed, max_flows)
        self.profile = self._meter.profile
        self.report = self._meter.report
        self.on_progress = on_progress
        self.inputs, others = find_inputs(
            [paths] if isinstance(paths, str | PathLike) else paths, native.start_of
        )

    @property
    def total_bytes(self) -> int | None:
        """The inputs' size as stored. None if one is a pipe."""
        sizes = [source.size for source in self.inputs]
        return None if None in sizes else sum(filter(None, sizes))

    def __iter__(self) -> Iterator[pl.DataFrame]:
        meter, done = self._meter, 0
        for index, source in enumerate(self.inputs):
            for frames in native.read(source):
                source.count(frames)
                meter.feed(frames, index)
                if self.on_progress:
                    self.on_progress(done + source.bytes_read)
                if meter.backlog >= BATCH_FLOWS and len(batch := meter.take()):
                    yield batch
            done += source.bytes_read
            if source.problem:
                self.report.problems.append(
                    f"{source.name} {source.problem}; kept its {source.frames:,} whole frames."
                )
        meter.finish()
        if len(batch := meter.take()) or not self.report.flows:
            yield batch
