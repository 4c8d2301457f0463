"""Scores labelled verdicts with the incidents that the store would have made of them."""

import polars as pl

from certifier.folder import NORMAL
from certifier.scores import Report
from sensor.incidents import group_alerts


def report_on(verdicts: pl.DataFrame) -> Report:
    """Each benign capture is a network of its own, so its alerts are grouped apart from the others'."""
    verdicts = verdicts.with_columns(incident_id=pl.lit(None, pl.Int64))
    has_false_alerts = ((pl.col("truth") == NORMAL) & (pl.col("label") != NORMAL)).any().over("capture")
    grouped = [
        capture.with_columns(group_alerts(capture)["incident_id"])
        for capture in verdicts.filter(has_false_alerts).partition_by("capture")
    ]
    return Report.of(pl.concat([verdicts.filter(~has_false_alerts), *grouped]))
