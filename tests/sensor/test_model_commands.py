"""train, evaluate, tune, models and attack, on small captures."""

import json
import shutil

import pytest

from certifier.folder import DEFAULT_MODEL, REHEARSAL_FILE, SPEC_FILE, ModelSpec
from certifier.model import Model
from tests.certifier.backbones import tiny_backbone
from tests.certifier.traffic import browsing, corpus_in, save, scan

PACKAGED = ModelSpec.read(DEFAULT_MODEL)


def test_a_trained_model_is_scored_on_a_publisher_that_it_never_saw(flowcert, tmp_path):
    manifest, base = corpus_in(tmp_path), tiny_backbone(tmp_path / "base")
    assert flowcert("train", manifest, "-o", "m", "--base", base, "--steps", 60, "--leave-out", "b").code == 0
    (report,) = flowcert("evaluate", manifest, "--model", "m", "--only", "b", "--format", "json").objects
    assert (report["trained_on"], list(report["by_publisher"])) == ([], ["b"])
    assert (report["caught"]["count"], report["certified"]["count"], report["certified"]["total"]) == (
        1,
        0,
        31,
    )
    assert "trained on 1 of these 2 publishers" in flowcert("evaluate", manifest, "--model", "m").err
    (folded,) = flowcert("evaluate", manifest, "--model", "m", "--folds", 2, "--format", "json").objects
    assert (folded["trained_on"], folded["right_class"]["count"]) == ([], 2)
    flowcert("train", manifest, "-o", "m").assert_one_line("m already exists")


def test_a_scan_labelled_normal_is_a_false_incident(flowcert, tmp_path):
    save(tmp_path / "scan.pcap", scan())
    (tmp_path / "manifest.csv").write_text("file,label\nscan.pcap,Normal\n")
    (report,) = flowcert("evaluate", tmp_path, "--format", "json").objects
    assert (report["certified"]["count"], report["false_incidents"]["count"]) == (80, 1)


def test_tuning_learns_from_captures_and_false_marks_and_keeps_the_attacks(flowcert, tmp_path):
    rounds = [(at + 700 * n, packet) for n in range(4) for at, packet in scan(25)]
    assert flowcert("ingest", save(tmp_path / "inventory.pcap", rounds)).code == 0
    flowcert("tune", "--db", "flowcert.db", "-o", "site").assert_one_line("no flow that is marked false")
    assert flowcert("triage", "false", "1").code == 0
    quiet = save(tmp_path / "quiet.pcap", [(at - 100, packet) for at, packet in browsing(10)])
    (result,) = flowcert(
        "tune", quiet, "--db", "flowcert.db", "-o", "site", "--steps", 40, "--format", "json"
    ).objects
    false_alerts, *_, attacks = (
        [each[when]["share"] for when in ("before", "after")] for each in result["figures"]
    )
    assert false_alerts[0] > 0.9 and false_alerts[1] == 0
    assert attacks[1] > 0.7 * attacks[0]
    assert ModelSpec.read(tmp_path / "site").id == result["model_id"] != PACKAGED.id
    assert (tmp_path / "site" / REHEARSAL_FILE).is_file()


def test_an_exported_model_needs_no_hub(flowcert, tmp_path, monkeypatch):
    assert flowcert("models", "export", "-o", "offline").code == 0
    monkeypatch.delattr("certifier.classifiers.base_files.snapshot_download")
    assert Model.load(tmp_path / "offline").spec == PACKAGED
    assert not any(path.is_symlink() for path in (tmp_path / "offline").rglob("*"))
    (row,) = flowcert("models", "list", "--model", "offline", "--format", "json").objects
    assert (row["model_id"], row["role"]) == (PACKAGED.id, "in use, packaged")
    assert "flowcert-lab" in flowcert("models", "inspect", "offline").out
    with (tmp_path / "offline" / "base" / "config.json").open("a") as config:
        config.write(" ")
    flowcert("models", "export", "offline", "-o", "copy").assert_one_line("is not the one that this model")
    assert not (tmp_path / "copy").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"format": 99}, "a newer flowcert"), ({"bias": [9, 0, 0, 0, 0]}, "has changed since it was written")],
)
def test_a_model_that_is_newer_or_was_edited_is_refused(flowcert, tmp_path, change, cause):
    spec = shutil.copytree(DEFAULT_MODEL, tmp_path / "m") / SPEC_FILE
    spec.write_text(json.dumps(json.loads(spec.read_text()) | change))
    flowcert("models", "inspect", "m").assert_one_line(cause)


def test_attack_reports_each_edit_and_needs_an_alert(flowcert, tmp_path):
    (report,) = flowcert(
        "attack", save(tmp_path / "s.pcap", scan()), "--flows", 3, "--mixes", 0, "--format", "json"
    ).objects
    assert list(report["by_edit"]) == ["disguise", "pad", "level", "delay", "add", "slow"]
    assert sum(report[place]["count"] for place in ("inside", "beyond", "outside")) == 3 * 26
    ran = flowcert("attack", save(tmp_path / "b.pcap", browsing()))
    assert ran.code == 1 and "nothing was tested" in ran.err
