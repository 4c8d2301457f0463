"""Records that wait to be taken all at once."""

import numpy as np

from extractors.words import Records


class Pile:
    """It keeps them as raw bytes: NumPy would copy and join records field by field."""

    def __init__(self, dtype: np.dtype[np.void]) -> None:
        self._dtype = dtype
        self._content = bytearray()

    def __len__(self) -> int:
        return len(self._content) // self._dtype.itemsize

    def add(self, records: Records) -> None:
        self._content += records.view(np.uint8).data

    def peek(self) -> Records:
        return np.frombuffer(bytes(self._content), self._dtype)

    def replace(self, records: Records) -> None:
        self._content = bytearray(records.view(np.uint8).data)

    def take(self) -> Records:
        content, self._content = self._content, bytearray()
        return np.frombuffer(content, self._dtype)
