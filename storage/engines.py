"""Connections to SQLite and PostgreSQL, set up to behave alike: many readers, one writer at a time."""

import fcntl
import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, create_engine, event

from storage.location import Location

_WRITE_LOCK = int.from_bytes(b"flowcert")


def make_engine(location: Location, busy_timeout: float) -> Engine:
    """An engine that creates nothing, and that waits this many seconds for another writer."""
    if path := location.path:
        return create_engine(location.url, creator=lambda: _connect_sqlite(path, busy_timeout))
    engine = create_engine(
        location.url.set(query={"connect_timeout": "10", "client_encoding": "utf8", **location.url.query}),
        connect_args={"prepare_threshold": None},  # A plan made for an empty table would outlive it.
        pool_pre_ping=True,
    )

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _record: object) -> None:
        milliseconds = max(1, round(busy_timeout * 1000))
        connection.execute(f"SET lock_timeout = {milliseconds}")
        connection.execute("SET TIME ZONE 'UTC'; SET DateStyle = ISO; SET jit = off")
        connection.commit()

    return engine


def begin_read(db: Connection) -> None:
    """Start a transaction that sees one state of the store."""
    if is_sqlite(db):
        db.exec_driver_sql("BEGIN")
    else:
        db.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")


def begin_write(db: Connection) -> None:
    """Start a transaction that excludes other writers. So none deadlock, and revisions commit in order."""
    if is_sqlite(db):
        db.exec_driver_sql("BEGIN IMMEDIATE")
    else:
        # A writer whose machine has vanished must not keep the lock.
        db.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '2min'")
        db.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_WRITE_LOCK})")


def is_sqlite(db: Connection) -> bool:
    return db.dialect.name == "sqlite"


def create_private_file(path: Path) -> None:
    """Create an empty file that only its owner and group can read."""
    os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o660))


def prepare_sqlite_file(path: Path) -> None:
    """Make an empty database, unless there is one. Its journal files inherit its permissions."""
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # SQLite does not wait for a rival when it changes journal mode.
        with suppress(FileExistsError):
            create_private_file(path)
        if path.stat().st_size == 0:
            path.chmod(path.stat().st_mode & 0o770)
            with closing(sqlite3.connect(path)) as connection:
                connection.executescript("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")
    finally:
        os.close(folder)


def _connect_sqlite(path: Path, busy_timeout: float) -> sqlite3.Connection:
    # Readers of a WAL database need files beside it. With no log there, no one is writing.
    archived = not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists()
    connection = sqlite3.connect(
        f"{path.as_uri()}?{'mode=ro&immutable=1' if archived else 'mode=rw'}",
        uri=True,
        timeout=busy_timeout,
        isolation_level=None,
        check_same_thread=False,
    )
    connection.executescript(
        "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;"
        "PRAGMA cache_size = -65536; PRAGMA journal_size_limit = 67108864"
    )
    return connection
