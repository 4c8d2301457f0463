"""A copy of a whole store, safe to take while others write."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

from sqlalchemy import URL

from storage.engines import create_private_file
from storage.errors import StoreError
from storage.location import Location


def back_up(location: Location, target: Path) -> None:
    """Write a new file: a SQLite database, or an archive for pg_restore."""
    create_private_file(target)
    try:
        if location.path:
            _copy_sqlite(location.path, target)
        else:
            _dump_postgresql(location.url, target)
    except BaseException:
        target.unlink()
        raise


def _copy_sqlite(path: Path, target: Path) -> None:
    try:
        with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(target)) as copy:
            source.backup(copy)
    except sqlite3.Error as error:
        raise StoreError(f"the backup to {target} failed: {error}") from error


def _dump_postgresql(url: URL, target: Path) -> None:
    if not shutil.which("pg_dump"):
        raise StoreError("a backup needs pg_dump: install PostgreSQL's client programs")
    # Any user can read a command line, so the password travels in the environment.
    password = url.password or url.query.get("password")
    query = {name: value for name, value in url.query.items() if name != "password"}
    public = URL.create("postgresql", url.username, None, url.host, url.port, url.database, query)
    dump = subprocess.run(
        ["pg_dump", "--format=custom", "--no-password", f"--file={target}", f"--dbname={public}"],
        env=os.environ | ({"PGPASSWORD": str(password)} if password else {}),
        capture_output=True,
        text=True,
    )
    if dump.returncode:
        raise StoreError(f"the backup to {target} failed: {' '.join(dump.stderr.split())}")
