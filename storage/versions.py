"""The store's format: which one a database has, and the migrations between them.

Migrations are numbered files, so that a query can check the format without importing Alembic.
"""

from pathlib import Path

from sqlalchemy import Connection, column, inspect, select, table

from storage.engines import is_sqlite
from storage.errors import StoreError

MIGRATIONS = Path(__file__).with_name("migrations")
VERSION_TABLE = "flowcert_version"
_VERSION = select(table(VERSION_TABLE, column("version_num")))


def current() -> str:
    """The format that this release reads and writes."""
    return max(path.name[:4] for path in MIGRATIONS.glob("versions/[0-9]*.py"))


def stored(db: Connection) -> str | None:
    """The format of the store in this database, if it holds one."""
    return db.scalar(_VERSION) if inspect(db).has_table(VERSION_TABLE) else None


def require_known(version: str | None, name: str) -> str:
    """Refuse what no migration of this release can start from."""
    if version is None:
        raise StoreError(f"there is no flowcert store at {name}: `flowcert ingest` makes one")
    if version > current():
        raise StoreError(f"{name} was written by a newer flowcert (format {version}): upgrade flowcert")
    return version


def require_current(version: str | None, name: str) -> None:
    """Refuse any format but this release's."""
    if require_known(version, name) < current():
        raise StoreError(f"{name} has an older format ({version}): run `flowcert db upgrade`")


def require_unchanged(db: Connection, opened_as: str, name: str) -> None:
    """Keep a process that was left running from writing to a store that has been migrated under it."""
    if db.scalar(_VERSION) != opened_as:
        raise StoreError(
            f"{name} has been upgraded by a newer flowcert: upgrade this one, and start it again"
        )


def create(db: Connection, name: str) -> None:
    """Lay out a store, unless another process just has."""
    if stored(db) is None:
        if is_sqlite(db) and inspect(db).get_table_names():
            raise StoreError(f"{name} is another program's database: name a new file")
        migrate(db)


def migrate(db: Connection) -> None:
    """Apply the missing migrations inside the caller's transaction."""
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
