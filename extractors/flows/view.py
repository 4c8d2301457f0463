"""A batch of ended flows, as a feature's formula sees it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Column = NDArray[Any]


@dataclass
class Flows:
    """The tracker's records, and whatever the profile keeps beside them, a row for each flow."""

    records: NDArray[np.void]
    details: Column = field(default_factory=lambda: np.empty(0))  # Tallies, or rows of host context.
    _by_column: dict[str, Column] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, name: str) -> Column:
        return self.records[name]

    def in_parts(self, most: int) -> Iterator["Flows"]:
        """At least one part, even of no flows."""
        for start in range(0, len(self) or 1, most):
            yield Flows(self.records[start : start + most], self.details[start : start + most])

    def fwd(self, name: str) -> Column:
        """A field's value for the initiator."""
        return np.where(self._reversed, self[name][:, 1], self[name][:, 0])

    def bwd(self, name: str) -> Column:
        """A field's value for the responder."""
        return np.where(self._reversed, self[name][:, 0], self[name][:, 1])

    def tally(self, name: str) -> Column:
        if name not in self._by_column:  # A tally is long: its fields are slow to read in place.
            self._by_column[name] = np.asfortranarray(np.ascontiguousarray(self.details[name]))
        return self._by_column[name]

    @cached_property
    def _reversed(self) -> Column:
        return self["initiator"].astype(bool)
