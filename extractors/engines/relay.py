"""Runs NFStream on a file or an interface, and prints its IP packets as a pcap stream.

It is a program of its own, because NFStream forks and pins its caller to a CPU. A record whose
length on the wire is 0 holds no packet, but what nDPI made of a flow, as JSON.

    python -m extractors.engines.relay SOURCE [FILTER]
"""

import json
import os
import signal
import sys
from types import ModuleType
from typing import Any, BinaryIO

from extractors.captures import pcap
from extractors.frames import RAW_IP

# NFStream imports pandas for `to_pandas` alone, which takes longer than reading most captures.
sys.modules.setdefault("pandas", ModuleType("pandas"))
from nfstream import NFPlugin, NFStreamer  # noqa: E402

_IDLE_S = 4  # nDPI may name a flow only as it expires. That must be before ours is handed out.


class Relay(NFPlugin):  # type: ignore[misc]
    """Runs in NFStream's metering process."""

    out: BinaryIO

    def on_init(self, packet: Any, flow: Any) -> None:
        flow.udps.named = None
        self.on_update(packet, flow)

    def on_update(self, packet: Any, flow: Any) -> None:
        self._write(packet.time, packet.ip_packet, max(packet.ip_size, len(packet.ip_packet)))
        self.on_expire(flow)

    def on_expire(self, flow: Any) -> None:
        named = flow.application_name, flow.requested_server_name or None
        if named != flow.udps.named and not flow.application_is_guessed and named[0] not in ("", "Unknown"):
            flow.udps.named = named
            label = [flow.src_ip, flow.src_port, flow.dst_ip, flow.dst_port, flow.protocol, *named]
            self._write(flow.bidirectional_first_seen_ms, json.dumps(label).encode(), 0)

    def _write(self, time_ms: int, data: bytes, wire_length: int) -> None:
        self.out.write(pcap.record(time_ms * 1000, wire_length, data))


def _leave_if_the_meter_failed(*_: object) -> None:
    """NFStream would wait for it for ever."""
    try:
        ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return
    if ended and ended.si_status:
        os._exit(1)


def main(source: str, bpf_filter: str | None = None) -> None:
    out = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)  # NFStream prints its warnings.
    out.write(pcap.file_header(RAW_IP, 1 << 18))
    sys.stdout = sys.stderr
    streamer = NFStreamer(
        source,
        bpf_filter=bpf_filter,
        decode_tunnels=False,
        idle_timeout=_IDLE_S,
        n_meters=1,  # More would not keep the packets in order.
        udps=Relay(out=out),
        performance_report=1,  # On an interface, it prints the kernel's drops each second.
    )
    signal.signal(signal.SIGCHLD, _leave_if_the_meter_failed)
    for _ in streamer:
        pass


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except ValueError as error:
        sys.exit(str(error))
