"""Frames in, feature tables out. It does no I/O and is handed its clock."""

import json
from collections import Counter

import numpy as np
import polars as pl

from extractors.checkpoint import pack, unpack
from extractors.errors import ExtractionError
from extractors.flows.flow import EVICTED
from extractors.flows.statistics import Statistics
from extractors.flows.surroundings import Surroundings
from extractors.flows.tracker import CAPACITY, Sources, Tracker
from extractors.flows.view import Column, Flows
from extractors.frames import LAST_TIME_US, Frames
from extractors.packets.decoder import Decoder
from extractors.packets.links import LINK_TYPES
from extractors.packets.packet import ACK, SKIP_REASONS, UNKNOWN_LINK
from extractors.profiles import find_profile
from extractors.profiles.rules import Rules
from extractors.report import Report
from extractors.table import tabulate
from extractors.words import Records

_NO_FRAMES = Frames.of([])


class FlowMeter:
    """The same frames give the same rows in the same order, however they are cut into batches."""

    def __init__(
        self,
        profile: str = "sensor",
        community_seed: int = 0,
        max_flows: int = CAPACITY,
        keep_duplicates: bool = False,
    ) -> None:
        self.profile = find_profile(profile)
        self.community_seed = community_seed
        self.report = Report()
        rules = self.profile.rules
        self._decoder = Decoder(rules, keep_duplicates)
        self._tracker = Tracker(rules, max_flows)
        self._details = Surroundings(max_flows) if rules is Rules.SENSOR else Statistics(rules, max_flows)
        self._finished = False

    @property
    def backlog(self) -> int:
        """How many flows have ended since the last `take`."""
        return self._details.backlog

    def feed(self, frames: Frames, source: Sources = 0, late: bool = False) -> None:
        """Add frames. Flows that begin in them get `source` as their `input`. `late` is the tracker's."""
        self.report.frames += len(frames.records)
        unknown = self._decoder.state.skipped[UNKNOWN_LINK]
        self._track(self._decoder.decode(frames), source, late=late)
        if self._decoder.state.skipped[UNKNOWN_LINK] > unknown:
            links = {*self.report.unsupported_links, *np.unique(frames.records["link_type"]).tolist()}
            self.report.unsupported_links = sorted(links - set(LINK_TYPES))

    def advance(self, now_us: int) -> None:
        """Let time pass on a quiet link: no frame from before `now_us` is still to come."""
        self._track(self._decoder.decode(_NO_FRAMES, now_us), until_us=now_us)

    def finish(self) -> None:
        """End every flow. One more `take` returns all that is left."""
        self._track(self._decoder.decode(_NO_FRAMES, 2 * LAST_TIME_US), last=True)
        self._finished = True

    def take(self) -> pl.DataFrame:
        """Return the flows that have ended and whose features are final."""
        return tabulate(self.harvest(), self.profile, self.community_seed)

    def harvest(self) -> Flows:
        """The same as `take`, but leave the table to the caller."""
        flows = self._details.take(None if self._finished else self._tracker.opened_until)
        if self.profile.rules is Rules.CIC:
            kept = flows["packets"].sum(axis=1) > 1
            self.report.lone_packets += len(flows) - int(kept.sum())
            if not kept.all():
                flows = Flows(np.compress(kept, flows.records), np.compress(kept, flows.details))
        self._update_report(flows)
        return flows

    def checkpoint(self) -> bytes:
        """All that `restore` needs to go on from here, flows not yet taken included."""
        report = np.frombuffer(json.dumps(vars(self.report)).encode(), np.uint8)
        return pack([report, *self._tables(), *self._details.held])

    def restore(self, checkpoint: bytes) -> None:
        """Go on from a checkpoint of a meter with the same profile and `max_flows`."""
        tables = self._tables()
        report, *saved = unpack(checkpoint, [np.empty(0, np.uint8), *tables, *self._details.held])
        if any(table.shape != other.shape for table, other in zip(tables, saved, strict=False)):
            raise ExtractionError("the checkpoint is of a flow table of another size")
        for table in tables:
            table.view(np.uint8)[:] = saved.pop(0).view(np.uint8)
        self._details.held = saved
        vars(self.report).update(json.loads(report.tobytes()))
        self.report.skipped = Counter(self.report.skipped)

    def _tables(self) -> list[Column]:
        *decoder, datagrams = self._decoder.state
        return [*decoder, *datagrams, *self._tracker.state, *self._details.state]

    def _track(
        self,
        packets: Records,
        source: Sources = 0,
        until_us: int = -1,
        last: bool = False,
        late: bool = False,
    ) -> None:
        self._details.follow(packets, self._tracker.track(packets, source, until_us, last, late))

    def _update_report(self, flows: Flows) -> None:
        report = self.report
        two_way = flows["packets"].all(axis=1)
        talks = ((flows["flags"] & ACK > 0) & (flows["packets"] >= 3)).any(axis=1)
        report.flows += len(flows)
        report.two_way_flows += int(two_way.sum())
        report.conversations += int(talks.sum())
        report.one_sided_conversations += int((talks & ~two_way).sum())
        report.evicted_flows += int((flows["end"] == EVICTED).sum())
        report.late_packets = self._tracker.total("late_packets")
        report.clock_jumps = self._tracker.total("clock_jumps")
        if isinstance(self._details, Surroundings):
            report.context_dropped = self._details.context.dropped
        for reason, words in SKIP_REASONS.items():
            if count := int(self._decoder.state.skipped[reason]):
                report.skipped[words] = count
