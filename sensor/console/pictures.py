"""The geometry of the console's pictures, in percent of their width, and how they write numbers."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

_MARGIN = 11  # Room for the label of an end.
_LEAST_SCALE = 10  # For a count so small that its range holds no other.


class Bar(NamedTuple):
    """Places on a linear scale that includes zero."""

    start: float
    low: float
    value: float
    high: float
    end: float


def bar(survived: Mapping[str, Any]) -> Bar:
    """A feature's observed value within the range that the verdict survives."""
    low, value, high = (survived[name] for name in ("low", "value", "high"))
    least = min(low, 0)
    extent = (max(high, 0) - least) * 1.12 if low < high else max(2 * abs(value), _LEAST_SCALE)
    places = (_MARGIN + (100 - 2 * _MARGIN) * (each - least) / extent for each in (low, value, high))
    low, value, high = (round(place, 2) for place in places)
    return Bar(_MARGIN, low, value, high, 100 - _MARGIN)


def share(part: float, whole: float) -> str:
    return f"{100 * min(part / whole, 1) if whole else 0:.1f}%"


def at_least(value: float, digits: int) -> str:
    """Rounded down, so that what is shown is proved."""
    return f"{math.floor(value * 10**digits) / 10**digits:.{digits}f}"


def number(value: object) -> str:
    """In full: rounding the end of a range again could widen it."""
    if isinstance(value, int | float):
        return f"{round(value, 6):,.6f}".rstrip("0").removesuffix(".")
    return "" if value is None else str(value)
