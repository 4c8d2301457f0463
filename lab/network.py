"""A closed network of test hosts: namespaces on a bridge that has a namespace of its own."""

import re
import secrets
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path
from typing import Self

from lab.host import Host
from lab.system import LIFETIME, LabError, call, inside, wait_until

SNAP_LENGTH = 96
# Private ranges, then the benchmarking and documentation ranges that stand in for the Internet.
RANGES = ("10.0.0.0/8", "192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24")
NO_OFFLOADS = ("tx", "off", "tso", "off", "gso", "off", "gro", "off")


class Network:
    """Leaving the `with` block ends the processes, namespaces and files that it made. Needs root."""

    def __init__(self) -> None:
        self._name = f"flowcert-{secrets.token_hex(4)}"
        self._hosts: list[Host] = []
        self._uplinks: dict[str, tuple[str, str]] = {}  # namespace -> its router's namespace and port

    def __enter__(self) -> Self:
        with ExitStack() as self._cleanup:
            self._scratch = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix=self._name)))
            self._scratch.chmod(0o755)
            self._add_namespace(self._name)
            # A snooping bridge would send IGMP reports of its own.
            _configure(self._name, "link add name switch type bridge mcast_snooping 0", "link set switch up")
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def host(self, first: str, count: int = 1, behind: Host | None = None) -> Host:
        """Plug a host with `count` consecutive addresses into the bridge, or into a host that routes."""
        addresses = tuple(str(IPv4Address(first) + offset) for offset in range(count))
        self._check_free(addresses)
        port = f"port{len(self._hosts)}"
        host = Host(f"{self._name}-{port}", addresses, self._scratch, self._cleanup)
        self._hosts.append(host)
        self._add_namespace(host.namespace)
        cable = f"link add name {port} type veth peer name eth0 netns {host.namespace}"
        if behind:
            _configure(behind.namespace, cable, f"link set {port} up")
            self._uplinks[host.namespace] = (behind.namespace, port)
            self._route_to(host)
        else:
            _configure(self._name, cable, f"link set {port} master switch up")
        call(*inside(host.namespace), "ethtool", "--offload", "eth0", *NO_OFFLOADS)
        _configure(
            host.namespace,
            "link set lo up",
            "link set eth0 up",
            *(f"address add {address}/32 dev eth0" for address in addresses),
            *(f"route add {block} dev eth0" for block in RANGES),
        )
        return host

    @contextmanager
    def record(self, path: Path) -> Iterator[None]:
        """Write the IP packets that cross the bridge to a pcap file, and fail if any was missed."""
        log = self._scratch / "tcpdump.log"
        tcpdump = f"tcpdump -i switch -n -Z root --immediate-mode -B 16384 -s {SNAP_LENGTH} -w - ip"
        command = [*inside(self._name), "timeout", str(LIFETIME), *tcpdump.split()]
        with (
            path.open("wb") as packets,
            log.open("w") as messages,
            subprocess.Popen(command, stdout=packets, stderr=messages) as process,
        ):
            try:
                if not wait_until(lambda: "listening on" in log.read_text()):
                    raise LabError(f"tcpdump did not start: {log.read_text().strip()}")
                yield
                time.sleep(0.5)  # lets the last connections close
            finally:
                process.terminate()
        if not re.search(r"^0 packets dropped by kernel", log.read_text(), re.MULTILINE):
            raise LabError(f"the recording is incomplete: {log.read_text().strip()}")

    def _route_to(self, host: Host) -> None:
        """Have every router on the way forward to the host, and answer ARP in its place."""
        namespace = host.namespace
        while namespace in self._uplinks:
            namespace, port = self._uplinks[namespace]
            _configure(namespace, *(f"route add {address} dev {port}" for address in host.addresses))
            settings = ["ip_forward=1", "conf.all.proxy_arp=1"]
            settings += [f"neigh.{link}.proxy_delay=0" for link in ("eth0", port)]
            call(*inside(namespace), "sysctl", *(f"net.ipv4.{setting}" for setting in settings))

    def _check_free(self, addresses: tuple[str, ...]) -> None:
        taken = {address for host in self._hosts for address in host.addresses}
        for address in addresses:
            if address in taken:
                raise LabError(f"{address} belongs to another host")
            if not any(IPv4Address(address) in IPv4Network(block) for block in RANGES):
                raise LabError(f"{address} is outside the lab's ranges: {', '.join(RANGES)}")

    def _add_namespace(self, name: str) -> None:
        call("ip", "netns", "add", name)
        self._cleanup.callback(call, "ip", "netns", "delete", name)


def _configure(namespace: str, *commands: str) -> None:
    """Run `ip` commands in a namespace."""
    call("ip", "-netns", namespace, "-batch", "-", stdin="\n".join(commands) + "\n")
