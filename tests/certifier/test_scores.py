import polars as pl

from certifier.evaluation import folds_of
from certifier.scores import Report

COLUMNS = ("capture", "truth", "predicted", "label", "status", "incident_id")


def verdicts(*groups):
    rows = [row for count, *row in groups for _ in range(count)]
    frame = pl.DataFrame(rows, COLUMNS, orient="row", schema_overrides={"incident_id": pl.Int64})
    return frame.with_columns(publisher=pl.col("capture").cast(str), protocol=6)


def test_a_campaign_is_caught_by_certified_alerts_on_half_its_flows():
    report = Report.of(
        verdicts(
            (10, 0, "Probe", "Probe", "Probe", "certified", None),
            (10, 0, "Probe", "Normal", "Normal", "certified", None),
            (9, 1, "Probe", "Probe", "Probe", "certified", None),
            (11, 1, "Probe", "Probe", "Probe", "weak", None),
            (20, 2, "DoS", "Probe", "Probe", "certified", None),
            (19, 3, "DoS", "DoS", "DoS", "certified", None),
        )
    )
    assert (report.overall.caught, report.overall.right_class) == ((2, 3), (1, 2))
    assert (report.by["class"]["DoS"].caught, report.by["publisher"]["1"].caught) == ((1, 1), (0, 1))


def test_each_benign_flow_counts_under_one_heading():
    scores = Report.of(
        verdicts(
            (1, 0, "Normal", "Normal", "DoS", "certified", 1),
            (2, 0, "Normal", "DoS", "DoS", "weak", 1),
            (4, 1, "Normal", "Normal", None, "abstained", None),
            (8, 1, "Normal", "DoS", "Normal", "weak", None),
            (16, 1, "Normal", "Normal", "Normal", "weak", None),
            (32, 2, "Normal", "Probe", "Probe", "certified", 1),
        )
    ).overall
    figures = (scores.certified, scores.weak_or_abstained, scores.overturned, scores.false_incidents)
    assert figures == ((33, 63), (6, 63), (8, 63), (2, 63))


def test_every_publisher_is_in_one_fold_and_every_fold_has_each_class():
    flows = pl.DataFrame({"publisher": list("abcdef"), "truth": ["DoS", "Normal"] * 3})
    folds = folds_of(flows, 3)
    assert sorted(name for fold in folds for name in fold) == list("abcdef")
    assert all(flows.filter(pl.col("publisher").is_in(fold))["truth"].n_unique() == 2 for fold in folds)
