"""Who began a flow and when it ends: by this project's rules, by Zeek's, and by CICFlowMeter's."""

import numpy as np

from extractors.compiled import Record, inner
from extractors.flows.flow import CLOSED, EVICTED, IDLE, MAX_AGE, MAX_AGE_S, PORT_REUSED, SECOND
from extractors.flows.table import memory_of
from extractors.packets.packet import ACK, FIN, RST, SYN, TCP, UDP
from extractors.profiles.rules import CIC, SENSOR, ZEEK
from extractors.services import PORT_RANKS
from extractors.words import Records

GOES_ON = -1

_MAX_AGE = MAX_AGE_S * SECOND
_ATTEMPT = _LINGER = 5 * SECOND
_IDLE_DNS, _IDLE_OTHER, _IDLE_TCP, _IDLE_LOGIN = (seconds * SECOND for seconds in (10, 60, 300, 3600))
_LOGIN_PORTS = (21, 22, 23, 513)
_REMEMBERED = 3 * 3600 * SECOND  # Longer than TCP waits before a keep-alive.

# Zeek 3.2's likely server ports, for TCP and for UDP.
_ZEEK_SERVERS = np.zeros((2, 1 << 16), np.bool_)
_ZEEK_SERVERS[0, [21, 22, 25, 53, 80, 81, 88, 135, 139, 143, 443, 445, 502, 563, 585, 587, 614, 631]] = True
_ZEEK_SERVERS[0, [636, 989, 990, 992, 993, 995, 1080, 1434, 2811, 3128, 3306, 3389, 5222, 5223]] = True
_ZEEK_SERVERS[0, [5269, 6666, 6667, 6668, 6669, 8000, 8080, 8888, 20000]] = True
_ZEEK_SERVERS[1, [53, 67, 88, 123, 137, 161, 162, 443, 514, 1812, 2123, 2152, 3389, 3544, 4789]] = True
_ZEEK_SERVERS[1, [5060, 5072, 5353, 5355, 20000]] = True


@inner
def ends_before(flow: Record, packet: Record, sender: int, clock: int, rules: int) -> int:
    """Return why this packet begins a new flow under the same key, or `GOES_ON`."""
    if rules == CIC:
        return MAX_AGE if packet.time_us - flow.first_us > _MAX_AGE else GOES_ON
    if clock > flow.expires_at:
        return int(flow.end)
    if packet.flags & (SYN | ACK) != SYN:
        return GOES_ON
    if (flow.flags[0] | flow.flags[1]) & (FIN | RST):
        return CLOSED if flow.end == CLOSED else PORT_REUSED
    is_retry = flow.sent_syn[sender] and flow.syn_sequence[sender] == packet.sequence
    return GOES_ON if is_retry or flow.packets[sender] == 0 else PORT_REUSED


@inner
def orient(flow: Record, packet: Record, sender: int, memories: Records, rules: int) -> None:
    """Choose a new flow's initiator."""
    flow.initiator = sender
    if rules == ZEEK:
        flow.initiator ^= _zeek_swaps(packet)
    elif rules == CIC or packet.flags & (SYN | ACK) != SYN:
        place, key = memory_of(memories, flow)
        memory: Record = memories[place]
        if memory.key == key and (rules == CIC or 0 <= memory.until_us - packet.time_us <= 2 * _REMEMBERED):
            flow.initiator, flow.direction_known = memory.initiator, memory.direction_known
            flow.continued = True
            memory.key = memory.until_us = 0


@inner
def _zeek_swaps(packet: Record) -> bool:
    if packet.protocol not in (TCP, UDP) or packet.flags & (SYN | ACK) == SYN:
        return False
    transport = int(packet.protocol == UDP)
    if not _ZEEK_SERVERS[transport, packet.src_port]:
        return False
    if not _ZEEK_SERVERS[transport, packet.dst_port]:
        return True
    return bool(packet.protocol == TCP and not packet.flags & SYN and packet.src_port < packet.dst_port)


@inner
def reconsider_direction(flow: Record, packet: Record, sender: int) -> None:
    """A handshake settles a TCP flow's direction. Ports do only once payload has gone both ways."""
    if packet.flags & SYN:
        flow.initiator = sender ^ (packet.flags & ACK != 0)
        flow.direction_known = True
    elif flow.bytes[0] and flow.bytes[1]:
        flow.initiator ^= PORT_RANKS[flow.port[flow.initiator]] < PORT_RANKS[flow.port[1 - flow.initiator]]
        flow.direction_known = True


@inner
def set_expiry(flow: Record, clock: int, rules: int) -> None:
    """Say when and why the flow will end if no packet follows."""
    if rules == CIC:  # It has no timer. The slack leaves the decision to the packets' own times.
        flow.expires_at, flow.end = flow.begun_at + _MAX_AGE + _IDLE_OTHER, MAX_AGE
        return
    if flow.end == CLOSED and flow.expires_at:
        return
    ours, theirs = flow.flags[flow.initiator], flow.flags[1 - flow.initiator]
    unanswered = flow.packets[0] == 0 or flow.packets[1] == 0
    port = flow.port[1 - flow.initiator]
    flow.end = IDLE
    if flow.protocol != TCP:
        flow.expires_at = clock + (_IDLE_DNS if flow.protocol == UDP and port == 53 else _IDLE_OTHER)
    elif (ours | theirs) & RST or ours & theirs & FIN or (unanswered and (ours | theirs) & FIN):
        flow.expires_at, flow.end = clock + _LINGER, CLOSED
    elif unanswered and ours & (SYN | ACK) == SYN:
        flow.expires_at = flow.begun_at + _ATTEMPT
    else:
        flow.expires_at = clock + (_IDLE_LOGIN if ours & theirs & SYN and port in _LOGIN_PORTS else _IDLE_TCP)
    if rules == SENSOR and flow.end != CLOSED and flow.expires_at > flow.begun_at + _MAX_AGE:
        flow.expires_at, flow.end = flow.begun_at + _MAX_AGE, MAX_AGE


@inner
def remember(flow: Record, memories: Records, rules: int) -> None:
    """Keep an ended flow's direction for a flow that may continue it."""
    if rules == CIC:
        worth_it = flow.end in (MAX_AGE, EVICTED)
    else:  # A scan's or a flood's attempts would only push out the others.
        is_attempt = flow.flags[flow.initiator] & (SYN | ACK) == SYN
        worth_it = rules == SENSOR and not is_attempt and flow.end != PORT_REUSED
    if worth_it:
        place, key = memory_of(memories, flow)
        memory: Record = memories[place]
        memory.key = key
        memory.until_us = flow.last_us + (_IDLE_TCP if flow.end == CLOSED else _REMEMBERED)
        memory.initiator, memory.direction_known = flow.initiator, flow.direction_known
