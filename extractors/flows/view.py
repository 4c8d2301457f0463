"""A batch of ended flows, as a feature's formula sees it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Column = NDArray[Any]


@dataclass
class Flows:
    """The tracker's records, and whatever the profile keeps beside them, a row for each flow."""

    records: NDArray[np.void]
    details: Column | None = None

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, field: str) -> Column:
        return self.records[field]

    def fwd(self, field: str) -> Column:
        """A field's value for the initiator."""
        return np.where(self._reversed, self[field][:, 1], self[field][:, 0])

    def bwd(self, field: str) -> Column:
        """A field's value for the responder."""
        return np.where(self._reversed, self[field][:, 0], self[field][:, 1])

    @cached_property
    def _reversed(self) -> Column:
        return self["initiator"].astype(bool)
