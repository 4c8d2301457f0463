"""Captures in, batches of flows out."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from itertools import accumulate
from os import PathLike
from threading import Event

import polars as pl

from extractors.captures.finding import find_inputs
from extractors.captures.inputs import Input
from extractors.captures.merging import Merge
from extractors.captures.timing import in_order
from extractors.engines.applications import Applications
from extractors.errors import ExtractionError
from extractors.flows.tracker import CAPACITY
from extractors.flows.view import Flows
from extractors.frames import Frames
from extractors.meter import FlowMeter
from extractors.prefetch import one_ahead
from extractors.table import tabulate

ENGINES = ("native", "nfstream", "scapy")
BATCH_FLOWS = 1 << 14  # At most, in one batch.
_REPEATED = "in another of the captures too"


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
        keep_duplicates: bool = False,
    ) -> None:
        if engine not in ENGINES:
            raise ExtractionError(f"there is no engine {engine!r}: choose from {', '.join(ENGINES)}")
        self._read: Callable[[Input], Iterator[Frames]] = import_module(f"extractors.engines.{engine}").read
        self._applications = Applications() if engine == "nfstream" else None
        self._meter = FlowMeter(profile, community_seed, max_flows, keep_duplicates)
        self.profile = self._meter.profile
        self.report = self._meter.report
        self.on_progress = on_progress
        self._bytes_read = 0
        self.inputs, others = find_inputs([paths] if isinstance(paths, str | PathLike) else paths)
        self.report.other_files = list(map(str, others))

    @property
    def total_bytes(self) -> int | None:
        """The inputs' size as stored. None if one is a pipe."""
        sizes = [source.size for source in self.inputs]
        return None if None in sizes else sum(filter(None, sizes))

    def __iter__(self) -> Iterator[pl.DataFrame]:
        abandoned = Event()
        harvests = self._harvests(abandoned)
        for flows in one_ahead(harvests, abandoned) if self._can_read_ahead else harvests:
            batch = tabulate(flows, self.profile, self._meter.community_seed)
            yield self._applications.label(batch) if self._applications else batch

    @property
    def _can_read_ahead(self) -> bool:
        """Not where a thread might wait for ever on another process."""
        return not self._applications and all(source.is_file for source in self.inputs)

    def _harvests(self, abandoned: Event) -> Iterator[Flows]:
        merge = Merge(list(map(self._frames_of, self.inputs)), [source.start_us for source in self.inputs])
        batches = iter(merge)
        if self._can_read_ahead and not all(source.is_plain for source in self.inputs):
            batches = one_ahead(batches)  # To decompress meanwhile.
        for frames, origins in batches:
            if abandoned.is_set():
                return
            self._meter.feed(frames, origins)
            if self.on_progress:
                self.on_progress(self._bytes_read)
            if self._meter.backlog >= BATCH_FLOWS:
                yield from filter(len, self._meter.harvest().in_parts(BATCH_FLOWS))
        self.report.add_unmetered(Counter({_REPEATED: merge.repeated}))
        self.report.overlapping_files = _overlapping(self.inputs)
        for source in self.inputs:
            self._report_on(source)
        self._meter.finish()
        if len(flows := self._meter.harvest()) or not self.report.flows:
            yield from flows.in_parts(BATCH_FLOWS)

    def _frames_of(self, source: Input) -> Iterator[Frames]:
        counted = 0
        for frames in in_order(self._read(source), source):
            frames = self._applications.sift(frames) if self._applications else frames
            source.count(frames)
            self._bytes_read += source.bytes_read - counted
            counted = source.bytes_read
            yield frames
        self._bytes_read += source.bytes_read - counted

    def _report_on(self, source: Input) -> None:
        source.frames += source.unread.total()
        self.report.add_unmetered(source.unread)
        self.report.stray_times += source.stray_times
        if source.problem:
            self.report.problems.append(
                f"{source.name} {source.problem}. The whole frames before that are kept."
            )
        self.report.problems += [f"{source.name} {remark}." for remark in source.remarks]


def _overlapping(inputs: list[Input]) -> int:
    spans = sorted((each.first_seen, each.last_seen) for each in inputs if each.first_seen and each.last_seen)
    reached = accumulate((last for _, last in spans), max)
    return sum(first < last for (first, _), last in zip(spans[1:], reached, strict=False))
