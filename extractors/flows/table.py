"""The flow table: a fixed number of slots, found by key, and a memory of flows that have ended."""

import secrets
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from extractors.compiled import Record, inner
from extractors.flows.flow import FLOW
from extractors.words import Records, mix

_TOTALS = ("salt", "clock", "shift", "begun", "slots_used", "free_slot", "queue_head", "queue_tail")
_COUNTS = ("next_visit", "ended", "opened", "late_packets", "clock_jumps")
_MEMORY = np.dtype([("key", "i8"), ("until_us", "i8"), ("initiator", "u1"), ("direction_known", "?")])
_WAYS = 4


class Table(NamedTuple):
    """Slot 0 stays blank, and ends a chain."""

    totals: Records
    flows: Records
    buckets: NDArray[np.int32]
    chain: NDArray[np.int32]  # The next slot in the same bucket, or the next free one.
    queue: NDArray[np.int32]  # Every slot in use, in the order of their next visits.
    memories: Records

    @classmethod
    def empty(cls, capacity: int) -> "Table":
        totals = np.zeros(1, [(name, "i8") for name in _TOTALS + _COUNTS])
        totals["salt"] = secrets.randbits(63)  # So that nobody can aim packets at one bucket.
        buckets = 1 << capacity.bit_length()
        return cls(
            totals,
            np.zeros(capacity + 1, FLOW),
            np.zeros(buckets, np.int32),
            np.zeros(capacity + 1, np.int32),
            np.zeros(capacity, np.int32),
            np.zeros(max(buckets * 2, _WAYS), _MEMORY),
        )


Key = tuple[int, int, int, int, int]  # Two addresses of two words each, and all the rest.


@inner
def key_of_packet(packet: Record, directed: bool) -> tuple[Key, int]:
    """Return a key that is the same both ways unless `directed`, and which of its ends is the sender."""
    if packet.src_high != packet.dst_high:
        swapped = packet.src_high > packet.dst_high
    elif packet.src_low != packet.dst_low:
        swapped = packet.src_low > packet.dst_low
    else:
        swapped = packet.src_port > packet.dst_port
    kind = (packet.one_way * 256 + packet.version) * 256 + packet.protocol
    if swapped and not directed:
        rest = kind << 32 | packet.dst_port * 65536 + packet.src_port
        return (packet.dst_high, packet.dst_low, packet.src_high, packet.src_low, rest), 1
    rest = kind << 32 | packet.src_port * 65536 + packet.dst_port
    return (packet.src_high, packet.src_low, packet.dst_high, packet.dst_low, rest), 0


@inner
def key_of_flow(flow: Record) -> Key:
    kind = (flow.one_way * 256 + flow.version) * 256 + flow.protocol
    rest = kind << 32 | flow.port[0] * 65536 + flow.port[1]
    return flow.high[0], flow.low[0], flow.high[1], flow.low[1], rest


@inner
def _hash(key: Key, salt: int) -> int:
    return mix(mix(mix(mix(mix(salt, key[0]), key[1]), key[2]), key[3]), key[4])


@inner
def find(table: Table, key: Key) -> int:
    """Return the slot of the flow with this key, or 0."""
    slot = int(table.buckets[_hash(key, table.totals[0]["salt"]) & (len(table.buckets) - 1)])
    while slot:
        other = key_of_flow(table.flows[slot])
        if (
            not other[0] ^ key[0]
            | other[1] ^ key[1]
            | other[2] ^ key[2]
            | other[3] ^ key[3]
            | other[4] ^ key[4]
        ):
            break
        slot = table.chain[slot]
    return slot


@inner
def insert(table: Table, key: Key) -> int:
    """Return the slot of a blank flow with this key. The table must have room."""
    totals: Record = table.totals[0]
    slot = int(totals.free_slot)
    if slot:
        totals.free_slot = table.chain[slot]
    else:
        slot = totals.slots_used = totals.slots_used + 1
    table.flows[slot] = table.flows[0]
    flow: Record = table.flows[slot]
    flow.high[0], flow.low[0], flow.high[1], flow.low[1], rest = key
    flow.port[0], flow.port[1] = rest >> 16 & 0xFFFF, rest & 0xFFFF
    flow.protocol, flow.version, flow.one_way = rest >> 32 & 0xFF, rest >> 40 & 0xFF, rest >> 48 != 0
    flow.bucket = _hash(key, totals.salt) & (len(table.buckets) - 1)
    table.chain[slot] = table.buckets[flow.bucket]
    table.buckets[flow.bucket] = slot
    return slot


@inner
def unlink(table: Table, slot: int) -> None:
    """Free a flow's key for the next flow. Its slot stays in use."""
    bucket = table.flows[slot]["bucket"]
    before = table.buckets[bucket]
    if before == slot:
        table.buckets[bucket] = table.chain[slot]
        return
    while table.chain[before] != slot:
        before = table.chain[before]
    table.chain[before] = table.chain[slot]


@inner
def release(table: Table, slot: int) -> None:
    totals: Record = table.totals[0]
    table.chain[slot] = totals.free_slot
    totals.free_slot = slot


@inner
def memory_of(memories: Records, flow: Record) -> tuple[int, int]:
    """Return where this flow's key is remembered, or else the place to give it; and the key's hash."""
    key = _hash(key_of_flow(flow), 1)
    first = oldest = (key & (len(memories) // _WAYS - 1)) * _WAYS
    for place in range(first, first + _WAYS):
        if memories[place]["key"] == key:
            return place, key
        if memories[place]["until_us"] < memories[oldest]["until_us"]:
            oldest = place
    return oldest, key
