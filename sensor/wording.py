"""How addresses, protocols and spans of time are written for a reader."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from sensor.text import counted

_PROTOCOLS = {1: "icmp", 2: "igmp", 6: "tcp", 17: "udp", 47: "gre", 50: "esp", 58: "icmp6", 132: "sctp"}
_WITH_PORTS = (6, 17, 132, None)


def protocol_name(number: int | None) -> str:
    return "" if number is None else _PROTOCOLS.get(number, f"ip {number}")


def endpoint(flow: Mapping[str, Any], end: str) -> str:
    """The "src" or "dst" of a flow, as 10.0.0.1:80 or [fe80::1]:80."""
    address, port = flow[f"{end}_ip"] or "?", flow[f"{end}_port"]
    if port is None or flow["protocol"] not in _WITH_PORTS:
        return address
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def party(address: str | None, hosts: int) -> str:
    """One side of an incident: the address that most of its alerts share, or else how many there are."""
    if address is None:
        return counted(hosts, "host") if hosts else "?"
    return address if hosts == 1 else f"{address} +{hosts - 1:,}"


def service(incident: Mapping[str, Any]) -> str:
    """What an incident aims at: "22/tcp", "1,000 ports" or "icmp"."""
    name = protocol_name(incident["protocol"])
    if incident["protocol"] not in _WITH_PORTS or not incident["ports"]:
        return name
    if incident["dst_port"] is None:
        return f"{incident['ports']:,} {name} ports".replace("  ", " ")
    others = f" +{incident['ports'] - 1:,}" if incident["ports"] > 1 else ""
    return f"{incident['dst_port']}/{name}".removesuffix("/") + others


def period(row: Mapping[str, Any]) -> str:
    """When a flow or an incident began, and how long it lasted."""
    return f"{row['first_seen']:%Y-%m-%d %H:%M:%S.%f} UTC, for {span(row['last_seen'] - row['first_seen'])}"


def span(length: timedelta) -> str:
    seconds = length.total_seconds()
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"
