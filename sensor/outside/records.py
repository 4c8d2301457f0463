"""Reads the lines of Suricata's eve.json and of Zeek's conn.log, as TSV or JSON. It does no I/O."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from hashlib import blake2b
from socket import AF_INET, AF_INET6, inet_ntop, inet_pton
from typing import Any

import polars as pl

from sensor.outputs.eve import PREFIX
from storage.comparison import SURICATA, ZEEK

Fields = Mapping[str, Any]

OWN, OTHER_KIND, UNREADABLE = "flowcert's own", "of other kinds", "unreadable"
_EVE_KINDS = ("alert", "flow", "tls", "http", "quic")
_PROTOCOLS = {"icmp": 1, "igmp": 2, "tcp": 6, "udp": 17, "gre": 47, "esp": 50, "ipv6-icmp": 58, "sctp": 132}
_LONGEST_TEXT = 1000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SCHEMA: dict[str, Any] = {
    **dict.fromkeys(("first_seen", "last_seen"), pl.Datetime("us", "UTC")),
    **dict.fromkeys(("src_port", "dst_port", "protocol", "signature_id"), pl.Int64),
    **dict.fromkeys(("event_id", "source", "community_id", "src_ip", "dst_ip"), pl.String),
    **dict.fromkeys(("application", "server_name", "signature", "uid"), pl.String),
}


class RecordReader:
    """Reads one file's lines in order. `skipped` counts those that give no record, by reason."""

    def __init__(self, sensor: str) -> None:
        self.skipped: Counter[str] = Counter()
        self._sensor = sensor
        self._names: list[str] = []
        self._separator = "\t"

    def read(self, lines: Iterable[bytes]) -> pl.DataFrame:
        """The records, with the columns of the table `events`."""
        records = []
        for raw in lines:
            line = raw.decode(errors="replace").lstrip("\ufeff\0 ").rstrip("\r\n")
            if line.startswith("#"):
                self._read_header(line)
            elif line.strip():
                try:
                    record = self._record(line)
                except (
                    ValueError,
                    TypeError,
                    LookupError,
                    AttributeError,
                    ArithmeticError,
                    OSError,
                    RecursionError,
                ):
                    record = UNREADABLE
                if isinstance(record, str):
                    self.skipped[record] += 1
                else:
                    records.append(record | {"event_id": self._id(record, line)})
        return pl.DataFrame(records, _SCHEMA).unique("event_id").with_columns(sensor=pl.lit(self._sensor))

    def _read_header(self, line: str) -> None:
        if line.startswith("#fields") and len(line) > 8:
            self._separator = line[7]
            self._names = line[8:].split(self._separator)

    def _record(self, line: str) -> dict[str, Any] | str:
        if line.startswith("{"):
            fields = json.loads(line)
            return _suricata(fields) if "event_type" in fields else _zeek(fields)
        values = zip(self._names, line.split(self._separator), strict=True)
        return _zeek({name: value for name, value in values if value not in ("-", "(empty)")})

    def _id(self, record: Fields, line: str) -> str:
        """The same line has the same id wherever it is read. Ids sort by time, as flows' do."""
        milliseconds = max((record["last_seen"] - _EPOCH) // timedelta(milliseconds=1), 0)
        return f"{milliseconds:012x}{blake2b(f'{self._sensor} {line}'.encode(), digest_size=8).hexdigest()}"


def _suricata(event: Fields) -> dict[str, Any] | str:
    kind, alert, flow = event["event_type"], event.get("alert", {}), event.get("flow", {})
    if kind not in _EVE_KINDS or "src_ip" not in event:
        return OTHER_KIND
    if alert.get("signature", "").startswith(PREFIX):
        return OWN
    # A flow record's own timestamp is when it was logged. An alert is about its connection so far.
    end = flow["end"] if kind == "flow" and "end" in flow else event["timestamp"]
    times = sorted(map(_time, (flow.get("start", end), end)))
    name = event.get("tls", {}).get("sni") or event.get("quic", {}).get("sni")
    application = event.get("app_proto", None if kind in ("alert", "flow") else kind)
    ends = (event["src_ip"], event.get("src_port"), event["dest_ip"], event.get("dest_port"), event["proto"])
    return _common(SURICATA, event, times, *ends) | {
        "application": None if application == "failed" else _text(application),
        "server_name": _text(name or event.get("http", {}).get("hostname")),
        "signature": _text(alert.get("signature") or f"signature {alert['signature_id']}") if alert else None,
        "signature_id": _number(alert.get("signature_id"), 2**63 - 1),
    }


def _zeek(row: Fields) -> dict[str, Any] | str:
    if "uid" in row and "ts" in row and "conn_state" not in row:
        return OTHER_KIND
    start = _time(row["ts"])
    times = sorted([start, start + timedelta(seconds=float(row.get("duration") or 0))])
    # JSON logs may have the dots in these names replaced.
    ends = [row.get(f"id.{name}", row.get(f"id_{name}")) for name in ("orig_h", "orig_p", "resp_h", "resp_p")]
    protocol = "ipv6-icmp" if row["proto"] == "icmp" and ":" in ends[0] else row["proto"]
    seen = {"application": _text(row.get("service")), "uid": _text(row["uid"])}
    return (
        _common(ZEEK, row, times, *ends, row.get("ip_proto") if protocol == "unknown_transport" else protocol)
        | seen
    )


def _common(source: str, fields: Fields, times: list[datetime], *five: Any) -> dict[str, Any]:
    src_ip, src_port, dst_ip, dst_port, protocol = five
    name = str(protocol).lower()
    return {
        "source": source,
        "first_seen": times[0],
        "last_seen": times[1],
        "community_id": _text(fields.get("community_id")),
        "src_ip": _address(src_ip),
        "src_port": _number(src_port, 0xFFFF),
        "dst_ip": _address(dst_ip),
        "dst_port": _number(dst_port, 0xFFFF),
        "protocol": _number(name, 255) if name.isdigit() else _PROTOCOLS.get(name),
    }


def _time(value: str | float) -> datetime:
    """ISO 8601, or Unix seconds or milliseconds."""
    if isinstance(value, str) and ":" in value:
        time = datetime.fromisoformat(value)
        time = time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    else:
        time = _EPOCH + timedelta(seconds=float(value) / (1000 if float(value) > 1e11 else 1))
    if not 1970 <= time.year < 9999:
        raise ValueError
    return time


@lru_cache(maxsize=1 << 14)
def _address(text: str) -> str:
    """As flows spell it. Suricata writes IPv6 in full."""
    family = AF_INET6 if ":" in text else AF_INET
    return inet_ntop(family, inet_pton(family, text))


def _number(value: Any, largest: int) -> int | None:
    if value is not None and not 0 <= int(value) <= largest:
        raise ValueError
    return None if value is None else int(value)


def _text(value: object) -> str | None:
    """Text that both databases can hold."""
    text = str(value)[:_LONGEST_TEXT].replace("\0", r"\x00")
    return text.encode(errors="backslashreplace").decode() if value else None
