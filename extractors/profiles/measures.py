"""What the dataset profiles' declarations share: who controls what, and summaries of a series."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from extractors.flows.flow import SECOND
from extractors.flows.tally import (
    ACTIVE,
    BOTH,
    BWD,
    COUNT,
    FWD,
    GAP,
    HEADER,
    IDLE,
    LEAST,
    MOST,
    PAYLOAD,
    SQUARES,
    TOTAL,
)
from extractors.flows.view import Column, Flows
from extractors.profiles.feature import NON_NEGATIVE, Feature, Tag

Control = tuple[Tag, str]
Formula = Callable[[Flows], Column]

CHOSEN = (Tag.DC, "A header field that the attacker sets")
SENT = (Tag.DC, "The attacker decides what it sends")
SCHEDULED = (Tag.DC, "The attacker decides when it sends")
MIXED = (Tag.IC, "Mixes the attacker's packets with the responder's")
PACED = (Tag.IC, "Follows from the pace of both ends over the whole flow")
REMOTE = (Tag.UC, "The responder decides")
PORT = (0.0, 65535.0)
FLAGS = ("FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE", "CWR")  # From the lowest bit up.
WAYS = ("forward", "backward")


def measure(
    name: str,
    unit: str,
    formula: str,
    control: Control,
    compute: Formula,
    *,
    whole: bool = False,
    bounds: tuple[float, float] = NON_NEGATIVE,
) -> Feature:
    return Feature(name, unit, bounds, formula, *control, whole=whole, compute=compute)


def ratio(top: Column, bottom: Column) -> Column:
    """Divide, with 0 where the divisor is 0."""
    return np.divide(top, bottom, out=np.zeros(len(top)), where=bottom != 0)


def seconds(flows: Flows) -> Column:
    return flows.tally("duration_us") / SECOND


@dataclass(frozen=True)
class Series:
    """Values that a flow gathers, such as the sizes of its forward packets."""

    row: int
    words: str
    unit: str
    control: Control

    def count(self, flows: Flows) -> Column:
        return flows.tally("series")[:, self.row, COUNT]

    def total(self, flows: Flows) -> Column:
        return flows.tally("series")[:, self.row, TOTAL]

    def minimum(self, flows: Flows) -> Column:
        return flows.tally("series")[:, self.row, LEAST]

    def maximum(self, flows: Flows) -> Column:
        return flows.tally("series")[:, self.row, MOST]

    def mean(self, flows: Flows) -> Column:
        return ratio(self.total(flows), self.count(flows))

    def variance(self, flows: Flows) -> Column:
        return ratio(flows.tally("series")[:, self.row, SQUARES], np.maximum(self.count(flows) - 1, 0))

    def deviation(self, flows: Flows) -> Column:
        return np.sqrt(self.variance(flows))

    def summary(self, name: str, kind: str) -> Feature:
        """Declare one summary. `kind` is the dataset's own abbreviation, in any case."""
        words, compute = {
            "tot": ("sum", self.total),
            "min": ("minimum", self.minimum),
            "max": ("maximum", self.maximum),
            "avg": ("mean", self.mean),
            "mean": ("mean", self.mean),
            "std": ("sample deviation", self.deviation),
            "var": ("sample variance", self.variance),
        }[kind.lower()]
        unit = f"{self.unit}²" if compute == self.variance else self.unit
        whole = self.unit == "bytes" and words in ("sum", "minimum", "maximum")
        return measure(name, unit, f"{words} of {self.words}", self.control, compute, whole=whole)

    def summaries(self, prefix: str, kinds: str) -> list[Feature]:
        return [self.summary(prefix + kind, kind) for kind in kinds.split()]


PAYLOADS = (
    Series(PAYLOAD + FWD, "the forward payload sizes", "bytes", SENT),
    Series(PAYLOAD + BWD, "the backward payload sizes", "bytes", REMOTE),
    Series(PAYLOAD + BOTH, "all payload sizes", "bytes", MIXED),
)
GAPS = (
    Series(GAP + FWD, "the gaps between forward packets", "µs", SCHEDULED),
    Series(GAP + BWD, "the gaps between backward packets", "µs", REMOTE),
    Series(GAP + BOTH, "the gaps between all packets", "µs", PACED),
)
HEADERS = (
    Series(HEADER + FWD, "the forward transport header sizes", "bytes", SENT),
    Series(HEADER + BWD, "the backward transport header sizes", "bytes", REMOTE),
)
BURSTS = Series(ACTIVE, "the spells with no gap of over 5 s", "µs", PACED)
LULLS = Series(IDLE, "the gaps of over 5 s", "µs", PACED)


def packet_count(name: str, side: int) -> Feature:
    series = PAYLOADS[side]
    return measure(name, "packets", f"{WAYS[side]} packets", series.control, series.count, whole=True)


def packets(flows: Flows) -> Column:
    return PAYLOADS[FWD].count(flows) + PAYLOADS[BWD].count(flows)


def payload(flows: Flows) -> Column:
    return PAYLOADS[FWD].total(flows) + PAYLOADS[BWD].total(flows)


def packet_rate(name: str, side: int) -> Feature:
    formula = f"{WAYS[side]} packets / duration; 0 at zero duration"
    control = PACED if side == FWD else REMOTE
    return measure(name, "1/s", formula, control, lambda f: ratio(PAYLOADS[side].count(f), seconds(f)))


def port(name: str, side: int) -> Feature:
    formula = f"the {('initiator', 'responder')[side]}'s port"
    compute: Formula = lambda flows: (flows.fwd, flows.bwd)[side]("port")  # noqa: E731
    return measure(name, "", formula, CHOSEN, compute, whole=True, bounds=PORT)
