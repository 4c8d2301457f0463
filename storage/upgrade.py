"""Brings a store to this release's format. Nothing else ever migrates one."""

from datetime import UTC, datetime
from pathlib import Path

from storage import versions
from storage.backup import back_up
from storage.engines import is_sqlite
from storage.store import Store


def upgrade(store: Store, backup: Path | None = None) -> Path | None:
    """Back up, then migrate in one transaction. Returns the backup, or None if the format was current."""
    version = versions.require_known(store.version(), store.location.name)
    if version == versions.current():
        return None
    backup = backup or _backup_path(store, version)
    with store.write() as db:  # Other writers wait from here on, so the backup lacks nothing.
        if not is_sqlite(db):
            db.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        back_up(store.location, backup)
        versions.migrate(db)
    return backup


def _backup_path(store: Store, version: str) -> Path:
    ending = f"format-{version}.{datetime.now(UTC):%Y%m%dT%H%M%S}.backup"
    return Path(f"{store.location.path or Path.cwd() / 'flowcert'}.{ending}")
