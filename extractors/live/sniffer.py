"""Captures with Scapy, and prints a pcap stream as tcpdump would. Scapy dissects nothing.

python -m extractors.live.sniffer INTERFACE [FILTER]
"""

import select
import socket
import struct
import sys
import time

import scapy.layers.inet  # noqa: F401  Scapy learns the link types from its layers.
from scapy.arch.linux import L2ListenSocket
from scapy.config import conf
from scapy.error import Scapy_Exception

from extractors.captures import pcap
from extractors.frames import RAW_IP
from extractors.live.interface import BUFFER_BYTES, SNAP_LENGTH

_SOL_PACKET, _PACKET_STATISTICS = 263, 6
_FLUSH_S = 0.25


def main(interface: str, bpf_filter: str | None = None) -> None:
    conf.bufsize = BUFFER_BYTES  # The kernel caps this at net.core.rmem_max.
    listener = L2ListenSocket(interface, filter=bpf_filter)
    listener.ins.setblocking(False)
    link_type = conf.l2types.layer2num.get(listener.LL, RAW_IP) if listener.lvl == 2 else RAW_IP
    out = sys.stdout.buffer
    out.write(pcap.file_header(link_type, SNAP_LENGTH))
    dropped = 0
    while True:
        dropped += _new_drops(listener.ins)
        print(dropped, "packets dropped by kernel", file=sys.stderr)
        out.flush()
        deadline = time.monotonic() + _FLUSH_S
        while time.monotonic() < deadline:
            try:
                _, data, seconds = listener.recv_raw()
            except BlockingIOError:
                select.select([listener.ins], [], [], _FLUSH_S)
                continue
            if data and seconds:
                out.write(pcap.record(round(seconds * 1e6), len(data), data[:SNAP_LENGTH]))


def _new_drops(listener: socket.socket) -> int:
    """Reading the kernel's counts resets them."""
    return int(struct.unpack("2I", listener.getsockopt(_SOL_PACKET, _PACKET_STATISTICS, 8))[1])


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (OSError, Scapy_Exception, ValueError) as error:
        sys.exit(str(error))
