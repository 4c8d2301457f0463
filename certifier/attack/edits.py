"""What an attacker can do to its own packets, and what the target would send in return."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from extractors.captures.outline import Outline
from extractors.packets.heads import WIDTH
from extractors.packets.packet import ACK, ICMP, ICMP6, TCP, UDP
from extractors.selection import Selection

_UNREACHABLE = {ICMP: 3, ICMP6: 1}
_LONGEST_PACKET = 65_000
_MOST_ADDED = 50  # packets a flow
_GAP_US = 1500  # between added packets; any closer and they could pass for a mirror port's copies

_OURS = pl.col("flow").is_not_null()
_SENT = _OURS & pl.col("sent")
_PLAIN = pl.col("transport_at") > 0
_NTH = pl.int_range(pl.len()).over("flow", "sent")


class Edit(NamedTuple):
    """The factors by which each thing grows at most. `disguise` changes source port, TTL and window.

    `pad` adds a random amount to each payload, and `level` rounds payloads up so that they look alike.
    """

    pad: float = 1.0
    level: float = 1.0
    delay: float = 1.0
    add: float = 1.0
    slow: float = 1.0
    disguise: bool = False


@dataclass(frozen=True)
class Traffic:
    """A capture whose packets know their attack `flow`, if any, and whether the attacker `sent` them."""

    packets: pl.DataFrame
    headers: NDArray[np.uint8]

    @classmethod
    def of(cls, path: Path, outline: Outline, attacks: pl.DataFrame) -> Self:
        """`flow` is a row of `attacks`. An ICMP error belongs to the flow that it quotes."""
        packets, headers = outline
        owners = Selection(attacks).find(path).select("number", "flow", sent=~pl.col("reply"))
        packets = packets.with_row_index("row").join(owners, on="number", how="left", maintain_order="left")
        packets = packets.with_columns(_quotes(packets, headers))
        quoted = packets.filter(_SENT).select("time_us", quoted_port="src_port", quoted_flow="flow")
        packets = packets.sort("time_us", maintain_order=True).join_asof(
            quoted.sort("time_us"), on="time_us", by="quoted_port", check_sortedness=False
        )
        is_quote = pl.col("quoted_flow").is_not_null()
        packets = packets.with_columns(flow=pl.coalesce("quoted_flow", "flow"), sent=_SENT & ~is_quote)
        established = attacks.select((pl.col("protocol") == TCP) & (pl.col("fwd_packets") > 2)).to_series()
        return cls(packets.with_columns(established=pl.lit(established).gather("flow"), extra=0), headers)

    def write(self, edit: Edit, random: np.random.Generator, path: Path) -> tuple[pl.DataFrame, int]:
        """Write the edited capture. Returns each flow's new times, and the mask XORed on source ports."""
        packets = self.packets.with_columns(dice=random.random(len(self.packets)), added=False)
        packets = _padded(_with_more(packets, edit.add), edit.pad, edit.level)
        packets = _slowed(_delayed(packets, edit.delay), edit.slow)
        headers = self.headers[packets["row"].to_numpy()]
        mask = int(random.integers(1, 1 << 12)) if edit.disguise else 0
        _rewrite(packets, headers, mask, random)
        wire_length = pl.col("wire_length") + pl.col("extra")
        lengths = {"wire_length": wire_length, "captured": pl.min_horizontal("captured", wire_length)}
        Outline(packets.with_columns(**lengths), headers).write(path)
        own = packets.filter(_OURS, pl.col("quoted_flow").is_null())
        is_masked = (_PLAIN & pl.col("protocol").is_in([TCP, UDP])).all()
        return own.group_by("flow").agg(
            first_us=pl.min("time_us"), last_us=pl.max("time_us"), masked=is_masked
        ), mask


def _quotes(packets: pl.DataFrame, headers: NDArray[np.uint8]) -> list[pl.Series]:
    """For an ICMP unreachable: where the quoted source port lies, and its value."""
    rows, at, protocol = np.arange(len(packets)), packets["transport_at"].to_numpy(), packets["protocol"]
    is_error = (at > 0) & (headers[rows, at] == protocol.replace_strict(_UNREACHABLE, default=-1).to_numpy())
    port_at = np.where(is_error, at + 8 + np.where(protocol == ICMP, 20, 40), 0)
    port = headers[rows, port_at].astype(np.int64) << 8 | headers[rows, port_at + 1]
    return [pl.Series("quote_at", port_at), pl.Series("quoted_port", np.where(is_error, port, -1))]


def _with_more(packets: pl.DataFrame, factor: float) -> pl.DataFrame:
    """Repeat a try and the RST that it drew. In a connection, send single bytes that each draw an ACK."""
    wanted = (pl.col("sent").sum() + 4) * (factor - 1) * (0.5 + pl.col("dice").first() / 2)
    packets = packets.with_columns(more=wanted.over("flow").clip(0, _MOST_ADDED).cast(pl.Int64))
    is_model = pl.when("established").then(_NTH == 1).otherwise(_NTH == 0)
    models = packets.filter(_OURS, _PLAIN, is_model, pl.col("sent") | (pl.col("protocol") == TCP))
    copies = models.filter(pl.col("more") > 0).with_columns(turn=pl.int_ranges(1, pl.col("more") + 1))
    copies = copies.explode("turn", empty_as_null=False).with_columns(
        time_us=pl.col("time_us") + pl.col("turn") * _GAP_US,
        extra=pl.when("established").then(pl.col("sent").cast(pl.Int64) - pl.col("payload")).otherwise(0),
        added=True,
    )
    return pl.concat([packets, copies.drop("turn")], how="vertical_relaxed").sort(
        "time_us", maintain_order=True
    )


def _padded(packets: pl.DataFrame, factor: float, level: float) -> pl.DataFrame:
    room = pl.col("payload") + 64 * (_NTH == 0).cast(pl.Int64) * (~pl.col("established")).cast(pl.Int64)
    padding = (room * (factor - 1) * (0.5 + pl.col("dice") / 2)).cast(pl.Int64)
    padding += -(pl.col("payload") + padding) % round(1 + 64 * (level - 1))
    padding = pl.min_horizontal(padding, (_LONGEST_PACKET - pl.col("wire_length")).clip(0))
    return packets.with_columns(
        extra=pl.when(_SENT, _PLAIN, ~pl.col("added")).then(padding).otherwise("extra")
    )


def _delayed(packets: pl.DataFrame, factor: float) -> pl.DataFrame:
    """The attacker waits longer before each packet but its first. Replies come as fast as they did."""
    gap = pl.col("time_us").diff().fill_null(0) + 200_000 / pl.len()
    waits = pl.when(pl.col("sent"), pl.int_range(pl.len()) > 0).then(gap * (factor - 1)).otherwise(0)
    return packets.with_columns(pl.col("time_us") + waits.cum_sum().over("flow").cast(pl.Int64))


def _slowed(packets: pl.DataFrame, factor: float) -> pl.DataFrame:
    since = pl.min("time_us").over("flow") - pl.col("time_us").filter(_OURS).min()
    later = pl.when(_OURS).then(since * (factor - 1)).otherwise(0).cast(pl.Int64)
    return packets.with_columns(pl.col("time_us") + later)


def _rewrite(
    packets: pl.DataFrame, headers: NDArray[np.uint8], mask: int, random: np.random.Generator
) -> None:
    """Make the headers say what the table does. Checksums are left stale, as no sensor reads them."""

    def where(*conditions: pl.Expr) -> NDArray[np.intp]:
        return np.flatnonzero(packets.select(pl.all_horizontal(conditions).fill_null(False)).to_series())

    def word(rows: NDArray[np.intp], at: NDArray[np.int64] | int) -> NDArray[np.int64]:
        return np.asarray(headers[rows, at].astype(np.int64) << 8 | headers[rows, at + 1])

    def put(rows: NDArray[np.intp], at: NDArray[np.int64] | int, value: NDArray[np.int64]) -> None:
        headers[rows, at], headers[rows, at + 1] = value >> 8 & 255, value & 255

    transport, extra, quote = (packets[name].to_numpy() for name in ("transport_at", "extra", "quote_at"))
    is_v4 = headers[:, 0] >> 4 == 4
    tcp, udp = pl.col("protocol") == TCP, pl.col("protocol") == UDP
    rows = where(pl.col("extra") != 0)
    length_at = np.where(is_v4[rows], 2, 4)
    put(rows, length_at, np.where(word(rows, length_at) > 0, word(rows, length_at) + extra[rows], 0))
    rows = where(pl.col("extra") != 0, udp)
    put(rows, transport[rows] + 4, word(rows, transport[rows] + 4) + extra[rows])
    rows = where(pl.col("added"), pl.col("established"))
    headers[rows, transport[rows] + 13] = ACK
    if not mask:
        return
    rows = where(_OURS, _PLAIN, tcp | udp)
    port_at = transport[rows] + np.where(packets["sent"].to_numpy()[rows], 0, 2)
    put(rows, port_at, word(rows, port_at) ^ mask)
    rows = where(pl.col("quoted_flow").is_not_null(), pl.col("quote_at") < WIDTH - 1)
    put(rows, quote[rows], word(rows, quote[rows]) ^ mask)
    rows = where(_SENT)
    headers[rows, np.where(is_v4[rows], 8, 7)] = random.integers(32, 256)
    rows = where(_SENT, _PLAIN, tcp)
    put(rows, transport[rows] + 14, np.full(len(rows), random.integers(1, 1 << 16)))
