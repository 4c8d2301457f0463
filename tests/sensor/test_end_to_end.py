"""The packaged model on real packets, read back through a plain SQL client."""

import functools
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from certifier.folder import DEFAULT_MODEL, WEIGHTS_FILE
from certifier.model import Model
from sensor.cli.ingest import DEMO_CAPTURE, DEMO_DB

load_once = functools.cache(Model.load)


@pytest.fixture(autouse=True)
def one_load(monkeypatch):
    monkeypatch.setattr(Model, "load", load_once)


def select(query, db="flowcert.db"):
    with closing(sqlite3.connect(db)) as connection:
        return connection.execute(query).fetchall()


def test_the_demo_finds_its_three_attacks_and_nothing_else(flowcert, monkeypatch):
    monkeypatch.setenv("FLOWCERT_DB", "production.db")
    ran = flowcert("demo")
    attacks = {("192.168.20.66", "Probe"), ("203.0.113.7", "CredentialAccess"), ("198.51.100.23", "DoS")}
    incidents = select("SELECT src_ip, label, status FROM incidents", DEMO_DB)
    assert sorted(incidents) == sorted((*attack, "certified") for attack in attacks)
    assert set(select("SELECT src_ip FROM certified_alerts", DEMO_DB)) == {(source,) for source, _ in attacks}
    assert not select("SELECT * FROM verdicts WHERE status = 'pending'", DEMO_DB)
    assert all(source in ran.out for source, _ in attacks)
    suggested = [line.split()[1:] for line in ran.out.splitlines() if line.startswith("  flowcert")]
    ran = {arguments[0]: flowcert(*arguments) for arguments in suggested if arguments[0] != "console"}
    assert {each.code for each in ran.values()} == {0}
    shown = ran["show"].out
    assert all(unit in shown for unit in (" packets", " bytes", "The verdict stays"))


@pytest.mark.parametrize(
    ("capture", "label", "source", "target"),
    [
        ("probe/whale-withme+Traffic/nmap.pcap", "Probe", "172.17.0.4", "172.17.0.3"),
        ("dos/StopDDoS+packet-captures/amp.UDP.isakmp.pcap", "DoS", None, "10.10.10.10"),
        (
            "credential/ninahonyango+Packet-Capture-Analysis/bruteForce.pcapng",
            "CredentialAccess",
            "192.168.56.101",
            "192.168.56.102",
        ),
    ],
)
def test_a_public_attack_is_one_certified_incident(flowcert, corpus, capture, label, source, target):
    assert flowcert("ingest", corpus / "captures" / capture).code == 0
    assert select("SELECT label, status, src_ip, dst_ip FROM incidents") == [
        (label, "certified", source, target)
    ]
    assert select("SELECT DISTINCT dst_ip FROM certified_alerts") == [(target,)]
    [(proved, flows)] = select("SELECT (SELECT count(*) FROM certified_alerts), count(*) FROM verdicts")
    assert proved > flows / 2
    assert not select("SELECT * FROM verdicts WHERE status = 'pending'")


def test_public_browsing_raises_no_certified_alert(flowcert, corpus):
    assert flowcert("ingest", corpus / "captures/normal/carvalhomariana+learnITgirl/jsu.pcap").code == 0
    assert select("SELECT count(*) > 100, sum(status = 'pending') FROM verdicts") == [(1, 0)]
    assert select("SELECT * FROM certified_alerts") == select("SELECT * FROM incidents") == []


def test_a_damaged_model_is_one_line_and_stores_nothing(flowcert, tmp_path):
    weights = shutil.copytree(DEFAULT_MODEL, tmp_path / "model") / WEIGHTS_FILE
    weights.write_bytes(weights.read_bytes()[:1000])
    flowcert("ingest", DEMO_CAPTURE, "--model", "model").assert_one_line("is damaged")
    assert select("SELECT * FROM captures") == select("SELECT * FROM models") == []


def test_an_unreachable_hub_is_one_line_and_stores_nothing(tmp_path):
    with socket.socket() as deaf:  # Bound, so it is ours, but it never listens.
        deaf.bind(("127.0.0.1", 0))
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}", "HF_HOME": str(tmp_path)}
        kept = {
            name: value for name, value in os.environ.items() if not name.startswith(("HF_", "FLOWCERT_"))
        }
        command = [sys.executable, "-c", "from sensor.cli import main; main()", "ingest", DEMO_CAPTURE]
        ran = subprocess.run(
            command, cwd=tmp_path, env=kept | hub | {"no_proxy": "*"}, capture_output=True, text=True
        )
    assert (ran.returncode, ran.stdout, ran.stderr.count("\n")) == (1, "", 1), ran.stderr
    assert "hub" in ran.stderr
    assert select("SELECT * FROM captures", tmp_path / "flowcert.db") == []
