"""The `wire` threat model: all that an attacker can move is smoothed, or hidden from the classifier."""

import math
from typing import Any

from certifier.threat import Axis, ThreatModel
from extractors.profiles import PROFILES
from extractors.profiles.context import COUNTS
from extractors.profiles.feature import Feature

PROFILE = "sensor"
SIGMA = 0.92
FACTOR = 1.25  # by which all smoothed features may change at once in a certified verdict
RECIPE: dict[str, Any] = {"consistency": 3.0, "normal_bias": 0.3}

# Below its unit a feature hardly counts, so that a byte or a millisecond more stays within a range.
_UNITS = {
    "fwd_packets": 4,
    "fwd_bytes": 64,
    "bwd_bytes": 64,
    "duration": 0.2,
    **dict.fromkeys(("repeats_10s", "repeats", "repeats_10m", "identical_repeats"), 1),
    "requests_answered_alike": 1 / 3,  # none against a few tells a poller from a guesser
    **dict.fromkeys(("ports_tried", "ports_failed", "hosts_tried", "hosts_failed", "failed_sources"), 1),
}
CONTEXT = [count.name for count in COUNTS if count.name in _UNITS]
_CELL = 0.04


def wire_threat(sigma: float = SIGMA) -> ThreatModel:
    """Counts, sizes, times and host context on a log scale with noise; three categories without."""
    declared = {feature.name: feature for feature in PROFILES[PROFILE].features}
    fixed = (
        Axis(name="protocol", categories=("6", "17", "1", "58")),
        *(Axis(name=name, categories=declared[name].categories) for name in ("service", "outcome")),
    )
    smoothed = tuple(_smoothed(declared[name], unit, sigma) for name, unit in _UNITS.items())
    target = math.log(FACTOR) * math.sqrt(len(smoothed))
    return ThreatModel(name="wire", axes=fixed + smoothed, target=target, cell=_CELL)


def _smoothed(feature: Feature, unit: float, sigma: float) -> Axis:
    return Axis(
        name=feature.name,
        unit=feature.unit,
        log=True,
        scale=unit,
        low=feature.bounds[0],
        whole=feature.whole,
        noise=sigma,
        moved=True,
    )
