"""The host context features: which flows each one counts, over which window, and how."""

from enum import Enum, IntEnum
from typing import NamedTuple

from extractors.profiles.feature import NON_NEGATIVE, Feature, Tag

LOOK_AHEAD_S = 5


class Group(IntEnum):
    """The flows that are counted together with a given one."""

    LINK = 0
    PAIR = 1
    SWEEP = 2
    SERVICE = 3
    SOURCE = 4
    TARGET = 5
    REQUEST = 6


class Window(Enum):
    """Seconds before a flow's start, shortest first. Every window closes `LOOK_AHEAD_S` after it."""

    BURST = 5
    MINUTE = 60
    LONG = 600


class Measure(IntEnum):
    """What is counted. A group's members are its distinct request sizes, ports, hosts or sources."""

    FLOWS = 0
    FAILED = 1
    MEMBERS = 2
    FAILED_MEMBERS = 3
    FWD_SPREAD = 4  # the spreads are kept for links, over the longest window
    BWD_SPREAD = 5


# What the flows of a group have in common, and what its members are.
_WORDS = {
    Group.LINK: ("from this source to this host and port", "request sizes"),
    Group.PAIR: ("from this source to this host", "ports"),
    Group.SWEEP: ("from this source to this port", "hosts"),
    Group.SERVICE: ("to this host and port", "sources"),
    Group.SOURCE: ("from this source", "hosts"),
    Group.TARGET: ("to this host", "sources"),
    Group.REQUEST: ("of this request size from this source to this host and port", ""),
}
_FORMULAS = {
    Measure.FLOWS: "flows",
    Measure.FAILED: "silent or refused flows",
    Measure.MEMBERS: "distinct {members} of the flows",
    Measure.FAILED_MEMBERS: "distinct {members} of the silent or refused flows",
    Measure.FWD_SPREAD: "100 × the deviation of log(1 + opening_fwd_bytes / 64) over the flows",
    Measure.BWD_SPREAD: "100 × the deviation of log(1 + opening_bwd_bytes / 64) over the flows",
}


class Count(NamedTuple):
    """How one feature is counted."""

    name: str
    group: Group
    window: Window
    measure: Measure

    def declare(self) -> Feature:
        """The same in words, for the profile."""
        shared, members = _WORDS[self.group]
        unit = ("flows", "flows", members, members, "%", "%")[self.measure]
        span = f"from {self.window.value} s before this one began to {LOOK_AHEAD_S} s after"
        formula = f"{_FORMULAS[self.measure].format(members=members)} {shared}, {span}"
        reason = "Follows from the pace and spread of a whole campaign"
        return Feature(self.name, unit, NON_NEGATIVE, formula, Tag.IC, reason)


COUNTS = (
    Count("repeats_10s", Group.LINK, Window.BURST, Measure.FLOWS),
    Count("repeats", Group.LINK, Window.MINUTE, Measure.FLOWS),
    Count("repeats_10m", Group.LINK, Window.LONG, Measure.FLOWS),
    Count("failed_repeats", Group.LINK, Window.MINUTE, Measure.FAILED),
    Count("request_spread", Group.LINK, Window.LONG, Measure.FWD_SPREAD),
    Count("reply_spread", Group.LINK, Window.LONG, Measure.BWD_SPREAD),
    Count("ports_tried", Group.PAIR, Window.MINUTE, Measure.MEMBERS),
    Count("ports_failed", Group.PAIR, Window.LONG, Measure.FAILED_MEMBERS),
    Count("hosts_tried", Group.SWEEP, Window.MINUTE, Measure.MEMBERS),
    Count("hosts_failed", Group.SWEEP, Window.MINUTE, Measure.FAILED_MEMBERS),
    Count("service_sources", Group.SERVICE, Window.MINUTE, Measure.MEMBERS),
    Count("target_failed_sources", Group.TARGET, Window.BURST, Measure.FAILED_MEMBERS),
)
CONTEXT_FEATURES = tuple(count.declare() for count in COUNTS)
