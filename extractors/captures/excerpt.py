"""Copies chosen frames out of captures into one file, in the order of their times."""

import os
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import polars as pl

from extractors.captures import pcap
from extractors.captures.inputs import Input
from extractors.captures.records import INTERFACE_BLOCK, LARGEST_FRAME, SECTION_BLOCK
from extractors.engines.native import read
from extractors.errors import ExtractionError

_SNAP_LENGTH = 262_144


class _Pcap:
    def __init__(self, link_type: int) -> None:
        self.header = pcap.file_header(link_type, _SNAP_LENGTH)
        self.size = 16 + pl.col("captured")

    def record(self, time_us: int, wire_length: int, _link_type: int, content: bytes) -> bytes:
        return pcap.record(time_us, wire_length, content)


class _Pcapng:
    def __init__(self, link_types: list[int]) -> None:
        self._link_types = link_types
        self.header = _block(SECTION_BLOCK, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1)) + b"".join(
            _block(INTERFACE_BLOCK, struct.pack("<HHI", each, 0, LARGEST_FRAME)) for each in link_types
        )
        self.size = 32 + (pl.col("captured") + 3) // 4 * 4

    def record(self, time_us: int, wire_length: int, link_type: int, content: bytes) -> bytes:
        fields = (self._link_types.index(link_type), *divmod(time_us, 1 << 32), len(content), wire_length)
        return _block(6, struct.pack("<5I", *fields) + content)


def write_excerpt(paths: Sequence[Path], chosen: pl.DataFrame, out: BinaryIO) -> None:
    """Write as pcap, or as pcapng if pcap cannot hold the frames, into a file that can seek.

    A row of `chosen` has the `capture` as a place in `paths`, the frame's `number` there, and its record.
    """
    link_types = chosen["link_type"].unique().sort().to_list()
    is_plain = chosen.select((pl.max("time_us") < 10**6 << 32) & (pl.max("captured") <= _SNAP_LENGTH)).item()
    form = _Pcap(link_types[0]) if is_plain and len(link_types) == 1 else _Pcapng(link_types)
    placed = chosen.sort("time_us", "capture", "number")
    placed = placed.with_columns(at=len(form.header) + form.size.cum_sum() - form.size)
    out.write(form.header)
    for (capture,), own in placed.sort("capture", "number").group_by("capture", maintain_order=True):
        _copy(paths[capture], own, form, out)
    out.seek(0, os.SEEK_END)


def _copy(path: Path, chosen: pl.DataFrame, form: _Pcap | _Pcapng, out: BinaryIO) -> None:
    number = 0
    for frames in read(Input(path)):
        here = chosen.head(chosen["number"].search_sorted(number + len(frames.records)))
        records = frames.records[here["number"].to_numpy() - number]
        if any((records[name] != here[name].to_numpy()).any() for name in ("time_us", "captured")):
            break
        for at, (time_us, start, captured, *rest) in zip(here["at"], records.tolist(), strict=True):
            out.seek(at)
            out.write(form.record(time_us, rest[0], rest[1], frames.data[start : start + captured].tobytes()))
        number, chosen = number + len(frames.records), chosen.slice(len(here))
        if chosen.is_empty():
            return
    raise ExtractionError(f"{path} changed while it was being read")


def _block(kind: int, body: bytes) -> bytes:
    body += bytes(-len(body) % 4)
    size = struct.pack("<I", len(body) + 12)
    return struct.pack("<I", kind) + size + body + size
