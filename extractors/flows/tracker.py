"""Cuts packets into flows.

Every flow is visited every `OPENING_S` seconds, through one queue. The first visit records its
opening, and the first after its end hands it out. So no step depends on how far the clock moved,
or on where a batch ends.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from extractors.compiled import Record, inner, kernel, prefetch
from extractors.flows.flow import (
    ACCEPTED,
    ANSWERED,
    CLOCK_JUMP,
    CLOSED,
    END_OF_INPUT,
    EVICTED,
    FLOW,
    OPENING_S,
    REFUSED,
    SECOND,
    SILENT,
)
from extractors.flows.rules import (
    GOES_ON,
    ends_before,
    orient,
    reconsider_direction,
    remember,
    set_expiry,
)
from extractors.flows.table import Key, Table, find, insert, key_of_packet, release, unlink
from extractors.frames import MOST_DISORDER_US
from extractors.packets.packet import ACK, FIN, RST, SYN, TCP
from extractors.profiles.rules import CIC, SENSOR, Rules
from extractors.words import Records

CAPACITY = 200_000
_PERIOD = OPENING_S * SECOND
_SOON = 8
_AFTER_A_JUMP = 3600 * SECOND  # The tracker's own clock leaps ahead, past every window.
_LONGEST_STEP = 86_400 * SECOND
LATEST = 3600 * SECOND  # How long packets can have been held up.

Sources = int | NDArray[np.int64]  # An input's number, or one for each frame.


class Tracked(NamedTuple):
    """What a batch of packets brought about."""

    ended: Records
    opened: Records  # Flows as they stood at their first visits, in the order in which they began.
    bookings: NDArray[np.int32]  # For each packet: its flow's slot, whether it is forward, and the first.
    departures: NDArray[np.int32]  # For each ended flow: its slot, and the packet that it left before.


class Tracker:
    """Holds at most `capacity` flows. When it is full, the one that has waited longest ends early."""

    def __init__(self, rules: Rules, capacity: int = CAPACITY) -> None:
        self._rules = int(rules)
        self.state = Table.empty(capacity)

    def total(self, name: str) -> int:
        return int(self.state.totals[name][0])

    @property
    def opened_until(self) -> int:
        """By the tracker's clock: every flow that began earlier has had its first visit."""
        return self.total("clock") - _PERIOD

    def track(
        self,
        packets: Records,
        source: Sources = 0,
        until_us: int = -1,
        last: bool = False,
        late: bool = False,
    ) -> Tracked:
        """Add packets from input number `source`. Then move on to `until_us`, or end all if `last`.

        `late` packets were held up on their way, so their times are no sign that the clock has jumped.
        """
        most = self.total("queue_tail") - self.total("queue_head") + len(packets)
        out = Tracked(
            np.empty(most, FLOW),
            np.empty(most, FLOW),
            np.empty((len(packets), 3), np.int32),
            np.empty((most, 2), np.int32),
        )
        sources, disorder = np.array(source, np.int64, ndmin=1), LATEST if late else MOST_DISORDER_US
        _track(self.state, packets, self._rules, sources, disorder, until_us, last, out)
        ended, opened = self.total("ended"), self.total("opened")
        return Tracked(out.ended[:ended], out.opened[:opened], out.bookings, out.departures[:ended])


@kernel
def _track(
    table: Table,
    packets: Records,
    rules: int,
    sources: NDArray[np.int64],
    disorder: int,
    until_us: int,
    last: bool,
    out: Tracked,
) -> None:
    totals: Record = table.totals[0]
    totals.ended = totals.opened = 0
    for index in range(len(packets) + 1):
        arriving = index < len(packets)
        if arriving:
            forced = _set_clock(totals, packets[index]["time_us"], rules, disorder)
        else:
            forced = END_OF_INPUT if last else GOES_ON
            totals.clock = max(totals.clock, until_us + totals.shift if until_us >= 0 else 0)
        while totals.queue_head < totals.queue_tail:
            if forced == GOES_ON and totals.next_visit >= totals.clock:
                break
            _visit(table, forced, rules, index, out)
        if forced == CLOCK_JUMP:
            totals.clock += _AFTER_A_JUMP
            totals.shift += _AFTER_A_JUMP
        if arriving:
            source = sources[min(packets[index]["frame"], len(sources) - 1)]
            _book(table, packets[index], rules, source, index, out)


@inner
def _set_clock(totals: Record, time_us: int, rules: int, disorder: int) -> int:
    """Follow a packet's time forwards. Return `CLOCK_JUMP` if all flows must end."""
    step = time_us + totals.shift - totals.clock
    if step > _LONGEST_STEP:  # Nothing outlasts that, and the clock must not overflow.
        totals.shift -= step - _LONGEST_STEP
        step = _LONGEST_STEP
    if step >= -disorder:
        totals.clock += max(step, 0)
        totals.late_packets += step < 0
        return GOES_ON
    totals.clock_jumps += 1
    totals.shift -= step
    return GOES_ON if rules == CIC else CLOCK_JUMP


@inner
def _book(table: Table, packet: Record, rules: int, source: int, index: int, out: Tracked) -> None:
    totals: Record = table.totals[0]
    to_itself = packet.src_low == packet.dst_low and packet.src_high == packet.dst_high
    key, sender = key_of_packet(packet, packet.one_way or (rules == CIC and to_itself))
    slot = find(table, key)
    flow: Record = table.flows[slot]
    if packet.quoted:
        if slot and totals.clock <= flow.expires_at and flow.packets[1 - sender] == 0:
            flow.outcome[1 - sender] = REFUSED
        return
    end = ends_before(flow, packet, sender, totals.clock, rules) if slot else GOES_ON
    if end != GOES_ON:
        _end(table, slot, end, rules)
        slot = 0
    is_first = slot == 0
    if is_first:
        if totals.queue_tail - totals.queue_head == len(table.queue):
            _visit(table, EVICTED, rules, index, out)
        slot = _begin(table, key, packet.time_us, source)
        flow = table.flows[slot]
        orient(flow, packet, sender, table.memories, rules)
        if rules == CIC:  # Whichever way it went.
            sender = int(flow.initiator)
    _judge_outcome(flow, packet, sender)
    _count(flow, packet, sender, rules)
    if rules == SENSOR and packet.protocol == TCP and not flow.direction_known:
        reconsider_direction(flow, packet, sender)
    set_expiry(flow, totals.clock, rules)
    if rules == CIC and packet.flags & FIN and not is_first:
        _end(table, slot, CLOSED, rules)
    out.bookings[index, 0] = slot
    out.bookings[index, 1] = sender == flow.initiator
    out.bookings[index, 2] = is_first


@inner
def _begin(table: Table, key: Key, time_us: int, source: int) -> int:
    totals: Record = table.totals[0]
    slot = insert(table, key)
    flow: Record = table.flows[slot]
    flow.serial, flow.input, flow.begun_at = totals.begun, source, totals.clock
    flow.first_us = flow.last_us = time_us
    totals.begun += 1
    _enqueue(table, slot)
    return slot


@inner
def _judge_outcome(flow: Record, packet: Record, sender: int) -> None:
    outcome = REFUSED if packet.flags & RST else ANSWERED if packet.payload else ACCEPTED
    flow.outcome[sender] = max(flow.outcome[sender], outcome) if flow.packets[sender] else outcome
    # Where a capture misses the replies, a sender that carries on shows that the other end accepted.
    carries_on = packet.flags & (SYN | RST | ACK) == ACK and (packet.payload > 0 or flow.sent_syn[sender])
    if carries_on and flow.outcome[1 - sender] == SILENT:
        flow.outcome[1 - sender] = ACCEPTED


@inner
def _count(flow: Record, packet: Record, sender: int, rules: int) -> None:
    pieces = packet.pieces if rules == SENSOR else 1
    flow.max_gap_us = max(flow.max_gap_us, packet.time_us - flow.last_us)
    flow.last_us = max(flow.last_us, packet.time_us)
    flow.packets[sender] += pieces
    flow.bytes[sender] += packet.payload
    flow.data_packets[sender] += pieces if packet.payload else 0
    flow.flags[sender] |= packet.flags
    if packet.flags & (SYN | ACK) == SYN:
        flow.sent_syn[sender], flow.syn_sequence[sender] = True, packet.sequence


@inner
def _enqueue(table: Table, slot: int) -> None:
    totals: Record = table.totals[0]
    table.flows[slot]["visit_at"] = totals.clock + _PERIOD
    if totals.queue_head == totals.queue_tail:
        totals.next_visit = totals.clock + _PERIOD
    table.queue[totals.queue_tail % len(table.queue)] = slot
    totals.queue_tail += 1


@inner
def _visit(table: Table, forced: int, rules: int, index: int, out: Tracked) -> None:
    """Visit the flow at the head of the queue. It ends now unless `forced` is `GOES_ON`."""
    totals: Record = table.totals[0]
    slot = int(table.queue[totals.queue_head % len(table.queue)])
    totals.queue_head += 1
    prefetch(table.flows, table.queue[(totals.queue_head + _SOON) % len(table.queue)])
    totals.next_visit = table.flows[table.queue[totals.queue_head % len(table.queue)]]["visit_at"]
    flow: Record = table.flows[slot]
    if rules == SENSOR and not flow.opened:
        flow.opened = True
        for end in range(2):
            flow.opening_bytes[end], flow.opening_outcome[end] = flow.bytes[end], flow.outcome[end]
        out.opened[totals.opened] = flow
        totals.opened += 1
    if not flow.ended:
        expired = totals.clock > flow.expires_at
        if not expired and forced == GOES_ON:
            _enqueue(table, slot)
            return
        _end(table, slot, int(flow.end) if expired or flow.end == CLOSED else forced, rules)
    out.ended[totals.ended] = flow
    out.departures[totals.ended, 0] = slot
    out.departures[totals.ended, 1] = index
    totals.ended += 1
    release(table, slot)


@inner
def _end(table: Table, slot: int, end: int, rules: int) -> None:
    flow: Record = table.flows[slot]
    flow.ended, flow.end = True, end
    unlink(table, slot)
    remember(flow, table.memories, rules)
