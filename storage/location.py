"""Where a store is: a SQLite file or a PostgreSQL database."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from storage.errors import StoreError

_EXAMPLE = "postgresql://user:password@host/database"


@dataclass(frozen=True)
class Location:
    """A store's URL, and a name for it that is safe to show."""

    url: URL = field(repr=False)
    name: str
    path: Path | None = None

    @classmethod
    def parse(cls, db: str) -> Self:
        """Read a path or a URL. Text that cannot be read is never repeated: it may hold a password."""
        if "://" not in db:
            if re.search(r"password=|^postgres(ql)?:|^[^/]*:.*@", db, re.IGNORECASE):
                raise StoreError(f"give a PostgreSQL database as a URL, like {_EXAMPLE}")
            return cls._file(db)
        try:
            url = make_url(db)
        except (ArgumentError, ValueError):
            raise StoreError(f"the database URL cannot be read: write it like {_EXAMPLE}") from None
        if url.get_backend_name() == "sqlite":
            return cls._file(url.database or "")
        if url.get_backend_name() not in ("postgresql", "postgres"):
            raise StoreError(f"{url.get_backend_name()} is not supported: use SQLite or PostgreSQL")
        # Otherwise a part of the password would be taken for the host, and shown.
        if db.count("@") > 1 or ("@" in db and "password=" in db.partition("@")[0]):
            raise StoreError("the database URL has an @ in a name or password: write it as %40")
        name = URL.create("postgresql", url.username, None, url.host, url.port, url.database)
        return cls(url.set(drivername="postgresql+psycopg"), str(name))

    @classmethod
    def _file(cls, name: str) -> Self:
        if name in ("", ":memory:"):
            raise StoreError("a store in memory would be lost at once: name a file")
        path = Path(name).expanduser().absolute()
        return cls(URL.create("sqlite", database=str(path)), name, path)
