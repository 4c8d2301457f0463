import json
import re
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from certifier import training
from certifier.attack.search import Attack
from certifier.model import Model
from certifier.study import experiments
from certifier.study.design import Design
from certifier.study.surrogate import coordinate_search
from sensor.cli.ingest import DEMO_CAPTURE
from tests.certifier.backbones import tiny_backbone
from tests.certifier.flow_tables import cic_table, iot_table, read, written

STUDIES = Path(__file__).parents[2] / "benchmarks" / "studies"
DATASETS = """
seeds = [0, 1]
rows_per_class = 2
headline_rows_per_class = 3
[datasets]
"<b>cic" = ["cic.csv"]
iot = ["iot.csv"]
"""


@pytest.fixture
def study(flowcert, tmp_path):
    written(cic_table(), tmp_path / "cic.csv")
    written(iot_table(), tmp_path / "iot.csv")

    def run(classifiers, *options):
        (tmp_path / "study.toml").write_text(DATASETS + classifiers)
        return flowcert("study", "study.toml", "-o", "out", *options)

    return run


def results():
    return json.loads(Path("out/results.json").read_text())


def test_the_whole_grid_runs_and_resumes(study, tmp_path, monkeypatch):
    monkeypatch.setattr("certifier.classifiers.trees.ROUNDS", 10)
    monkeypatch.setattr("certifier.study.trial._TREE_STEPS", 2)
    recipe = '[classifiers.trees]\ndatasets = ["<b>cic"]\nrecipe = { classifier = "lightgbm", steps = 4 }'
    first = study(recipe)
    assert first.code == 0, first.err
    (trial,) = results()["trials"]
    grid = trial["experiments"]
    assert list(grid) == list(experiments.GRID)
    assert trial["training_flows"] == 72
    headline = grid["headline"]["TA-RS, σ=0.25"]
    assert (len(headline["runs"]), headline["mean"]["flows"]) == (2, 9)
    assert headline["mean"]["macro_certified_accuracy"]["0.05"] == 1
    assert (
        grid["budget"]["N=1,000"]["mean"]["median_radius"] > grid["budget"]["N=200"]["mean"]["median_radius"]
    )
    assert len(grid["subspace"]["Random subspace"]["runs"]) == 10
    assert (trial["attack"][0]["certified"]["count"], trial["attack"][0]["certified"]["total"]) == (0, 6)

    page = (tmp_path / "out" / "report.html").read_text()
    assert "<b>cic" not in page
    assert all(text in page for text in ("&lt;b&gt;cic", "Random subspace †", ">unreachable</td>"))
    assert [source[:18] for source in re.findall(r'src="(.*?)"', page)] == ["data:image/svg+xml"] * 3

    monkeypatch.delattr(training, "train")
    monkeypatch.delattr(Model, "load")
    again = study(recipe)
    assert (again.code, again.out) == (0, first.out)
    assert "Training lightgbm" in first.err
    assert "Training" not in again.err


def test_another_release_reuses_nothing(study, tmp_path, monkeypatch):
    monkeypatch.setattr("certifier.classifiers.trees.ROUNDS", 2)
    recipe = """
    [classifiers.trees]
    datasets = ["iot"]
    experiments = ["isotropic"]
    recipe = { classifier = "lightgbm", steps = 1 }
    """
    assert study(recipe).code == 0
    monkeypatch.setattr("certifier.study.workshop.version", lambda name: "99.0")
    assert study(recipe).code == 0
    assert len(list((tmp_path / "out" / "models").iterdir())) == 2


def test_a_text_model_reads_the_other_data_set(study, tmp_path):
    recipe = """
    [classifiers.text]
    preset = "paper"
    recipe = { steps = 2, batch = 2 }
    experiments = ["transfer"]
    features = { "<b>cic" = ["Protocol", "Tot Fwd Pkts"], iot = ["proto", "bwd_pkts_tot"] }
    """
    ran = study(recipe, "--base", tiny_backbone(tmp_path / "base"))
    assert ran.code == 0, ran.err
    found = [(row["from"], row["to"], list(row["mean"]["per_class"])) for row in results()["transfer"]]
    assert found == [("<b>cic", "iot", ["Normal", "DoS"]), ("iot", "<b>cic", ["Normal", "DoS"])]


def test_edits_to_packets_leave_a_paper_certificate_more_often(study, tmp_path, monkeypatch):
    monkeypatch.setattr("certifier.classifiers.trees.ROUNDS", 10)
    monkeypatch.setattr("certifier.study.packets.Attack", partial(Attack, flows=5, mixes=0))
    monkeypatch.setattr("certifier.attack.search._MOVES", ("add",))
    monkeypatch.setattr("certifier.data.mixture._MOST_VARIANTS", 1)
    for name in ("scan.pcap", "desk.pcap"):
        shutil.copy(DEMO_CAPTURE, name)
    Path("manifest.csv").write_text(
        "file,label,attacker\nscan.pcap,Probe,192.168.20.66\ndesk.pcap,DoS,198.51.100.23"
    )
    recipe = f"""
    [classifiers.none]
    experiments = []
    [captures]
    manifests = ["."]
    attacked = ["{DEMO_CAPTURE}"]
    recipe = {{ classifier = "lightgbm", steps = 10 }}
    """
    ran = study(recipe)
    assert ran.code == 0, ran.err
    assert "Edits to real packets" in ran.out
    found = results()["packets"]
    assert found["paper"]["outside"]["share"] > found["wire"]["outside"]["share"]
    assert found["wire"]["inside"]["count"] > found["wire"]["inside_changed"]["count"] == 0


def test_the_search_finds_an_edit_within_its_budget(flowcert, tmp_path):
    flows = read(written(cic_table(), tmp_path / "cic.csv"))
    options = (
        "--classifier",
        "xgboost",
        "--steps",
        2,
        "--feature",
        "Init Fwd Win Byts",
        "--feature",
        "Flow Duration",
    )
    assert flowcert("train", "cic.csv", "-o", "model", *options).code == 0
    model = Model.load(tmp_path / "model")
    points, truth, _ = training.examples_of(
        flows.with_columns(weight=1), model.spec.threat, model.spec.classes
    )
    edited = coordinate_search(model, points, truth, 1.2)
    np.testing.assert_allclose(np.abs(edited - points).max(axis=0), [0, 1.2])
    assert (model.vote(edited, edited[:, None, 1:])[:, 0] != truth).all()


@pytest.mark.parametrize(
    ("classifiers", "cause"),
    [
        ("[classifiers", "is not TOML"),
        ("", "classifiers: Field required"),
        ('[classifiers.a]\nexperiments = ["everything"]', "unknown experiment 'everything'"),
        ('[classifiers.a]\nexperiments = ["transfer"]', "only `text`"),
        ('[classifiers.a]\ndatasets = ["kdd"]', "unknown data set 'kdd'"),
        ("[classifiers.a]\nrecipe = { steps = -1 }", "steps must be"),
        ('[classifiers.a]\n[classifiers.b]\nfeatures = { iot = ["colour"] }', "no feature colour"),
    ],
)
def test_a_bad_recipe_is_refused_before_any_training(classifiers, cause, study, tmp_path):
    ran = study(classifiers)
    ran._replace(err=re.sub(r"Reading .*\n", "", ran.err)).assert_one_line(cause)
    assert not (tmp_path / "out").exists()


def test_the_recipes_that_ship_are_valid():
    designs = {path.stem: Design.read(path) for path in STUDIES.glob("*.toml")}
    assert designs["paper"].classifiers["qwen3"].training().chat
    assert designs["two_cores"].classifiers["packed-short"].runs("subspace")
