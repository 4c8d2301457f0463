"""Prometheus metrics at /metrics, and the daemon's problems at /health."""

import json
import socket
from collections.abc import Callable, Iterable, Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from sensor.errors import SensorError

# A metric's name, and its value or its values by label.
Reading = tuple[str, float | dict[str, float] | dict[str, int]]

# Each metric's label, if it has one, and its meaning. Names that end in _total are counters.
METRICS = {
    "packets_total": ("", "Frames read."),
    "kernel_drops_total": ("", "Packets that the kernel dropped before they were read."),
    "late_packets_total": ("", "Packets that came out of time order."),
    "clock_jumps_total": ("", "Times that packet time jumped back, which ends every open flow."),
    "unread_bytes": ("", "Bytes of input that wait to be read."),
    "lost_files_total": ("", "Watched files that were deleted before they had been read."),
    "bad_files_total": ("", "Watched files that were damaged, unreadable or no captures."),
    "flows_total": ("", "Flows stored since the start."),
    "evicted_flows_total": ("", "Flows that a full flow table ended early."),
    "lost_flows_total": ("", "Live flows given up while the store could not be written."),
    "skipped_flows_total": ("", "Normal flows left uncertified under overload."),
    "removed_flows_total": ("cause", "Flows that retention removed."),
    "stored_flows": ("status", "Flows in the store."),
    "waiting_alerts": ("", "Alerts that wait for a certificate."),
    "store_bytes": ("", "The store's size, with SQLite's write-ahead log."),
    "store_limit_bytes": ("", "The setting max_size."),
    "notices_total": ("output", "EVE events written and webhooks delivered."),
    "log_records_total": ("", "Suricata and Zeek records read."),
    "log_match_ratio": ("source", "The share of the records from 5 to 10 minutes ago that match a flow."),
    "certifier_restarts_total": ("", "Times that the certifier's process had to be started again."),
    "problems": ("", "How many problems /health lists."),
}


class _Readings(Collector):
    def __init__(self, read: Callable[[], Iterable[Reading]]) -> None:
        self._read = read

    def collect(self) -> Iterator[Metric]:
        for name, values in self._read():
            label, meaning = METRICS[name]
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            metric = kind(f"flowcert_{name}", meaning, labels=[label] if label else [])
            for key, value in values.items() if isinstance(values, dict) else [("", values)]:
                metric.add_metric([key] if label else [], value)
            yield metric


class Monitor(ThreadingHTTPServer):
    """It serves from a thread of its own until it is closed."""

    def __init__(
        self,
        listen: str,
        read: Callable[[], Iterable[Reading]],
        problems: Callable[[], dict[str, str]],
        certifier_pid: Callable[[], int],
    ) -> None:
        self.problems = problems
        self.registry = CollectorRegistry()
        self.registry.register(_Readings(read))
        ProcessCollector(registry=self.registry)
        ProcessCollector("flowcert_certifier", certifier_pid, registry=self.registry)
        self.address_family, address = address_of(listen)
        try:
            super().__init__(address, _Pages)
        except OSError as error:
            raise SensorError(f"cannot listen on {listen}: {error.strerror}") from None
        Thread(target=self.serve_forever, args=[0.2], daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *_: object) -> None:
        """A client that hangs up is no matter for the log."""


def address_of(listen: str) -> tuple[socket.AddressFamily, tuple[str, int]]:
    host, _, port = listen.rpartition(":")
    if int(port) > 0xFFFF:
        raise SensorError(f"{port} is not a port")
    return socket.AF_INET6 if ":" in host else socket.AF_INET, (host.strip("[]"), int(port))


class _Pages(BaseHTTPRequestHandler):
    server: Monitor
    timeout = 10

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            self._answer(HTTPStatus.OK, CONTENT_TYPE_LATEST, generate_latest(self.server.registry))
        elif path == "/health":
            problems = self.server.problems()
            body = json.dumps({"healthy": not problems, "problems": problems}).encode() + b"\n"
            self._answer(
                HTTPStatus.SERVICE_UNAVAILABLE if problems else HTTPStatus.OK, "application/json", body
            )
        else:
            self._answer(HTTPStatus.NOT_FOUND, "text/plain", b"There are /metrics and /health.\n")

    def log_message(self, *_: object) -> None:
        """Scrapes are not logged."""

    def _answer(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
