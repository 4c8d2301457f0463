"""A capture as rows of IP headers, which can be edited in bulk and written back as a pcap file."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from extractors.captures import pcap
from extractors.captures.inputs import Input
from extractors.engines.native import read
from extractors.errors import ExtractionError
from extractors.frames import RAW_IP
from extractors.packets.heads import PLACES, WIDTH, copy_headers
from extractors.packets.packet import PACKET


class Outline(NamedTuple):
    """`packets` has number, time_us, captured, wire_length, transport_at, protocol, src_port and payload.

    `transport_at` is 0 for a fragment or a tunnel. `headers` has a row of bytes for each packet.
    """

    packets: pl.DataFrame
    headers: NDArray[np.uint8]

    def write(self, path: Path) -> None:
        """Write the packets in the order of their times, as raw IP with their true lengths."""
        order = np.argsort(self.packets["time_us"].to_numpy(), kind="stable")
        times, captured, lengths = (
            self.packets.select("time_us", "captured", "wire_length").to_numpy()[order].T
        )
        records = np.column_stack([*np.divmod(times, 10**6), captured, lengths]).astype("<u4").view(np.uint8)
        is_kept = np.arange(records.shape[1] + WIDTH) < records.shape[1] + captured[:, None]
        path.write_bytes(
            pcap.file_header(RAW_IP, WIDTH) + np.hstack([records, self.headers[order]])[is_kept].tobytes()
        )


def read_outline(path: Path, most_frames: int) -> Outline:
    """Every IP packet of a capture, with its frame's `number`."""
    tables, headers, count = [], [], 0
    for frames in read(Input(path)):
        size = len(frames.records)
        if count + size > most_frames:
            raise ExtractionError(f"{path} has more than {most_frames:,} packets: cut out a part of it")
        packets, places = np.zeros(size, PACKET), np.zeros((size, len(PLACES)), np.int64)
        rows = np.zeros((size, WIDTH), np.uint8)
        copy_headers(frames.data, frames.records, packets, places, rows)
        table = pl.DataFrame(places, schema=PLACES, orient="row").with_columns(
            number=np.arange(count, count + size),
            time_us=frames.records["time_us"].copy(),
            **{name: packets[name].astype(np.int64) for name in ("protocol", "src_port", "payload")},
        )
        tables.append(table.filter(pl.col("captured") > 0))
        headers.append(rows[places[:, 0] > 0])
        count += size
    return Outline(pl.concat(tables), np.concatenate(headers))
