"""Saves and restores state that lies in arrays. Most of it is zeros, which cost little."""

import io
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from extractors.errors import ExtractionError


def pack(arrays: list[NDArray[Any]]) -> bytes:
    packed = io.BytesIO()
    with zstandard.ZstdCompressor(level=1, write_checksum=True).stream_writer(
        packed, closefd=False
    ) as writer:
        for array in arrays:
            writer.write(f"{_layout(array)}{len(array):20}".encode())
            writer.write(array.reshape(-1).view(np.uint8).data)
    return packed.getvalue()


def unpack(packed: bytes, like: list[NDArray[Any]]) -> list[NDArray[Any]]:
    """Return arrays that differ from `like` in their content and their length only."""
    arrays = []
    try:
        with io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(packed)) as reader:
            for model in like:
                if reader.read(len(_layout(model))).decode() != _layout(model):
                    raise ValueError
                arrays.append(array := np.empty((int(reader.read(20)), *model.shape[1:]), model.dtype))
                if reader.readinto(array.reshape(-1).view(np.uint8).data) != array.nbytes:
                    raise ValueError
            if reader.read():
                raise ValueError
    except (ValueError, zstandard.ZstdError):
        raise ExtractionError("the checkpoint is damaged, or is of another version or profile") from None
    return arrays


def _layout(array: NDArray[Any]) -> str:
    return f"{array.dtype.descr}{array.shape[1:]}"
