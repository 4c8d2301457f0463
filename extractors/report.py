"""What was read and what was skipped, as counts and in plain sentences."""

from collections import Counter
from dataclasses import dataclass, field

from extractors.packets.packet import SKIP_REASONS, UNKNOWN_LINK


@dataclass
class Report:
    frames: int = 0
    flows: int = 0
    skipped: Counter[str] = field(default_factory=Counter)  # Frames, by reason.
    unsupported_links: list[int] = field(default_factory=list)
    overlapping_files: int = 0  # That began before an earlier one had ended.
    stray_times: int = 0
    late_packets: int = 0
    clock_jumps: int = 0
    evicted_flows: int = 0
    context_dropped: int = 0
    lone_packets: int = 0  # One-packet flows, which only cic2018 drops.
    two_way_flows: int = 0
    conversations: int = 0  # TCP flows in which one end acknowledged several times.
    one_sided_conversations: int = 0
    problems: list[str] = field(default_factory=list)
    other_files: list[str] = field(default_factory=list)  # In the folders, and no readable captures.

    @property
    def sees_one_direction(self) -> bool:
        if self.flows and not self.two_way_flows and self.frames - self.skipped.total() > 1:
            return True
        return self.one_sided_conversations > self.conversations / 2

    def add_unmetered(self, frames: Counter[str]) -> None:
        """Count frames that were skipped before they reached the meter, by reason."""
        self.frames += frames.total()
        self.skipped += frames

    def notes(self) -> list[str]:
        """A summary, then one sentence for each thing that a user should know."""
        notes = [
            f"Read {_counted(self.frames, 'frame')} into {_counted(self.flows, 'flow')}.",
            *self.problems,
        ]
        for reason, count in self.skipped.most_common():
            if reason == SKIP_REASONS[UNKNOWN_LINK]:
                reason += f" {', '.join(map(str, self.unsupported_links))}"
            notes.append(f"Skipped {_counted(count, 'frame')}: {reason}.")
        if others := self.other_files:
            names = ", ".join(others[:3]) + (" and more" if len(others) > 3 else "")
            notes.append(f"Passed over {_counted(len(others), 'file')} with no readable capture: {names}.")
        for count, noun, sentence in (
            (self.lone_packets, "one-packet flow", "Dropped {}, as CICFlowMeter does."),
            (self.overlapping_files, "capture", "{} overlapped an earlier one, and all were merged by time."),
            (self.stray_times, "frame", "Gave {} with a stray time that of the frame before."),
            (self.late_packets, "packet", "{} came out of time order."),
            (self.clock_jumps, "time", "The clock jumped back {}."),
            (self.evicted_flows, "flow", "The flow table was full: {} ended early."),
            (self.context_dropped, "flow", "The host context was full: {} left it early."),
        ):
            if count:
                notes.append(sentence.format(_counted(count, noun)))
        if self.sees_one_direction:
            notes.append("The capture seems to see one direction only, so its flows look unanswered.")
        return notes


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
