"""A test host: one network namespace and the addresses that it owns."""

import subprocess
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from lab.system import LIFETIME, LabError, call, inside, wait_until


@dataclass(frozen=True)
class Host:
    """Made by `Network.host`."""

    namespace: str
    addresses: tuple[str, ...]
    scratch: Path
    cleanup: ExitStack

    @property
    def address(self) -> str:
        """The first address, which is the source unless a client binds another."""
        return self.addresses[0]

    def each(self) -> list["Host"]:
        """This host once for each of its addresses, as if they were separate machines."""
        return [replace(self, addresses=(address,)) for address in self.addresses]

    def part(self, start: int, stop: int | None = None) -> "Host":
        """This host with a slice of its addresses."""
        return replace(self, addresses=self.addresses[start:stop])

    def folder(self) -> Path:
        """A new folder that servers can read after dropping root. It goes when the network does."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        folder.chmod(0o755)
        return folder

    def drop(self, match: str = "") -> None:
        """Silently drop what arrives for these addresses: all, or an nftables match like `tcp dport 22`."""
        rule = f"ip daddr {{ {', '.join(self.addresses)} }} {match} drop"
        chain = f"chain input {{ type filter hook input priority 0; {rule}; }}"
        call(*inside(self.namespace), "nft", "-f", "-", stdin=f"table ip firewall {{ {chain}; }}\n")

    def throttle(self, kilobits: int) -> None:
        """Limit how much this host sends in a second, like a slow uplink."""
        bucket = f"tbf rate {kilobits}kbit burst 8kb latency 200ms"
        call(*inside(self.namespace), "tc", "qdisc", "add", "dev", "eth0", "root", *bucket.split())

    def run(self, *command: str | Path, seconds: float = 30) -> subprocess.CompletedProcess[str]:
        """Run a command here to its end, or for `seconds` at most. The caller judges its exit status."""
        return subprocess.run(
            self._confined(command, seconds),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )

    def serve(self, *command: str | Path, port: int) -> None:
        """Start a server that runs until the network closes, and wait until it listens on `port`."""
        log = self.folder() / "log"
        with log.open("w") as output:
            process = subprocess.Popen(
                self._confined(command, LIFETIME), stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        self.cleanup.callback(process.wait)
        self.cleanup.callback(process.kill)
        wait_until(lambda: process.poll() is not None or self._listens(port))
        if not self._listens(port):
            raise LabError(f"no server came up on {self.address}:{port}: {log.read_text().strip()}")

    def _listens(self, port: int) -> bool:
        return bool(call(*inside(self.namespace), "ss", "-Hlntu", f"sport = :{port}"))

    def _confined(self, command: tuple[str | Path, ...], seconds: float) -> list[str | Path]:
        # `timeout` is the init of a new PID namespace, so whatever the command forks dies with it.
        jail = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
        return [*inside(self.namespace), *jail, "timeout", "--signal=KILL", str(seconds), *command]
