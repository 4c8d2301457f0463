"""The table that labels the recordings, in the columns that `flowcert train` reads."""

import csv
import fcntl
import inspect
from dataclasses import asdict
from pathlib import Path

from lab.scenario import Scenario


def enter(scenario: Scenario, manifest: Path) -> None:
    """Add or replace one scenario's row, and keep the others."""
    entry = {
        "file": scenario.file,
        "label": scenario.label,
        "publisher": "flowcert-lab",
        **asdict(scenario.filter),
        "notes": " ".join((inspect.getdoc(scenario.script) or "").split()),
        "licence": "MIT",
    }
    with manifest.open("a+", newline="") as table:
        fcntl.flock(table, fcntl.LOCK_EX)  # two recorders may finish together
        table.seek(0)
        rows = {row["file"]: row for row in csv.DictReader(table)} | {scenario.file: entry}
        table.truncate(0)
        writer = csv.DictWriter(table, list(entry), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows[file] for file in sorted(rows))
