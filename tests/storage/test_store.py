import shutil
import sqlite3
import subprocess
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect, text

from storage import counters, schema, versions, views
from storage.backup import back_up
from storage.errors import StoreError
from storage.location import Location
from storage.store import Store
from storage.upgrade import upgrade
from tests.sensor.factories import add, flows, sql

NEXT_MIGRATION = """
from alembic import op
revision, down_revision = "9000", "{}"
def upgrade():
    op.execute("ALTER TABLE captures ADD COLUMN note TEXT")
    op.execute("{}")
"""


@pytest.fixture
def next_release(tmp_path, monkeypatch):
    """Adds a migration that ends with a statement."""

    def release(statement="SELECT 1"):
        folder = shutil.copytree(versions.MIGRATIONS, tmp_path / "migrations")
        (folder / "versions/9000_next.py").write_text(NEXT_MIGRATION.format(versions.current(), statement))
        monkeypatch.setattr(versions, "MIGRATIONS", folder)

    return release


def bump(store):
    with store.write() as db:
        counters.add(db, {"revision": 1})


def test_the_migrations_make_the_declared_tables_and_views(store):
    with store.read() as db:
        context = MigrationContext.configure(db, opts={"version_table": versions.VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []
        for view in (views.verdicts, views.certified_alerts, views.uncertified_alerts, views.incidents):
            assert [column["name"] for column in inspect(db).get_columns(view.name)] == view.c.keys()


def test_a_query_creates_nothing(db, tmp_path):
    with pytest.raises(StoreError, match="no flowcert store"), Store.open(db):
        pass
    assert not list(tmp_path.iterdir())


def test_rivals_create_one_store_and_lose_no_write(db):
    def start(_):
        with Store.open(db, create=True) as store:
            bump(store)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(start, range(4)))
    with Store.open(db) as store:
        assert sql(store, "SELECT value FROM counters WHERE name = 'revision'") == [(4,)]


def test_a_failed_transaction_leaves_nothing(store):
    with pytest.raises(StoreError), store.write() as db:
        counters.add(db, {"revision": 1})
        db.execute(text("SELECT * FROM nowhere"))
    assert sql(store, "SELECT sum(value) FROM counters") == [(0,)]


def test_a_reader_keeps_its_snapshot_and_blocks_no_writer(store):
    with store.read() as db:
        before = counters.read(db)
        bump(store)
        assert counters.read(db) == before


def test_a_locked_store_says_so_and_can_still_be_read(store, db):
    with store.write(), Store.open(db, create=True, busy_timeout=0.05) as other:
        assert sql(other, "SELECT count(*) FROM verdicts") == [(0,)]
        with pytest.raises(StoreError, match=r"is locked by another program$"):
            bump(other)


def test_a_read_only_store_says_so_and_can_still_be_read(store, db):
    store.close()
    if path := store.location.path:
        with path.open("r+b") as file:  # Root ignores permissions, but not the header's write version.
            file.seek(18)
            file.write(b"\x03")
    else:
        db += "?options=-c%20default_transaction_read_only%3Don"
    with Store.open(db, create=True) as frozen:
        assert sql(frozen, "SELECT count(*) FROM verdicts") == [(0,)]
        with pytest.raises(StoreError, match=r"is read-only$"):
            bump(frozen)


def test_a_full_sqlite_store_says_so(sqlite_db):
    with Store.open(sqlite_db, create=True) as store:
        with store.write() as db:
            db.exec_driver_sql("PRAGMA max_page_count = 1")
        with pytest.raises(StoreError, match="the disk is full"):
            add(store, flows(2000))
        assert sql(store, "SELECT count(*) FROM flows") == [(0,)]


def test_a_sqlite_store_is_in_wal_mode_and_private(sqlite_db):
    with Store.open(sqlite_db, create=True) as store:
        assert sql(store, "PRAGMA journal_mode") == [("wal",)]
        assert sql(store, "PRAGMA synchronous") == [(2,)]  # Triage that was confirmed outlasts a power cut.
        assert not any(path.stat().st_mode & 0o007 for path in Path(sqlite_db).parent.iterdir())


def test_other_files_are_refused_untouched(tmp_path):
    notes, theirs = tmp_path / "notes.txt", tmp_path / "theirs.db"
    notes.write_text("not a database\n" * 20)
    with closing(sqlite3.connect(theirs)) as connection:
        connection.execute("CREATE TABLE mine (x)")
    for path, cause in ((notes, "not a SQLite database"), (theirs, "another program's database")):
        before = path.read_bytes()
        with pytest.raises(StoreError, match=cause), Store.open(str(path), create=True):
            pass
        assert path.read_bytes() == before


def test_a_newer_store_is_refused(store, db):
    with store.write() as connection:
        connection.execute(text("UPDATE flowcert_version SET version_num = '9999'"))
    with pytest.raises(StoreError, match="newer flowcert"), Store.open(db, create=True):
        pass
    with pytest.raises(StoreError, match="newer flowcert"):
        upgrade(store)


def test_only_upgrade_migrates_and_it_backs_up_first(store, db, next_release, tmp_path):
    add(store, flows(3))
    old, backup = store.version(), tmp_path / "backup"
    assert upgrade(store, backup) is None
    next_release()
    with pytest.raises(StoreError, match="flowcert db upgrade"), Store.open(db, create=True):
        pass
    assert store.version() == old
    assert upgrade(store, backup) == backup
    with Store.open(db) as upgraded:
        assert sql(upgraded, "SELECT count(*) FROM verdicts") == [(3,)]
    if store.location.path:
        with closing(sqlite3.connect(backup)) as copy:
            copied = "".join(copy.iterdump())
    else:
        copied = subprocess.check_output(["pg_restore", "--file=-", backup], text=True)
    assert "10.0.0.9" in copied
    assert "note" not in copied


def test_a_failed_upgrade_changes_nothing(store, next_release, tmp_path):
    old = store.version()
    next_release("SELECT * FROM nowhere")
    with pytest.raises(StoreError):
        upgrade(store, tmp_path / "backup")
    assert store.version() == old
    with store.read() as db:
        assert "note" not in [column["name"] for column in inspect(db).get_columns("captures")]


def test_a_backup_replaces_no_file(store, tmp_path):
    precious = tmp_path / "precious"
    precious.write_text("mine")
    with pytest.raises(FileExistsError):
        back_up(store.location, precious)
    assert precious.read_text() == "mine"


def test_a_server_that_comes_back_is_used_again(postgres_server, postgres_db):
    with Store.open(postgres_db, create=True) as store:
        postgres_server.stop()
        try:
            with pytest.raises(StoreError, match="cannot be used") as failure:
                bump(store)
        finally:
            postgres_server.start()
        assert "\n" not in str(failure.value)
        bump(store)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://flowcert:hunter2@{host}/postgres",
        "postgres://flowcert@{host}/postgres?password=hunter2",
        "postgresql://flowcert:hunter2@{host}/postgres?nonsense=1",
        "postgresql://flowcert:x@hunter2@{host}/postgres",
        "postgresql://{host}/postgres?password=x@hunter2",
        "postgresql://flowcert:hunter2/postgres",
        "postgresql:/flowcert:hunter2@{host}/postgres",
        "mysql://flowcert:hunter2@{host}/postgres",
        "host={host} password=hunter2",
        "flowcert:hunter2@{host}/postgres",
    ],
)
def test_no_error_holds_the_password(postgres_server, url, caplog):
    caplog.set_level("DEBUG")
    with (
        pytest.raises(StoreError) as failure,
        Store.open(url.format(host=f"127.0.0.1:{postgres_server.port}")),
    ):
        pass
    assert "hunter2" not in "".join(traceback.format_exception(failure.value)) + caplog.text


def test_a_location_shows_no_password():
    assert "hunter2" not in repr(Location.parse("postgresql://me:hunter2@127.0.0.1/db?sslpassword=hunter2"))
