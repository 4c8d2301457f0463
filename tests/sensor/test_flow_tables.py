"""Flow tables through `train`, `evaluate` and `ingest`."""

import shutil

import polars as pl
import pytest

from certifier.folder import ModelSpec
from sensor.cli.ingest import DEMO_CAPTURE
from tests.certifier.flow_tables import cic_table, iot_table, written

QUICK = ("--classifier", "lightgbm", "--steps", 5)


@pytest.fixture
def train(flowcert, tmp_path):
    def run(table, *options):
        ran = flowcert("train", written(table, tmp_path / "flows.csv"), "-o", "model", *QUICK, *options)
        assert ran.code == 0, ran.err
        return ModelSpec.read(tmp_path / "model")

    return run


def test_held_out_flows_are_scored_by_budget(flowcert, train):
    spec = train(cic_table(), "--hold-out", "--set", "batch=200")
    assert (spec.profile, spec.threat.name, spec.recipe["batch"]) == ("cic2018", "paper", 200)
    ran = flowcert("evaluate", "flows.csv", "--model", "model", "--held-out", "--format", "json")
    (figures,) = ran.objects
    assert (figures["flows"], figures["unreachable"], ran.err) == (18, ["0.3"], "")
    assert figures["macro_certified_accuracy"] == {"0.05": 1, "0.15": 1, "0.3": 0}

    everything = flowcert("evaluate", "flows.csv", "--model", "model")
    assert "30/30 100%" in everything.out
    assert "unreachable" in everything.out
    assert "flatter" in everything.err


def test_a_table_is_ingested_once_under_any_name(flowcert, train):
    train(cic_table())
    twice = pl.concat([cic_table(6, seed=1)] * 2).drop("Label")
    shutil.copy(written(twice, "new.csv"), "copy.csv")
    assert "gives no times" in flowcert("ingest", "new.csv", "--model", "model").out
    assert "stored already" in flowcert("ingest", "copy.csv", "--model", "model").out
    flows = flowcert("flows", "--format", "json").objects
    expected = zip(
        twice["Dst Port"], twice["TotLen Fwd Pkts"], ["Normal", "DoS", "CredentialAccess"] * 4, strict=True
    )
    assert sorted((flow["dst_port"], flow["fwd_bytes"], flow["label"]) for flow in flows) == sorted(expected)
    assert {flow["status"] for flow in flows} == {"certified"}


@pytest.mark.parametrize("table", [cic_table(), iot_table()], ids=["cic2018", "rtiot2022"])
def test_a_model_of_a_table_ingests_a_capture_through_its_profile(table, flowcert, train):
    spec = train(table)
    ran = flowcert("ingest", DEMO_CAPTURE, "--model", "model")
    assert ran.code == 0, ran.err
    flows = flowcert("flows", "--format", "json").objects
    assert len(flows) > 1000
    assert {(flow["model_id"], flow["threat"]) for flow in flows} == {(spec.id, "paper")}
    assert "pending" not in {flow["status"] for flow in flows}
    certified = next(flow for flow in flows if flow["status"] == "certified")
    assert spec.threat.moved[-1].name in flowcert("show", certified["flow_id"]).out


def test_a_model_of_another_cicflowmeter_never_meets_2018_features(flowcert, train, tmp_path):
    assert train(cic_table().with_columns(pl.col("Subflow Fwd Pkts") // 2)).profile == "cic-other"
    flowcert("ingest", DEMO_CAPTURE, "--model", "model").assert_one_line("cannot compute from packets")
    flowcert("ingest", written(cic_table(), "2018.csv"), "--model", "model").assert_one_line(
        "holds cic2018 flows"
    )
    assert not (tmp_path / "flowcert.db").exists()
    assert "Read 90 flows" in flowcert("ingest", "flows.csv", "--model", "model").out


def test_a_table_without_ports_trains_and_is_ingested(flowcert, train):
    train(cic_table().drop("Dst Port", "Protocol"))
    assert "90 certified" in flowcert("ingest", "flows.csv", "--model", "model").out


def test_captures_train_a_paper_model_in_any_profile(flowcert, tmp_path):
    for name in ("attack.pcap", "quiet.pcap"):
        shutil.copy(DEMO_CAPTURE, tmp_path / name)
    (tmp_path / "manifest.csv").write_text(
        "file,label,attacker\nattack.pcap,Probe,192.168.20.66\nquiet.pcap,Normal,\n"
    )
    assert flowcert("train", ".", "-o", "model", "--profile", "hikari2021", *QUICK).code == 0
    (figures,) = flowcert("evaluate", ".", "--model", "model", "--per-class", 5, "--format", "json").objects
    assert (figures["flows"], len(figures["campaigns"])) == (10, 1)
    assert set(figures["macro_certified_accuracy"]) == {"0.05", "0.15", "0.3"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("train", "flows.csv", "-o", "new", "--threat", "wire"), "use --threat paper"),
        (("train", "flows.csv", "-o", "new", "--profile", "rtiot2022"), "holds cic2018 flows, not rtiot2022"),
        (("train", "flows.csv", "-o", "new", "--sigma", "0"), "σ must be"),
        (("train", "flows.csv", "-o", "new", "--set", "batch"), "NAME=VALUE"),
        (("train", "nowhere.csv", "-o", "new"), "No such file"),
        (("evaluate", "iot.csv", "--model", "model"), "holds rtiot2022 flows"),
        (("evaluate", "portless.csv", "--model", "model"), "lacks columns that the model reads: Dst Port"),
        (("ingest", "flows.csv"), "reads sensor ones"),
        (("ingest", "flows.csv", DEMO_CAPTURE, "--model", "model"), "ingest them separately"),
    ],
)
def test_a_mismatch_ends_in_one_line(arguments, cause, flowcert, train):
    train(cic_table())
    written(iot_table(), "iot.csv")
    written(cic_table().drop("Dst Port"), "portless.csv")
    ran = flowcert(*arguments)
    assert (ran.code, ran.out) == (1, "")
    assert cause in ran.err.splitlines()[-1]
