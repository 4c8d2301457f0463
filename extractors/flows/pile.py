"""Records that wait to be taken, oldest first."""

import numpy as np

from extractors.words import Records

_SPARE = 1 << 15  # Room costs nothing until it is written to, but growing does.


class Pile:
    """It moves them as raw bytes: NumPy would copy records field by field."""

    def __init__(self, dtype: np.dtype[np.void]) -> None:
        self._room = np.empty(0, dtype)
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def extend(self, count: int) -> Records:
        """Return room for more records, which the caller must fill."""
        if self._count + count > len(self._room):
            held = self.take()
            self._room = np.empty(2 * len(held) + count + _SPARE, held.dtype)
            self.add(held)
        self._count += count
        return self._room[self._count - count : self._count]

    def add(self, records: Records) -> None:
        self.extend(len(records)).view(np.uint8)[:] = records.view(np.uint8)

    def peek(self) -> Records:
        return self._room[: self._count]

    def replace(self, records: Records) -> None:
        """Hold these records instead, without copying them."""
        self._room, self._count = records, len(records)

    def take(self, count: int | None = None) -> Records:
        """The oldest records, or all. They are never written to again."""
        taken = self.peek()[:count]
        self._room, self._count = self._room[len(taken) :], self._count - len(taken)
        return taken
