"""What a new release does with the stores and models of an old one, and an old release with a new one's."""

import gzip
import json
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
import typer
from sqlalchemy import MetaData, select, text

from certifier.folder import DEFAULT_MODEL, FORMAT, SPEC_FILE, ModelSpec
from sensor.cli import app
from storage import upgrade, versions
from storage.errors import StoreError
from storage.store import Store
from tests.certifier.traffic import corpus_in, save, scan
from tests.sensor.factories import sql

RELEASED = Path(__file__).with_name("released") / "format-0001"
# What each command needs besides its store and its model.
ARGUMENTS = {
    "analysts add": "ann",
    "analysts remove": "ann",
    "attack": "a-scan.pcap",
    "console": "--port 0",
    "db backup": "new",
    "evaluate": "manifest.csv",
    "ingest": "a-scan.pcap",
    "join": "empty",
    "models export": "-o new",
    "mutes add": "--port 22 --reason known",
    "mutes load": "empty",
    "mutes remove": "1",
    "packets": "1 -o new",
    "run": "--watch . --listen off",
    "show": "0" * 18,
    "triage": "false 1",
    "tune": "-o new --db flowcert.db",
}


def commands_with(parameter, group=None, path=""):
    """Every command that has this parameter, so that a new one is tested too."""
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands_with(parameter, command, f"{path}{name} ")
        elif any(each.name == parameter for each in command.params):
            yield path + name


@pytest.fixture
def refused(flowcert, tmp_path, monkeypatch):
    """Asserts that each command ends in one line with the cause, and writes no file."""
    corpus_in(tmp_path)
    (tmp_path / "empty").touch()
    monkeypatch.setattr("signal.signal", lambda *_: None)  # `run` would take over this process.
    monkeypatch.setattr("sensor.daemon.logs.start_logging", lambda _: None)

    def check(cause, commands, *options):
        before = set(tmp_path.iterdir())
        for command in commands:
            ran = flowcert(*command.split(), *ARGUMENTS.get(command, "").split(), *options)
            assert (ran.code, ran.out, ran.err.count("\n"), cause in ran.err) == (1, "", 1, True), (
                command,
                ran,
            )
        assert set(tmp_path.iterdir()) == before

    return check


def dump(db):
    if "://" not in db:
        return Path(db).read_bytes()
    return re.sub(rb"\\(un)?restrict .*", b"", subprocess.check_output(["pg_dump", db]))


@pytest.fixture
def first_format(db, tmp_path_factory, monkeypatch):
    """The store that was kept from format 0001, on either database."""
    scratch = tmp_path_factory.mktemp("first")
    (scratch / "store.db").write_bytes(gzip.decompress((RELEASED / "store.db.gz").read_bytes()))
    if "://" not in db:
        return str(shutil.copy(scratch / "store.db", db))
    shutil.copytree(versions.MIGRATIONS, scratch / "migrations", ignore=shutil.ignore_patterns("000[2-9]_*"))
    with monkeypatch.context() as then:
        then.setattr(versions, "MIGRATIONS", scratch / "migrations")
        with (
            Store.open(str(scratch / "store.db")) as source,
            Store.open(db, create=True) as copy,
            source.read() as reading,
            copy.write() as writing,
        ):
            (kept := MetaData()).reflect(reading)
            (made := MetaData()).reflect(writing)
            for table in made.sorted_tables:
                writing.execute(table.delete())
                if rows := reading.execute(select(kept.tables[table.name])).mappings().all():
                    writing.execute(table.insert(), rows)
    return db


def test_an_older_store_is_migrated_by_db_upgrade_alone_and_after_a_backup(
    flowcert, refused, first_format, tmp_path
):
    db, before = first_format, dump(first_format)
    others = [command for command in commands_with("db") if command not in ("db upgrade", "db backup")]
    refused("run `flowcert db upgrade`", [each for each in others if each != "models export"], "--db", db)
    assert flowcert("db", "upgrade", "--db", db, "--backup", "nowhere/backup").code == 1
    assert dump(db) == before

    said = flowcert("db", "upgrade", "--db", db).out
    [backup] = tmp_path.glob("*.backup")
    assert backup.name in "".join(said.split())
    if "://" in db:
        copied = subprocess.check_output(["pg_restore", "--file=-", backup], text=True)
        assert "(version_num) FROM stdin;\n0001" in copied
    else:
        with closing(sqlite3.connect(backup)) as copy:
            copied = "".join(copy.iterdump())
        assert """"flowcert_version" VALUES('0001')""" in copied
    for name in ("flows", "alerts", "incidents"):
        then = [json.loads(line) for line in (RELEASED / f"{name}.jsonl").read_text().splitlines()]
        now = flowcert(name, "--db", db, "--format", "json").objects
        assert [{key: row[key] for key in then[0]} for row in now] == then
        assert all(row.get("flow_id", "") in copied for row in then)
    assert "already has the current format" in flowcert("db", "upgrade", "--db", db).out
    assert list(tmp_path.glob("*.backup")) == [backup]


def test_no_one_writes_between_the_backup_and_the_migration(flowcert, first_format, monkeypatch):
    tried = []

    def back_up(*_):
        with (
            closing(Store(first_format, 0.01)) as rival,
            pytest.raises(StoreError, match="locked"),
            rival.write(),
        ):
            pass
        tried.append(True)

    monkeypatch.setattr(upgrade, "back_up", back_up)
    assert (flowcert("db", "upgrade", "--db", first_format).code, tried) == (0, [True])


def test_a_newer_store_is_refused_by_every_command_and_by_a_writer_that_had_it_open(flowcert, refused, db):
    with Store.open(db, create=True) as store:
        with store.write() as connection:
            connection.execute(text("UPDATE flowcert_version SET version_num = '9999'"))
        with pytest.raises(StoreError, match="upgraded by a newer flowcert"), store.write():
            pass
    before = dump(db)
    commands = [each for each in commands_with("db") if each != "models export"]
    refused("written by a newer flowcert", commands, "--db", db)
    refused("written by a newer flowcert", ["models export"], "--db", db, "--stored", "0" * 16)
    assert "newer flowcert" in flowcert("status", "--check", "--db", db, "--model", "none").out
    assert dump(db) == before


def test_a_newer_model_is_refused_by_every_command(flowcert, refused, tmp_path):
    spec = shutil.copytree(DEFAULT_MODEL, tmp_path / "next") / SPEC_FILE
    spec.write_text(written := json.dumps(json.loads(spec.read_text()) | {"format": FORMAT + 1, "new": 1}))
    with Store.open("flowcert.db", create=True):
        pass
    before = dump("flowcert.db")
    commands = [each for each in commands_with("model") if each != "status"]
    refused("written by a newer flowcert", commands, "--model", "next")
    refused("written by a newer flowcert", commands_with("folder"), "next")
    assert "newer flowcert" in flowcert("status", "--check", "--model", "next").out
    assert (dump("flowcert.db"), spec.read_text()) == (before, written)


@pytest.fixture
def upgrade_package(tmp_path, monkeypatch):
    """Puts a model with another operating point where the packaged one was, as pip would."""
    packaged = shutil.copytree(DEFAULT_MODEL, tmp_path / "package")
    for module in ("certifier.folder", "sensor.models"):
        monkeypatch.setattr(f"{module}.DEFAULT_MODEL", packaged)

    def replace():
        spec = ModelSpec.read(packaged)
        new = ModelSpec(**spec.model_dump() | {"bias": (spec.bias[0] + 0.5, *spec.bias[1:])})
        (packaged / SPEC_FILE).write_text(new.to_json())
        return spec.id, new.id

    return replace


def test_the_former_packaged_model_outlives_a_package_upgrade(flowcert, upgrade_package, db, tmp_path):
    save(tmp_path / "before.pcap", scan())
    save(tmp_path / "after.pcap", [(at + 900, packet) for at, packet in scan(50)])
    assert flowcert("ingest", "before.pcap", "--db", db).code == 0
    flow_id = flowcert("alerts", "--db", db, "--format", "json").objects[0]["flow_id"]
    shown = flowcert("show", flow_id, "--db", db)
    old, new = upgrade_package()

    assert flowcert("ingest", "after.pcap", "--db", db).code == 0
    with Store.open(db) as store:
        assert dict(sql(store, "SELECT model_id, count(*) FROM verdicts GROUP BY 1")) == {old: 80, new: 50}
    assert flowcert("show", flow_id, "--db", db) == shown
    assert old in shown.out
    assert flowcert("verify", "--db", db)[:2] == (0, "130 certificates: 130 replayed vote for vote.\n")
    assert flowcert("models", "export", "--stored", old, "--db", db, "-o", "former").code == 0
    assert ModelSpec.read(tmp_path / "former").id == old
    flowcert("models", "export", "--stored", "0", "--db", db, "-o", "x").assert_one_line("knows no model 0")


def test_a_package_upgrade_leaves_a_pinned_model_in_use(flowcert, upgrade_package, tmp_path):
    assert flowcert("models", "export", "-o", "pinned").code == 0
    (tmp_path / "flowcert.toml").write_text('model = "pinned"')
    assert flowcert("ingest", save(tmp_path / "scan.pcap", scan()), "--no-certify").code == 0
    old, new = upgrade_package()

    assert flowcert("certify").code == 0
    assert {(row["model_id"], row["status"]) for row in flowcert("flows", "--format", "json").objects} == {
        (old, "certified")
    }
    roles = {row["model_id"]: row["role"] for row in flowcert("models", "list", "--format", "json").objects}
    assert roles == {old: "in use, stored", new: "packaged"}
