"""A named piece of traffic, and how it becomes a capture."""

import lzma
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from lab.headers import headers_only
from lab.network import Network
from lab.stage import Stage


@dataclass(frozen=True)
class Filter:
    """Which flows carry an attack's label: `*` is any, `;` separates values, addresses may be CIDRs."""

    attacker: str = ""
    victim: str = ""
    proto: str = ""
    victim_port: str = ""


@dataclass(frozen=True)
class Scenario:
    """`script` makes hosts, starts servers and fills the timetable. Its docstring describes the capture."""

    name: str
    script: Callable[[Stage], None]
    label: str = "Normal"
    filter: Filter = field(default_factory=Filter)
    seconds: float = 120

    @property
    def file(self) -> str:
        """The name of the compressed capture."""
        return f"{self.name}.pcap.xz"

    def capture(self, path: Path) -> None:
        """Play the script on a network of its own, seeded by the name, into a pcap file."""
        with Network() as network:
            stage = Stage(network, self.seconds, seed=self.name)
            self.script(stage)
            with network.record(path):
                stage.play()

    def record(self, folder: Path) -> None:
        """Capture, keep the headers, and compress. A failure leaves the earlier recording as it was."""
        with tempfile.NamedTemporaryFile() as plain:
            self.capture(Path(plain.name))
            (folder / self.file).write_bytes(lzma.compress(headers_only(plain.read())))
