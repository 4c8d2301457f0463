"""A flow's features as one short, exact value.

The features lie side by side as in a packed little-endian struct. Most of those bytes are zero, so a
value is one bit for each byte, set where it is not zero, followed by the bytes that are not. The
layout, stored once, is a JSON list of [name, NumPy type, categories or null].
"""

import json
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl


def pack(features: pl.DataFrame) -> tuple[str, list[bytes]]:
    """The layout of a table of numbers, booleans and enums, and a value for each row."""
    records = features.select(pl.all().to_physical()).to_numpy(structured=True)
    fields = [
        (name, records.dtype[name].str, dtype.categories.to_list() if isinstance(dtype, pl.Enum) else None)
        for name, dtype in features.schema.items()
    ]
    raw = records.view(np.uint8).reshape(len(records), records.dtype.itemsize)
    rows = np.hstack([np.packbits(raw, axis=1), raw])
    kept = rows != 0
    kept[:, : rows.shape[1] - raw.shape[1]] = True
    data = rows[kept].tobytes()
    ends = np.count_nonzero(kept, axis=1).cumsum().tolist()
    return json.dumps(fields), [data[start:end] for start, end in pairwise([0, *ends])]


def unpack(layout: str, values: Sequence[bytes]) -> pl.DataFrame:
    """The table that these values were packed from."""
    fields = json.loads(layout)
    record = np.dtype([(name, kind) for name, kind, _ in fields])
    mask_size = -(-record.itemsize // 8)
    masks = np.frombuffer(b"".join(value[:mask_size] for value in values), np.uint8)
    raw = np.unpackbits(masks.reshape(len(values), mask_size), axis=1, count=record.itemsize)
    raw[raw != 0] = np.frombuffer(b"".join(value[mask_size:] for value in values), np.uint8)
    records = raw.view(record).ravel()
    return pl.DataFrame(
        pl.Series(name, records[name].copy())
        if categories is None
        else pl.Series(name, categories, pl.Enum(categories)).gather(records[name].copy())
        for name, _, categories in fields
    )
