"""The kinds of service, by the responder's port."""

import numpy as np
from numpy.typing import NDArray

_PORTS: dict[str, tuple[int, ...]] = {
    "web": (80, 81, 443, 591, 3000, 3128, 8000, 8008, 8080, 8081, 8088, 8443, 8888),
    "dns": (53, 853),
    "remote_login": (22, 23, 512, 513, 514, 2222, 2323, 3389, 5900, 5901, 5902, 5985, 5986),
    "file_transfer": (20, 21, 69, 873, 989, 990, 2121),
    "mail": (25, 110, 143, 465, 587, 993, 995),
    "database": (1433, 1434, 1521, 3306, 5432, 5984, 6379, 9042, 9200, 11211, 27017),
    "file_sharing": (111, 135, 139, 445, 548, 2049),
    "directory": (88, 389, 464, 636, 1812, 1813, 3268, 3269),
    "messaging": (1883, 5060, 5061, 5222, 5269, 5671, 5672, 5683, 6667, 6697, 8883),
    "infrastructure": (67, 68, 123, 137, 138, 161, 162, 179, 500, 546, 547, 1900, 3702, 4500, 5353, 5355),
}
SERVICES = (*_PORTS, "low_port", "high_port", "icmp", "other_protocol")
_SYSLOG = 514  # Over UDP. Over TCP it is rsh.

_BY_PORT = np.full(1 << 16, SERVICES.index("high_port"))
_BY_PORT[:1024] = SERVICES.index("low_port")
for _service, _ports in _PORTS.items():
    _BY_PORT[list(_ports)] = SERVICES.index(_service)

# The lower, the likelier that a port is a server's: listed, privileged, registered, ephemeral.
PORT_RANKS = np.digitize(np.arange(1 << 16), (0, 1024, 32768)).astype(np.uint8)
PORT_RANKS[len(_PORTS) > _BY_PORT] = 0


def service_codes(protocol: NDArray[np.integer], port: NDArray[np.integer]) -> NDArray[np.integer]:
    """Each flow's index into `SERVICES`."""
    return np.select(
        [np.isin(protocol, (1, 58)), ~np.isin(protocol, (6, 17, 132)), (protocol == 17) & (port == _SYSLOG)],
        [SERVICES.index(name) for name in ("icmp", "other_protocol", "infrastructure")],
        _BY_PORT[port],
    )
