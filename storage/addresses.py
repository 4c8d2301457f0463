"""Addresses as text that sorts, so that a CIDR range is a BETWEEN on any database."""

from ipaddress import IPv4Network, IPv6Network
from socket import AF_INET6, inet_aton, inet_pton


def address_key(address: str) -> str:
    """Pad an address: 010.000.000.001, or [2001:0db8:...:0001], whose bracket sorts after all IPv4."""
    if ":" in address:
        return f"[{inet_pton(AF_INET6, address).hex(':', 2)}]"
    return "{:03}.{:03}.{:03}.{:03}".format(*inet_aton(address))


def key_range(network: IPv4Network | IPv6Network) -> tuple[str, str]:
    """The keys of a network's first and last address."""
    return address_key(str(network.network_address)), address_key(str(network.broadcast_address))
