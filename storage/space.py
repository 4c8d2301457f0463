"""How much room a store takes, and giving back what deleted rows held."""

from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from storage import counters
from storage.engines import is_sqlite
from storage.store import Store

# PostgreSQL's files do not shrink, but their free space is used again. So rows are counted, at these sizes.
_FLOW_BYTES = 800
_OTHER_ROWS = """
SELECT coalesce(sum(n_live_tup * CASE relname WHEN 'events' THEN 400 WHEN 'alerts' THEN 350 ELSE 220 END), 0)
FROM pg_stat_user_tables WHERE relname IN ('events', 'event_links', 'alerts', 'tallies')"""
_PATIENCE_MS = 500
_PAGES_AT_ONCE = 1024


def used(db: Connection) -> int:
    """The bytes that hold data: exact on SQLite, an estimate on PostgreSQL."""
    if is_sqlite(db):
        return (_pragma(db, "page_count") - _pragma(db, "freelist_count")) * _pragma(db, "page_size")
    totals = counters.read(db)
    flows = sum(totals[status] for status in counters.STATUSES)
    return flows * _FLOW_BYTES + int(db.exec_driver_sql(_OTHER_ROWS).scalar_one())


def on_disk(path: Path) -> tuple[int, int]:
    """The sizes of a SQLite file and of its write-ahead log."""
    log = Path(f"{path}-wal")
    return path.stat().st_size, log.stat().st_size if log.exists() else 0


def shrink(store: Store, size: int) -> None:
    """Cut free pages off a SQLite file until it has this size, a few megabytes at a time."""
    with store.read() as db:
        excess = _pragma(db, "page_count") - size // _pragma(db, "page_size")
        pages = min(excess, _pragma(db, "freelist_count"))
    for left in range(pages, 0, -_PAGES_AT_ONCE):
        _script(store, f"PRAGMA incremental_vacuum({min(left, _PAGES_AT_ONCE)})")


def empty_log(store: Store) -> None:
    """Move SQLite's log into its file. A client that is reading prevents that, and is not waited for."""
    with store.read() as db:
        usual = _pragma(db, "busy_timeout")
    hasty = f"PRAGMA busy_timeout = {_PATIENCE_MS}; PRAGMA wal_checkpoint(TRUNCATE)"
    _script(store, f"PRAGMA wal_checkpoint(PASSIVE); {hasty}; PRAGMA busy_timeout = {usual}")


def _pragma(db: Connection, name: str) -> int:
    return int(db.exec_driver_sql(f"PRAGMA {name}").scalar_one())


def _script(store: Store, script: str) -> None:
    """Run statements outside any transaction, which `executescript` ends, and each to its last step."""
    with store.read() as db:
        connection: Any = db.connection.driver_connection
        connection.executescript(script)
