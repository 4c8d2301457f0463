"""What nDPI made of NFStream's flows, joined to ours by their ends and their time."""

import json

import numpy as np
import polars as pl

from extractors.frames import Frames

_MOST_KEPT = 1 << 18
_FIELDS = {
    "time_us": pl.Int64,
    "src_ip": pl.String,
    "src_port": pl.Int64,
    "dst_ip": pl.String,
    "dst_port": pl.Int64,
    "protocol": pl.Int64,
    "application": pl.String,
    "server_name": pl.String,
}


class Applications:
    """Keeps the latest labels of the relay's stream."""

    def __init__(self) -> None:
        self._new: list[list[object]] = []
        self._labels = self._table()

    def sift(self, frames: Frames) -> Frames:
        """Take the labels out of a batch, and return its packets."""
        is_label = frames.records["wire_length"] == 0
        for time_us, start, size, *_ in np.compress(is_label, frames.records).tolist():
            self._new.append([time_us, *json.loads(frames.data[start : start + size].tobytes())])
        return Frames(frames.data, np.compress(~is_label, frames.records))

    def label(self, flows: pl.DataFrame) -> pl.DataFrame:
        """Add `application` and `server_name`, null where nDPI has only a guess."""
        self._labels = pl.concat([self._labels, self._table()]).tail(_MOST_KEPT)
        found = (
            flows.select(ends=_ends(), time_us=pl.col("last_seen").dt.epoch("us"))
            .with_row_index()
            .sort("time_us")
            .join_asof(
                self._labels.sort("time_us", maintain_order=True),
                on="time_us",
                by="ends",
                check_sortedness=False,
            )
        )
        return flows.hstack(found.sort("index").select("application", "server_name"))

    def _table(self) -> pl.DataFrame:
        labels, self._new = pl.DataFrame(self._new, schema=_FIELDS, orient="row"), []
        return labels.select("time_us", "application", "server_name", ends=_ends())


def _ends() -> pl.Expr:
    has_ports = pl.col("protocol").is_in([6, 17])
    one, other = (
        pl.concat_str(f"{end}_ip", pl.col(f"{end}_port") * has_ports, separator=" ") for end in ("src", "dst")
    )
    return pl.concat_str(
        pl.min_horizontal(one, other), pl.max_horizontal(one, other), "protocol", separator=" "
    )
