"""An open store. The other modules here are functions of one of its transactions."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from storage import engines, versions
from storage.errors import StoreError
from storage.location import Location

_CAUSES = {
    "SQLITE_BUSY": "is locked by another program",
    "55P03": "is locked by another program",
    "SQLITE_READONLY": "is read-only",
    "25006": "is read-only",
    "SQLITE_FULL": "cannot grow: the disk is full",
    "53100": "cannot grow: the disk is full",
    "SQLITE_NOTADB": "is not a SQLite database",
    "SQLITE_CORRUPT": "is damaged",
}


class Store:
    """Hands out transactions, and turns the database's failures into one line."""

    def __init__(self, db: str, busy_timeout: float = 30) -> None:
        self.location = Location.parse(db)
        self._engine = engines.make_engine(self.location, busy_timeout)
        self._format: str | None = None  # As it was opened.

    @classmethod
    @contextmanager
    def open(cls, db: str, *, create: bool = False, busy_timeout: float = 30) -> Iterator[Self]:
        """Open a store of this release's format. One of another format is refused, and never changed."""
        store = cls(db, busy_timeout)
        try:
            if create:
                store._create()
            store._format = store.version()
            versions.require_current(store._format, store.location.name)
            yield store
        finally:
            store.close()

    def close(self) -> None:
        self._engine.dispose()

    def version(self) -> str | None:
        """The number of the last migration applied, or None where there is no store."""
        if self.location.path and not self.location.path.exists():
            return None
        with self.read() as db:
            return versions.stored(db)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A snapshot, which blocks no writer."""
        with self._plain_errors(), self._engine.connect() as db:
            engines.begin_read(db)
            yield db

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that commits whole or not at all. Keep it short: other writers wait."""
        with self._plain_errors(), self._engine.begin() as db:
            engines.begin_write(db)
            if self._format:
                versions.require_unchanged(db, self._format, self.location.name)
            yield db

    def _create(self) -> None:
        if self.location.path:
            with self._plain_errors():
                engines.prepare_sqlite_file(self.location.path)
        if self.version() is None:
            with self.write() as db:
                versions.create(db, self.location.name)

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except (DBAPIError, self._engine.dialect.loaded_dbapi.Error) as error:
            raise StoreError(f"{self.location.name} {_cause(getattr(error, 'orig', error))}") from error


def _cause(error: BaseException) -> str:
    if isinstance(error, sqlite3.Error):
        code = "_".join(getattr(error, "sqlite_errorname", "").split("_")[:2])
    else:
        code = getattr(error, "sqlstate", "")
    first_line = str(error).partition("\n")[0]
    return _CAUSES.get(code, f"cannot be used: {first_line}")
