"""Records that wait to be taken all at once."""

import numpy as np

from extractors.words import Records


class Pile:
    """It keeps them as raw bytes: NumPy would copy and join records field by field."""

    def __init__(self, dtype: np.dtype[np.void]) -> None:
        self._dtype = dtype
        self.content = bytearray()

    def __len__(self) -> int:
        return len(self.content) // self._dtype.itemsize

    def add(self, records: Records) -> None:
        self.content += records.view(np.uint8).data

    def take(self) -> Records:
        content, self.content = self.content, bytearray()
        return np.frombuffer(content, self._dtype)
