"""Alerts as Suricata's EVE JSON. docs/integrations.md lists the signature ids, which never change."""

import json
import math
import os
import zlib
from collections.abc import Mapping
from datetime import UTC, datetime
from hashlib import blake2b
from pathlib import Path
from typing import Any

from sensor.wording import protocol_name

Row = Mapping[str, Any]

PREFIX = "FLOWCERT "
# Each class's signature id and its category, in the words of Suricata's classification.config.
SIGNATURES = {
    "Normal": (1_970_000, "Unknown Traffic"),  # An alert that abstained or was overturned.
    "Probe": (1_970_001, "Detection of a Network Scan"),
    "DoS": (1_970_002, "Detection of a Denial of Service Attack"),
    "CredentialAccess": (1_970_003, "Attempted User Privilege Gain"),
    "Exploitation": (1_970_004, "Misc Attack"),
}
_OTHER_CLASSES = 1_971_000
_SEVERITIES = {"critical": 1, "high": 1, "medium": 2, "low": 3}
_PROTOCOLS = {58: "IPv6-ICMP"}
_WITH_PORTS = (6, 17, 132)
_OF_THE_ALERT = ("flow_id", "incident_id", "status", "reason", "predicted", "direction", "threat", "model_id")
_OF_THE_PROOF = ("target", "votes", "samples", "sigma", "alpha", "early_stopped", "seed")
_OF_THE_INCIDENT = ("status", "alerts", "certified", "sources", "targets", "ports", "first_seen", "last_seen")


def event(alert: Row, incident: Row | None = None, sequence: int = 1) -> dict[str, Any]:
    """One alert. With its `incident`, it stands for all of that one's alerts, for the `sequence`th time."""
    label, severity = (incident or alert)["label"], (incident or alert)["severity"]
    signature_id, category = SIGNATURES.get(label) or (_OTHER_CLASSES + zlib.crc32(label.encode()) % 1000, "")
    metadata = {name: alert.get(name) for name in (*_OF_THE_ALERT, *_OF_THE_PROOF)}
    metadata |= {name: _rounded_down(alert.get(name)) for name in ("radius", "bound")}
    metadata |= {"class": label, "severity": severity, "muted": alert["muted"] or None}
    if incident:
        metadata |= {f"incident_{name}": incident[name] for name in _OF_THE_INCIDENT}
        metadata |= {"count": incident["alerts"], "sequence": sequence}
    has_ports, protocol = alert["protocol"] in _WITH_PORTS, alert["protocol"]
    flow = {
        "pkts_toserver": alert["fwd_packets"],
        "pkts_toclient": alert["bwd_packets"],
        "bytes_toserver": alert["fwd_bytes"],
        "bytes_toclient": alert["bwd_bytes"],
        "start": _time(alert["first_seen"]),
        "end": _time(alert["last_seen"]),
    }
    fields = {
        "timestamp": _time(alert["last_seen"]),
        "flow_id": int.from_bytes(blake2b(alert["flow_id"].encode(), digest_size=6).digest()),
        "event_type": "alert",
        "src_ip": alert["src_ip"],
        "src_port": alert["src_port"] if has_ports else None,
        "dest_ip": alert["dst_ip"],
        "dest_port": alert["dst_port"] if has_ports else None,
        "proto": _PROTOCOLS.get(protocol, protocol_name(protocol).upper().removeprefix("IP ")) or None,
        "community_id": alert["community_id"],
        "host": alert["sensor"],
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": signature_id,
            "rev": 1,
            "signature": PREFIX + ("Undecided" if label == "Normal" else label),
            "category": category,
            "severity": min(_SEVERITIES[severity] + (alert["status"] != "certified"), 3),
            "metadata": {name: [_text(value)] for name, value in _known(metadata).items()},
        },
        "flow": _known(flow),
    }
    return _known(fields)


class EveFile:
    """The file is opened for each event, so a rotation needs no signal and loses nothing."""

    name = "eve"
    tells_weak = tells_updates = True

    def __init__(self, path: Path) -> None:
        self.path = path

    def reopen(self) -> None:
        """Make the file if it has been moved away."""
        os.close(self._open())

    def send(self, incident: Row, alert: Row, sequence: int) -> None:
        line = json.dumps(event(alert, incident, sequence), separators=(",", ":")).encode() + b"\n"
        handle = self._open()
        try:
            while line:
                line = line[os.write(handle, line) :]
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path)) from None
        finally:
            os.close(handle)

    def _open(self) -> int:
        """Open for appending, at the start of a line even if a full disk has cut the last one short."""
        handle = os.open(self.path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o640)
        try:
            if (size := os.fstat(handle).st_size) and os.pread(handle, 1, size - 1) != b"\n":
                os.write(handle, b"\n")
        except OSError as error:
            os.close(handle)
            raise OSError(error.errno, error.strerror, str(self.path)) from None
        return handle


def _time(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%f}+0000"


def _text(value: object) -> str:
    if isinstance(value, datetime):
        return _time(value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def _rounded_down(value: float | None) -> float | None:
    """What is shown must be proved."""
    return value and math.floor(value * 10_000) / 10_000


def _known(fields: Row) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
