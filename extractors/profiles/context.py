"""The host context features: which flows each one counts, over which window, and how."""

from enum import Enum, IntEnum
from typing import NamedTuple

from extractors.profiles.feature import NON_NEGATIVE, Feature, Tag

LOOK_AHEAD_S = 5


class Group(IntEnum):
    """The flows that are counted together with a given one."""

    EXCHANGE = 0
    REPLY = 1
    LINK = 2
    PAIR = 3
    SWEEP = 4
    SERVICE = 5
    TARGET = 6


class Window(Enum):
    """Seconds before a flow's start, shortest first. Every window closes `LOOK_AHEAD_S` after it."""

    BURST = 5
    MINUTE = 60
    LONG = 600


class Measure(IntEnum):
    """What is counted. A group's members are its distinct ports, hosts or sources.

    A link's are the request sizes that drew a reply of the same size as another request did.
    """

    # Each kind of flow is a part of the one before.
    FLOWS = 0
    FRUITLESS = 1
    FAILED = 2
    MEMBERS = 3
    FRUITLESS_MEMBERS = 4
    FAILED_MEMBERS = 5


# What the flows of a group have in common, and what its members are.
_LINK = "from this source to this host and port"
_WORDS = {
    Group.EXCHANGE: (f"{_LINK} with the same opening bytes both ways", ""),
    Group.REPLY: (f"{_LINK} with the same opening_bwd_bytes", ""),
    Group.LINK: (_LINK, "request sizes"),
    Group.PAIR: ("from this source to this host", "ports"),
    Group.SWEEP: ("from this source to this port", "hosts"),
    Group.SERVICE: ("to this host and port", "sources"),
    Group.TARGET: ("to this host", "sources"),
}
_KINDS = ("flows", "silent, refused or payload-free flows", "silent or refused flows")


class Count(NamedTuple):
    """How one feature is counted."""

    name: str
    group: Group
    window: Window
    measure: Measure

    def declare(self) -> Feature:
        """The same in words, for the profile."""
        shared, members = _WORDS[self.group]
        counts_members, kind = divmod(self.measure, len(_KINDS))
        unit = members if counts_members else "flows"
        span = f"from {self.window.value} s before this one began to {LOOK_AHEAD_S} s after"
        formula = f"distinct {members} of the " * counts_members + f"{_KINDS[kind]} {shared}, {span}"
        if (self.group, self.measure) == (Group.LINK, Measure.MEMBERS):
            formula = f"for each opening_bwd_bytes, all but one of the {formula}"
        reason = "Follows from the pace and spread of a whole campaign"
        return Feature(self.name, unit, NON_NEGATIVE, formula, Tag.IC, reason, whole=True)


COUNTS = (
    Count("repeats_10s", Group.LINK, Window.BURST, Measure.FLOWS),
    Count("repeats", Group.LINK, Window.MINUTE, Measure.FLOWS),
    Count("repeats_10m", Group.LINK, Window.LONG, Measure.FLOWS),
    # A poller asks the same thing each time. A guesser asks many things, and is told the same.
    Count("identical_repeats", Group.EXCHANGE, Window.MINUTE, Measure.FLOWS),
    Count("requests_answered_alike", Group.LINK, Window.LONG, Measure.MEMBERS),
    Count("ports_tried", Group.PAIR, Window.MINUTE, Measure.MEMBERS),
    Count("ports_failed", Group.PAIR, Window.LONG, Measure.FAILED_MEMBERS),
    Count("hosts_tried", Group.SWEEP, Window.BURST, Measure.MEMBERS),
    Count("hosts_failed", Group.SWEEP, Window.MINUTE, Measure.FAILED_MEMBERS),
    Count("service_sources", Group.SERVICE, Window.MINUTE, Measure.MEMBERS),
    # An open port accepts the SYNs of a spoofed flood, which then come to nothing.
    Count("failed_sources", Group.TARGET, Window.BURST, Measure.FRUITLESS_MEMBERS),
)
CONTEXT_FEATURES = tuple(count.declare() for count in COUNTS)
