"""Fixtures for any test: whatever takes `db` or `store` runs on SQLite and on PostgreSQL."""

import os

import pytest

from lab import postgres
from storage.store import Store


@pytest.fixture(scope="session")
def postgres_server():
    if not postgres.programs():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the PostgreSQL server is not installed")
    with postgres.running() as server:
        yield server


@pytest.fixture
def postgres_db(postgres_server):
    url = postgres_server.new_database()
    yield url
    postgres_server.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")


@pytest.fixture
def sqlite_db(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture(params=["sqlite", "postgres"])
def db(request):
    """What a user gives to --db. There is no store there yet."""
    return request.getfixturevalue(f"{request.param}_db")


@pytest.fixture
def store(db):
    with Store.open(db, create=True) as opened:
        yield opened
