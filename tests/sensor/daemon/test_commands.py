"""`verify`, `status --check`, and what `run` refuses."""

import socket
from datetime import timedelta

import pytest
from sqlalchemy import text

from sensor.cli.ingest import DEMO_CAPTURE
from sensor.daemon.post import Post, RelievedError
from sensor.errors import SensorError
from sensor.settings import Settings
from storage.store import Store
from tests.sensor.factories import add, certify, flows, sql


@pytest.fixture
def demo(flowcert, trees, db):
    assert flowcert("ingest", DEMO_CAPTURE, "--model", trees, "--db", db).code == 0
    with Store.open(db) as store:
        yield store


def alter(store, change, place=0):
    flow_id = sql(store, "SELECT flow_id FROM certified_alerts ORDER BY 1")[place][0]
    with store.write() as db:
        db.execute(text(f"UPDATE certificates SET {change} WHERE flow_id = '{flow_id}'"))
    return flow_id


def test_verify_tells_a_drift_from_a_change(flowcert, demo, db):
    [(count,)] = sql(demo, "SELECT count(*) FROM certificates")
    assert flowcert("verify", "--db", db)[:2] == (
        0,
        f"{count:,} certificates: {count:,} replayed vote for vote.\n",
    )
    drifted = alter(demo, "votes = votes - 1")
    ran = flowcert("verify", drifted, "--db", db)
    assert (ran.code, ran.out) == (
        0,
        "1 certificate: 1 drifted by a few votes, with the same class and status.\n",
    )
    assert len(flowcert("verify", "--sample", 7, "--format", "json", "--db", db).objects) == 7

    changes = {
        "class": "label = 'DoS'",
        "status": "status = 'weak'",
        "radius": "radius = 9",
        "votes": "votes = 2",
    }
    changed = {alter(demo, change, place): name for place, (name, change) in enumerate(changes.items(), 1)}
    ran = flowcert("verify", "--db", db)
    assert ran.code == 1
    assert dict(line.split()[:2] for line in ran.out.splitlines()[2:6]) == changed
    assert "1 drifted by a few votes, with the same class and status, 4 changed." in ran.out


def test_verify_does_not_pass_what_it_cannot_replay(flowcert, store, db):
    add(store, flows(3))
    certify(store)
    ran = flowcert("verify", "--db", db)
    assert (ran.code, ran.out) == (1, "3 certificates: 3 not replayed.\n")
    assert "give --model its folder" in ran.err
    flowcert("verify", "0" * 18, "--db", db).assert_one_line("there is no certificate")


def test_the_check_passes_a_good_setup_and_changes_nothing(flowcert, trees, tmp_path, db):
    (tmp_path / "ring").mkdir()
    (tmp_path / "ring/log.pcap.1").write_bytes(DEMO_CAPTURE.read_bytes())
    options = (
        "--model",
        trees,
        "--watch",
        "ring",
        "--eve",
        "eve.json",
        "--listen",
        "127.0.0.1:0",
        "--db",
        db,
    )
    findings = flowcert("status", "--check", "--format", "json", *options).objects
    assert [each["part"] for each in findings] == ["model", "store", "input", "schedule", "eve", "metrics"]
    assert findings[2]["detail"] == "ring holds 1 capture"
    assert [path.name for path in tmp_path.iterdir()] == ["ring"]
    with Store.open(db, create=True) as store:
        assert "can be written" in flowcert("status", "--check", *options).out.splitlines()[3]
        assert sql(store, "SELECT sum(value) FROM counters") == [(0,)]


def test_a_daemon_is_relieved_by_its_own_restart_and_not_by_one_on_other_traffic(store, monkeypatch):
    first, restart, other = (Post(Settings(interface=name)) for name in ("eth0", "eth0", "eth1"))
    monkeypatch.setattr(socket, "gethostname", lambda: "another machine")
    first.take(store)
    with store.write() as db:
        first.report(db, True, {})
    for rival in (other, Post(Settings(interface="eth0"))):
        with pytest.raises(SensorError, match=r"is the daemon on interface eth0 of .*another --sensor"):
            rival.take(store)
    Post(Settings(interface="eth1", sensor="dmz")).take(store)
    with store.read() as db:
        first.confirm(db)

    restart.take(store)
    with store.read() as db, pytest.raises(RelievedError):
        first.confirm(db)
    with monkeypatch.context() as later:
        later.setattr("sensor.daemon.post.SILENCE", timedelta(0))
        other.take(store)
    with store.write() as db:
        other.report(db, False, {})
    first.take(store)


def test_the_check_names_every_fault(flowcert, tmp_path):
    (tmp_path / "notes.txt").write_text("no log\n")
    (tmp_path / "flowcert.toml").write_text(
        'certify_cron = "often"\nwebhook_timeout = 0.2\nlogs = ["notes.txt"]'
    )
    with socket.create_server(("127.0.0.1", 0)) as silent:
        taken = f"127.0.0.1:{silent.getsockname()[1]}"
        options = ("--model", "m", "--db", "d/x.db", "--watch", "w", "--eve", ".", "--listen", taken)
        ran = flowcert("status", "--check", *options, "--webhook", f"http://{taken}/s3cret")
    causes = [
        "not a model folder",
        "d is not a folder",
        "w: No such file",
        "not a cron line",
        "neither Suricata",
    ]
    causes += ["is a folder", "no answer in time", "Address already in use"]
    assert ran.code == 1
    assert "s3cret" not in ran.out
    for line, cause in zip(ran.out.splitlines()[2:], causes, strict=True):
        assert "FAILED" in line
        assert cause in line


def test_a_settings_file_of_any_size_is_refused_unread(flowcert):
    flowcert("--config", "/dev/zero", "run").assert_one_line("too large for a file of settings")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "needs one input"),
        (["--watch", ".", "--interface", "eth0"], "needs one input"),
        (["--watch", ".", "--bpf", "tcp"], "a capture filter needs --interface"),
        (["--watch", ".", "--certify-every", "soon"], "setting certify_every"),
        (["--watch", ".", "--webhook", "ftp://x"], "setting webhook"),
        (["--interface", "eth0", "--engine", "other"], "setting engine"),
    ],
)
def test_run_refuses_wrong_options_in_one_line(flowcert, options, cause):
    flowcert("run", *options).assert_one_line(cause)
