"""A server's private view of the file system, with an account that the machine does not have."""

import shlex
import shutil
from pathlib import Path
from string import Template

from lab.host import Host
from lab.site import write_site
from lab.system import call

USER = "alice"
PASSWORD = "only-in-the-lab"
USER_ID = 47000
CONFIGS = Path(__file__).parent / "configs"


class Sandbox:
    """The files of one server. Its mounts are private to it, so the machine's own stay as they are."""

    def __init__(self, host: Host) -> None:
        self.host = host
        self.folder = host.folder()
        self._steps = [
            "mount -t tmpfs -o mode=755 lab /run",
            "mount -t tmpfs lab /var/log",
            "mkdir /run/sshd",
        ]
        self._cover("/etc/resolv.conf", "nameserver 127.0.0.1\n")

    def add_site(self) -> Path:
        """Write the lab's pages into `site`."""
        return write_site(self.folder / "site")

    def add_account(self) -> Path:
        """Let USER log in with PASSWORD, and return the home folder."""
        home = self.add_site()
        shutil.chown(home, USER_ID, USER_ID)
        entry = f"{USER}:x:{USER_ID}:{USER_ID}::{home}:/bin/sh\n"
        self._cover("/etc/passwd", Path("/etc/passwd").read_text() + entry)
        self._cover("/etc/shadow", f"{USER}:{call('openssl', 'passwd', '-6', PASSWORD).strip()}:::::::\n")
        return home

    def add_certificate(self) -> None:
        """Write a self-signed `certificate.pem` and its `key.pem`."""
        request = "openssl req -x509 -newkey rsa:2048 -noenc -subj /CN=example.test"
        call(*request.split(), "-keyout", self.folder / "key.pem", "-out", self.folder / "certificate.pem")

    def config(self, name: str, **values: object) -> Path:
        """Fill in one of the templates in lab/configs."""
        template = Template((CONFIGS / f"{name}.conf").read_text())
        path = self.folder / f"{name}.conf"
        path.write_text(template.substitute(values, folder=self.folder))
        return path

    def prepare(self, shell_line: str) -> None:
        """Run this behind the private mounts, before the server starts."""
        self._steps.append(shell_line)

    def serve(self, *command: str | Path, port: int) -> None:
        """Start the server behind the private mounts."""
        self.host.serve("sh", "-c", " && ".join([*self._steps, 'exec "$@"']), "sh", *command, port=port)

    def _cover(self, target: str, text: str) -> None:
        source = self.folder / Path(target).name
        source.write_text(text)
        self.prepare(shlex.join(["mount", "--bind", str(source), target]))
