"""How features and profiles are declared."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any

from extractors.profiles.rules import Rules

if TYPE_CHECKING:
    from extractors.flows.view import Flows

NON_NEGATIVE = (0.0, math.inf)


class Tag(StrEnum):
    """How far the attacker, who starts the flow, controls a feature."""

    DC = "DC"  # directly: sets it to a chosen value
    IC = "IC"  # indirectly: it emerges from sustained behaviour
    UC = "UC"  # not at all: the other host or the network decides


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
    whole: bool = False  # Its values are whole numbers.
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
