"""How features and profiles are declared."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from extractors.views import Flows

NON_NEGATIVE = (0.0, math.inf)


class Tag(StrEnum):
    """How far the attacker, who starts the flow, controls a feature."""

    DC = "DC"  # directly: sets it to a chosen value
    IC = "IC"  # indirectly: it emerges from sustained behaviour
    UC = "UC"  # not at all: the other host or the network decides


class Rules(IntEnum):
    """Whose rules say where flows begin and end."""

    SENSOR = 0
    ZEEK = 1
    CIC = 2


@dataclass(frozen=True)
class Feature:
    """One column: what it means, who controls it, and how it is computed."""

    name: str
    unit: str
    bounds: tuple[float, float]
    formula: str
    tag: Tag
    reason: str
    categories: tuple[str, ...] = ()
    # Gives the column, or indices into `categories`. Host context is not computed from the flow and has none.
    compute: Callable[[Flows], Any] | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class Profile:
    """A rule for where flows end, and the features of each flow."""

    name: str
    summary: str
    rules: Rules
    features: tuple[Feature, ...]

    @property
    def names(self) -> list[str]:
        """The features' names, in column order."""
        return [feature.name for feature in self.features]
