"""Finds the frames of some flows in a capture."""

from collections.abc import Iterator
from ipaddress import ip_address
from pathlib import Path

import polars as pl

from extractors.captures.inputs import Input
from extractors.engines.native import read
from extractors.frames import MOST_DISORDER_US
from extractors.packets.belonging import KEY, identify
from extractors.packets.fragments import PATIENCE_US
from extractors.packets.packet import ICMP, ICMP6

_FOUND = ("number", "time_us", "captured", "wire_length", "link_type", "flow", "reply")


class Selection:
    """The flows are rows with first_seen, last_seen, src_ip, src_port, dst_ip, dst_port and protocol."""

    def __init__(self, flows: pl.DataFrame) -> None:
        first, last = (pl.col(name).dt.epoch("us") for name in ("first_seen", "last_seen"))
        is_coarse = (first % 1000 == 0) & (last % 1000 == 0)  # NFStream's clock has whole milliseconds.
        forward = flows.with_row_index("flow").select(
            *("flow", "src_port", "dst_port", "protocol"),
            *_halves(flows, "src"),
            *_halves(flows, "dst"),
            first_us=first,
            last_us=last + 999 * is_coarse.cast(pl.Int64),
            one_way=False,
            reply=False,
        )
        names = [name[4:] for name in KEY if name.startswith("src_")]
        mirror = {f"{a}_{name}": f"{b}_{name}" for a, b in (("src", "dst"), ("dst", "src")) for name in names}
        messages = forward.filter(pl.col("protocol").is_in([ICMP, ICMP6])).with_columns(one_way=True)
        ways = pl.concat([forward.rename(mirror).with_columns(reply=True), forward, messages], how="diagonal")
        self._ways = ways.sort("first_us", maintain_order=True)
        self._since, self._until = forward.select(pl.min("first_us"), pl.max("last_us")).row(0)

    def find(self, path: Path) -> pl.DataFrame:
        """Each frame's `number`, its record, the row of its `flow`, and if it is a `reply`."""
        found, fragments = [], []
        for rows in self._in_period(path):
            found.append(self._match(rows.filter(pl.col("datagram").is_null())))
            fragments.append(rows.drop_nulls("datagram"))
        return pl.concat([*found, self._match(_as_their_datagrams(pl.concat(fragments)))]).sort("number")

    def _in_period(self, path: Path) -> Iterator[pl.DataFrame]:
        """Frames with the time that the tracker had reached when it saw each."""
        number = clock = 0
        period = pl.col("time_us").is_between(self._since - MOST_DISORDER_US, self._until + PATIENCE_US)
        for frames in read(Input(path)):
            rows = identify(frames, number).filter(period)
            reached = pl.col("time_us").cum_max().clip(clock, pl.col("time_us") + MOST_DISORDER_US)
            rows = rows.with_columns(clock=pl.max_horizontal("time_us", reached), booked_us="time_us")
            number += len(frames.records)
            clock = rows["clock"][-1] if len(rows) else clock
            yield rows

    def _match(self, rows: pl.DataFrame) -> pl.DataFrame:
        """A frame is tried on the last flow that had begun by its time, or by the clock if it came late."""
        ways = self._ways.join(rows, on=KEY, how="semi", maintain_order="left")
        rows = rows.join(ways, on=KEY, how="semi")
        fits = pl.col("booked_us") <= pl.col("last_us")
        tries = (
            rows.sort(time).join_asof(ways, left_on=time, right_on="first_us", by=KEY, check_sortedness=False)
            for time in ("booked_us", "clock")
        )
        return pl.concat(tries).filter(fits).unique("number", keep="first").select(_FOUND)


def _as_their_datagrams(fragments: pl.DataFrame) -> pl.DataFrame:
    """Give each piece the key of its datagram's head, and the times by which the datagram was booked."""
    pieces = fragments.sort("datagram", "time_us")
    is_new = (pl.col("datagram").diff() != 0) | (pl.col("time_us").diff() > PATIENCE_US)
    datagram = is_new.fill_null(True).cum_sum()
    pieces = pieces.with_columns(datagram=datagram.cast(pl.Int64))
    heads = pl.col(KEY).sort_by("head").last().over("datagram")
    # A whole datagram is booked at its last piece, and a stray one at its first.
    return pieces.with_columns(
        heads, clock=pl.max("clock").over("datagram"), booked_us=pl.min("time_us").over("datagram")
    )


def _halves(flows: pl.DataFrame, end: str) -> Iterator[pl.Expr]:
    """An end's address as the two signed words that a packet has."""
    addresses = flows[f"{end}_ip"].unique()
    numbers = [int(ip_address(address)).to_bytes(16) for address in addresses]
    for half, at in (("high", 0), ("low", 8)):
        words = pl.Series(
            [int.from_bytes(each[at : at + 8], signed=True) for each in numbers], dtype=pl.Int64
        )
        yield pl.col(f"{end}_ip").replace_strict(addresses, words).alias(f"{end}_{half}")
