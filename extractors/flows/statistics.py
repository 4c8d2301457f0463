"""Keeps a tally for each flow of a dataset profile, by following what the tracker booked."""

import numpy as np
from numpy.typing import NDArray

from extractors.compiled import Record, inner, kernel
from extractors.flows.flow import FLOW, SECOND
from extractors.flows.pile import Pile
from extractors.flows.tally import (
    ACTIVE,
    BOTH,
    BWD,
    COUNT,
    FWD,
    GAP,
    HEADER,
    IDLE,
    LEAST,
    LEAST_BULK,
    MOST,
    PAYLOAD,
    RUN_BYTES,
    RUN_PACKETS,
    RUN_US,
    RUNS,
    SQUARES,
    TALLY,
    TOTAL,
)
from extractors.flows.tracker import Tracked
from extractors.flows.view import Column, Flows
from extractors.packets.packet import FIN, RST
from extractors.profiles.rules import Rules
from extractors.words import Records

_IDLE_GAP = 5 * SECOND


class Statistics:
    """A tally for each of the tracker's slots."""

    def __init__(self, rules: Rules, capacity: int) -> None:
        self._as_zeek = rules is Rules.ZEEK
        self.state = (np.zeros(capacity + 1, TALLY),)
        self._ended = Pile(FLOW)
        self._tallies = Pile(TALLY)

    @property
    def backlog(self) -> int:
        return len(self._ended)

    @property
    def held(self) -> list[Column]:
        return [self._ended.peek(), self._tallies.peek()]

    @held.setter
    def held(self, arrays: list[Column]) -> None:
        self._ended.replace(arrays[0])
        self._tallies.replace(arrays[1])

    def follow(self, packets: Records, tracked: Tracked) -> None:
        ended = self._tallies.extend(len(tracked.ended))
        _follow(self.state[0], packets, tracked.bookings, tracked.departures, self._as_zeek, ended)
        self._ended.add(tracked.ended)

    def take(self, _until: int | None) -> Flows:
        return Flows(self._ended.take(), self._tallies.take())


@kernel
def _follow(
    tallies: Records,
    packets: Records,
    bookings: NDArray[np.int32],
    departures: NDArray[np.int32],
    as_zeek: bool,
    ended: Records,
) -> None:
    left = 0
    for index in range(len(packets) + 1):
        while left < len(departures) and departures[left, 1] == index:
            ended[left] = tallies[departures[left, 0]]
            if as_zeek:
                _finish_as_zeek(ended[left])
            left += 1
        if index == len(packets):
            break
        packet: Record = packets[index]
        slot, side = bookings[index, 0], FWD if bookings[index, 1] else BWD
        if bookings[index, 2]:
            tallies[slot] = tallies[0]
            _begin(tallies[slot], packet)
        if as_zeek:
            to_itself = packet.src_low == packet.dst_low and packet.src_high == packet.dst_high
            _count_as_zeek(tallies[slot], packet, side, FWD if to_itself else side)
        else:
            _count_as_cic(tallies[slot], packet, side)


@inner
def _add(tally: Record, row: int, value: float) -> None:
    """Welford's update, which stays exact where sums of squares would not."""
    series = tally.series
    count = series[row, COUNT]
    if count:
        distance = value - series[row, TOTAL] / count
        series[row, SQUARES] += distance * distance * count / (count + 1)
    series[row, LEAST] = min(series[row, LEAST], value) if count else value
    series[row, MOST] = max(series[row, MOST], value) if count else value
    series[row, TOTAL] += value
    series[row, COUNT] += 1


@inner
def _begin(tally: Record, packet: Record) -> None:
    tally.first_us = tally.last_us[BOTH] = packet.time_us
    tally.first_flags = packet.flags


@inner
def _count(tally: Record, packet: Record, side: int, time_us: int) -> None:
    if tally.series[PAYLOAD + side, COUNT] == 0:
        tally.first_window[side] = packet.window
    tally.last_window[side] = packet.window
    tally.data_packets[side] += packet.payload > 0
    _add(tally, HEADER + side, float(packet.header))
    for which in (np.int64(side), np.int64(BOTH)):
        if tally.series[PAYLOAD + which, COUNT]:
            _add(tally, GAP + which, float(time_us - tally.last_us[which]))  # type: ignore[arg-type]
        _add(tally, PAYLOAD + which, float(packet.payload))  # type: ignore[arg-type]
        tally.last_us[which] = time_us


@inner
def _count_as_cic(tally: Record, packet: Record, side: int) -> None:
    gap = packet.time_us - tally.last_us[BOTH]
    if tally.series[PAYLOAD + BOTH, COUNT] == 0:
        _add(tally, PAYLOAD + BOTH, float(packet.payload))  # The first packet counts twice,
        _count(tally, packet, side, packet.time_us)
        tally.series[GAP + BOTH, COUNT] = tally.data_packets[side] = 0  # but not as a gap or as data.
        return
    if gap <= _IDLE_GAP:
        tally.burst_us += gap
    elif not packet.flags & FIN:
        if tally.burst_us > 0:
            _add(tally, ACTIVE, float(tally.burst_us))
        _add(tally, IDLE, float(gap))
        tally.burst_us = 0
    tally.duration_us = packet.time_us - tally.first_us
    _count(tally, packet, side, packet.time_us)


@inner
def _count_as_zeek(tally: Record, packet: Record, sender: int, side: int) -> None:
    time_us = max(packet.time_us, tally.last_us[BOTH])
    gap = time_us - tally.last_us[BOTH]
    if gap > _IDLE_GAP:
        _end_burst(tally)
        _add(tally, IDLE, float(gap))
    elif tally.series[PAYLOAD + BOTH, COUNT]:
        tally.burst_us += gap
        tally.in_burst = True
    tally.pauses += gap > SECOND
    if not (tally.closed[FWD] and tally.closed[BWD]):
        tally.duration_us = time_us - tally.first_us
    tally.closed[sender] |= packet.flags & (FIN | RST)
    for bit in range(8):
        tally.flag_counts[side, bit] += packet.flags >> bit & 1
    if packet.payload:
        _count_bulk(tally, packet.payload, side, time_us)
    _count(tally, packet, side, time_us)


@inner
def _count_bulk(tally: Record, payload: int, side: int, time_us: int) -> None:
    gap = time_us - tally.last_us[side]
    same_side = tally.forward_spoke_last == (side == FWD)
    if same_side and tally.series[PAYLOAD + side, COUNT] and gap < SECOND:
        tally.run[side, RUN_US] += gap
    else:
        _bank(tally, side if same_side else 1 - side)
        tally.run[side, RUN_PACKETS] = tally.run[side, RUN_BYTES] = tally.run[side, RUN_US] = 0
    tally.run[side, RUN_PACKETS] += 1
    tally.run[side, RUN_BYTES] += payload
    tally.forward_spoke_last = side == FWD


@inner
def _bank(tally: Record, side: int) -> None:
    if tally.run[side, RUN_PACKETS] >= LEAST_BULK:
        for measure in range(RUNS):
            tally.bulk[side, measure] += tally.run[side, measure]
        tally.bulk[side, RUNS] += 1


@inner
def _end_burst(tally: Record) -> None:
    if tally.in_burst:
        _add(tally, ACTIVE, float(tally.burst_us))
    tally.burst_us, tally.in_burst = 0, False


@inner
def _finish_as_zeek(tally: Record) -> None:
    _end_burst(tally)
    _bank(tally, FWD)
    _bank(tally, BWD)
