"""`ingest` and `certify` on real packets, under a model whose verdicts do not matter."""

import gzip
import io
import shutil
import signal
import sys

import pytest

from certifier.folder import ModelSpec
from certifier.model import Model
from sensor import intake
from sensor.certifying import Backlog
from sensor.cli.ingest import DEMO_CAPTURE
from sensor.intake import Intake
from storage.store import Store
from tests.sensor.factories import RuleClassifier, assert_consistent, rule_model, sql


@pytest.fixture(autouse=True)
def rules(flowcert, tmp_path, monkeypatch):
    monkeypatch.setattr(Model, "load", lambda folder, _: Model(ModelSpec.read(folder), RuleClassifier()))
    for version, name in enumerate(("rules", "other")):
        (tmp_path / name).mkdir()
        rule_model(tmp_path / name, version)
    monkeypatch.setenv("FLOWCERT_MODEL", "rules")


def contents(db):
    with Store.open(db) as store:
        assert_consistent(store)
        return [sql(store, f"SELECT * FROM {name} ORDER BY 1") for name in ("verdicts", "incidents")]


def test_the_same_packets_add_nothing_under_any_name(flowcert, db, tmp_path, monkeypatch):
    shutil.copy(DEMO_CAPTURE, "copy.bin")
    (tmp_path / "packed.gz").write_bytes(gzip.compress(DEMO_CAPTURE.read_bytes(), 1))
    assert flowcert("ingest", DEMO_CAPTURE, "copy.bin", "--db", db).code == 0
    before = contents(db)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(DEMO_CAPTURE.read_bytes())))
    for name in ("copy.bin", "packed.gz", "-"):
        assert "stored already" in flowcert("ingest", name, "--db", db).out
    assert contents(db) == before
    [state] = flowcert("status", "--db", db, "--format", "json").objects
    assert (state["captures"], state["pending"], state["flows"]) == (2, 0, len(before[0]))


def test_an_interrupted_ingest_resumes_to_the_same_flows(flowcert, db, monkeypatch):
    flowcert("ingest", DEMO_CAPTURE, "--no-certify")
    write, parts = Intake.write, iter([False, False, True])

    def interrupted(*arguments):
        added = write(*arguments)
        if next(parts, False):
            signal.raise_signal(signal.SIGINT)
        return added

    monkeypatch.setattr(intake, "FLOWS_A_TRANSACTION", 400)
    monkeypatch.setattr(Intake, "write", interrupted)
    assert flowcert("ingest", DEMO_CAPTURE, "--no-certify", "--db", db).code == 130
    assert len(contents(db)[0]) == 800
    assert "Passed over 800 flows" in flowcert("ingest", DEMO_CAPTURE, "--no-certify", "--db", db).out
    assert flowcert("flows", "--format", "csv", "--db", db) == flowcert("flows", "--format", "csv")


def test_incidents_are_shown_before_normal_flows_are_certified(flowcert, capsys, monkeypatch):
    shown, work_off = [], Backlog.work_off

    def watched(*arguments):
        shown.append("severity" in capsys.readouterr().out)
        return work_off(*arguments)

    monkeypatch.setattr(Backlog, "work_off", watched)
    assert flowcert("ingest", DEMO_CAPTURE).code == 0
    assert shown == [False, True]


def test_certify_finds_each_flows_own_model_or_says_what_to_do(flowcert, tmp_path):
    flowcert("ingest", DEMO_CAPTURE, "--no-certify", "--model", "other")
    (tmp_path / "other").rename("moved")
    flowcert("certify").assert_one_line("give --model its folder")
    (tmp_path / "moved").rename("other")
    assert "Gave certificates" in flowcert("certify").out
    assert "Nothing was left" in flowcert("certify").out

    def judges():
        return {
            (flow["model_id"], flow["radius"] is None)
            for flow in flowcert("flows", "--format", "json").objects
        }

    assert judges() == {(rule_model(version=1).spec.id, False)}
    assert "certify --again" in flowcert("ingest", DEMO_CAPTURE).out
    flowcert("certify", "--again")
    assert judges() == {(rule_model().spec.id, False)}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([DEMO_CAPTURE, "missing.pcap"], "missing.pcap does not exist"),
        ([DEMO_CAPTURE, "rules/model.json"], "not a pcap"),
        ([DEMO_CAPTURE, "--model", "."], "not a model folder"),
        ([DEMO_CAPTURE, "--db", "nowhere/a.db"], "nowhere: No such file"),
        ([DEMO_CAPTURE, "--sensor", "a b"], "setting sensor"),
        (["postgresql://me:hunter2@127.0.0.1/db"], "me:***@127.0.0.1"),
    ],
)
def test_bad_input_is_one_line_and_makes_no_store(flowcert, tmp_path, arguments, cause):
    flowcert("ingest", *arguments).assert_one_line(cause)
    assert not (tmp_path / "flowcert.db").exists()


def test_a_locked_store_is_one_line(flowcert, store, db, monkeypatch):
    monkeypatch.setenv("FLOWCERT_BUSY_TIMEOUT", "0.05")
    with store.write():
        flowcert("ingest", DEMO_CAPTURE, "--db", db).assert_one_line("locked by another program")
    assert contents(db) == [[], []]


def test_a_capture_without_packets_is_no_error(flowcert, db, tmp_path):
    (tmp_path / "empty.pcap").write_bytes(DEMO_CAPTURE.read_bytes()[:24])
    ran = flowcert("ingest", "empty.pcap", "--db", db)
    assert (ran.code, "0 flows" in ran.out) == (0, True)
    assert flowcert("status", "--db", db).code == 0
