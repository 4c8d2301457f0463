"""A throw-away PostgreSQL server on loopback, for tests and benchmarks."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg

# PostgreSQL refuses to run as root.
_ACCOUNT = "postgres" if os.geteuid() == 0 else None


def programs() -> Path | None:
    """The folder of the server's programs, which Debian keeps off the PATH."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found).resolve().parent if found else None


@dataclass(frozen=True)
class Server:
    folder: Path
    port: int
    password: str

    def url(self, database: str) -> str:
        return f"postgresql://flowcert:{self.password}@127.0.0.1:{self.port}/{database}"

    def new_database(self) -> str:
        """The URL of an empty database."""
        name = f"store_{secrets.token_hex(4)}"
        self.execute(f"CREATE DATABASE {name} STRATEGY file_copy")
        return self.url(name)

    def execute(self, statement: str) -> None:
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement.encode())

    def start(self) -> None:
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "--log=log", f"--options={options}")

    def stop(self) -> None:
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def initialise(self) -> None:
        (self.folder / "password").write_text(self.password)
        if _ACCOUNT:
            for path in (self.folder, self.folder / "password"):
                shutil.chown(path, _ACCOUNT)
        login = ("--username=flowcert", "--pwfile=password", "--auth=scram-sha-256")
        self._run("initdb", *login, "--encoding=UTF8", "--no-locale", "--no-sync")

    def _run(self, program: str, *arguments: str) -> None:
        command = [f"{programs()}/{program}", "--pgdata=data", *arguments]
        subprocess.run(command, cwd=self.folder, user=_ACCOUNT, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def running() -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory(prefix="flowcert-postgres-") as folder:
        server = Server(Path(folder), port, secrets.token_hex(12))
        server.initialise()
        server.start()
        try:
            yield server
        finally:
            server.stop()
