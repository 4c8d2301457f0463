"""Wireshark display filters."""

from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

_WITH_PORTS = {6: "tcp", 17: "udp", 132: "sctp"}
_ICMP = {1: "icmp", 58: "icmpv6"}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TICK = timedelta(microseconds=1)


def for_flow(flow: Mapping[str, Any]) -> str | None:
    """A flow's packets, both ways. None for a row of a flow table that has no addresses."""
    if not (flow["src_ip"] and flow["dst_ip"]):
        return None
    ends = [_address(flow["src_ip"]), _address(flow["dst_ip"])]
    return _during(flow, [*ends, *_transport(flow["protocol"], flow["src_port"], flow["dst_port"])])


def for_incident(incident: Mapping[str, Any]) -> str | None:
    """The traffic that has what all of an incident's alerts share, so other flows may match too."""
    ends = (("src_ip", "sources"), ("dst_ip", "targets"))
    terms = [_address(incident[name]) for name, count in ends if incident[count] == 1]
    if terms and incident["ports"] == 1:
        terms += _transport(incident["protocol"], incident["dst_port"])
    return _during(incident, terms) if terms else None


def _address(address: str) -> str:
    return f"{'ipv6' if ':' in address else 'ip'}.addr == {address}"


def _transport(protocol: int | None, *ports: int | None) -> list[str]:
    if protocol in _WITH_PORTS:
        return [f"{_WITH_PORTS[protocol]}.port == {port}" for port in ports if port]
    if protocol in _ICMP:
        return [_ICMP[protocol]]
    return [f"(ip.proto == {protocol} || ipv6.nxt == {protocol})"] if protocol else []


def _during(row: Mapping[str, Any], terms: list[str]) -> str:
    first, last = ((row[name] - _EPOCH) // _TICK for name in ("first_seen", "last_seen"))
    last += 1 if first % 1000 or last % 1000 else 1000  # The capture's clock may be finer than ours was.
    since, until = ("{}.{:06}".format(*divmod(time, 10**6)) for time in (first, last))
    return " && ".join([*terms, f"frame.time_epoch >= {since}", f"frame.time_epoch < {until}"])
