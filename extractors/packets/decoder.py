"""Decodes batches of frames into packets: the innermost IP packet of each, whole and once."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from extractors.compiled import Record, inner, kernel
from extractors.frames import Frames
from extractors.packets.cic import decode_as_cic
from extractors.packets.copies import SIGHTING, SIGHTINGS, is_copy
from extractors.packets.fragments import DATAGRAMS, PATIENCE_US, Datagrams, add_fragment, close_datagram
from extractors.packets.headers import (
    clear_transport,
    is_fragment,
    read_ip,
    read_quote,
    read_transport,
)
from extractors.packets.links import innermost, ip_in_frame, trim_to_pppoe
from extractors.packets.packet import (
    COPY,
    ICMP,
    ICMP6,
    INCOMPLETE,
    NOT_IN_PROFILE,
    PACKET,
    SKIP_REASONS,
    TCP,
    UDP,
)
from extractors.profiles.rules import CIC, SENSOR, ZEEK, Rules
from extractors.words import Bytes, Records

_TOTALS = np.dtype(
    [(name, "i8") for name in ("written", "trimmed", "mirroring", "datagrams_begun", "datagrams_ended")]
)


class State(NamedTuple):
    totals: Records
    skipped: NDArray[np.int64]
    sightings: Records
    datagrams: Datagrams


class Decoder:
    """Under the sensor's rules it drops mirrored copies, and keeps ICMP's quotes and stray fragments."""

    def __init__(self, rules: Rules, keep_duplicates: bool = False) -> None:
        self._rules = int(rules)
        drops_copies = rules is Rules.SENSOR and not keep_duplicates
        self.state = State(
            np.zeros(1, _TOTALS),
            np.zeros(len(SKIP_REASONS), np.int64),
            np.zeros(SIGHTINGS if drops_copies else 0, SIGHTING),
            Datagrams.empty(),
        )

    def decode(self, frames: Frames, until_us: int = -1) -> Records:
        """Return the packets. If time has moved on to `until_us`, give up on older fragments."""
        packets = np.empty(2 * (len(frames.records) + DATAGRAMS + 1), PACKET)
        if self._rules == CIC:
            return packets[: decode_as_cic(frames.data, frames.records, self.state.skipped, packets)]
        packets = packets[: _decode(frames.data, frames.records, until_us, self._rules, self.state, packets)]
        return self._as_zeek_sees(packets) if self._rules == ZEEK else packets

    def _as_zeek_sees(self, packets: Records) -> Records:
        packets["payload"] += packets["extensions"]
        known = np.isin(packets["protocol"], (TCP, UDP, ICMP, ICMP6))
        self.state.skipped[NOT_IN_PROFILE] += packets["pieces"][~known].sum()
        return np.compress(known, packets)


@kernel
def _decode(data: Bytes, frames: Records, until_us: int, rules: int, state: State, out: Records) -> int:
    totals: Record = state.totals[0]
    totals.written = 0
    for index in range(len(frames) + (until_us >= 0)):
        now = frames[index]["time_us"] if index < len(frames) else until_us
        if totals.datagrams_ended < totals.datagrams_begun:
            _give_up_on_old_fragments(now, rules, state, out)
        if index == len(frames):
            break
        frame: Record = frames[index]
        packet: Record = out[totals.written]
        packet.time_us, packet.pieces, packet.frame = now, 1, index
        end = min(frame.start + frame.captured, len(data))
        at = start = ip_in_frame(data, frame.start, end, frame.link_type)
        if at >= 0:
            at = read_ip(data, at, end, frame.start + max(frame.wire_length, frame.captured), packet)
        if at >= 0:
            totals.trimmed += trim_to_pppoe(data, frame.start, start, at, packet)
            at = innermost(data, at, end, True, packet)
        if at >= 0 and len(state.sightings) and is_copy(data, at, end, packet, state.sightings, totals):
            at = COPY
        if at < 0:
            state.skipped[at] += 1
        elif not is_fragment(packet):
            _write(data, at, end, rules, totals, state.skipped, out)
        else:
            place = add_fragment(data, at, end, packet, state.datagrams, totals)
            if place >= 0:
                _write_datagram(place, rules, state, out)
    return int(totals.written)


@inner
def _write(
    data: Bytes, at: int, end: int, rules: int, totals: Record, skipped: NDArray[np.int64], out: Records
) -> None:
    packet: Record = out[totals.written]
    at = read_transport(data, at, end, packet)
    if at < 0:
        skipped[at] += packet.pieces
        return
    totals.written += 1
    if rules == SENSOR and packet.one_way and read_quote(data, at, end, packet, out[totals.written]):
        totals.written += 1


@inner
def _write_datagram(place: int, rules: int, state: State, out: Records) -> None:
    totals: Record = state.totals[0]
    head, known = state.datagrams.heads[place], close_datagram(state.datagrams, place)
    out[totals.written] = state.datagrams.packets[place]
    packet: Record = out[totals.written]
    at = innermost(head, 0, known, True, packet)
    if at >= 0 and not packet.fragment_offset and read_transport(head, at, known, packet) >= 0:
        _write(head, at, known, rules, totals, state.skipped, out)
    else:  # Its ports are unknown, but a flood of fragments must not vanish.
        clear_transport(packet)
        totals.written += 1


@inner
def _give_up_on_old_fragments(now: int, rules: int, state: State, out: Records) -> None:
    totals: Record = state.totals[0]
    while totals.datagrams_ended < totals.datagrams_begun:
        place = totals.datagrams_ended % DATAGRAMS
        waiting: Record = state.datagrams.packets[place]
        if state.datagrams.progress[place]["open"]:
            has_room = totals.datagrams_begun - totals.datagrams_ended < DATAGRAMS
            if has_room and abs(now - waiting.time_us) <= PATIENCE_US:
                return
            if rules == SENSOR:
                _write_datagram(place, rules, state, out)
            else:
                close_datagram(state.datagrams, place)
                state.skipped[INCOMPLETE] += waiting.pieces
        totals.datagrams_ended += 1
