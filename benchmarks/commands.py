"""`flowcert demo` and `flowcert certify` as whole processes, with start-up and the store."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import polars as pl
import typer

from benchmarks.ingest import FLOWCERT
from benchmarks.workloads import Workloads
from certifier.folder import DEFAULT_MODEL
from sensor.cli.output import print_whole, table
from sensor.intake import Intake
from sensor.models import ChosenModel, adopt
from sensor.settings import load_settings
from storage.store import Store


def seconds(cores: int, *arguments: str | Path) -> float:
    """The time that a command takes on this many cores."""
    allowed = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    started = time.perf_counter()
    subprocess.run(["taskset", "-c", allowed, FLOWCERT, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - started


def store_pending(flows: pl.DataFrame, chosen: ChosenModel, db: Path) -> int:
    with Store.open(str(db), create=True) as store:
        adopt(store, chosen)
        return Intake(store, chosen.model, chosen.settings).add(flows.with_columns(capture_id=None))


def main(data: Path, model: Path = DEFAULT_MODEL, flows: int = 10_000) -> None:
    """DATA is a folder of captures with a manifest."""
    chosen = ChosenModel.of(load_settings(), model)
    work, counts = Workloads(data, chosen.spec), sorted({1, len(os.sched_getaffinity(0))})
    loads = {
        "One flow": work.distinct().head(1),
        "Distinct flows": work.distinct().head(flows),
    } | work.floods()
    rows = []
    with tempfile.TemporaryDirectory() as name:
        for number, (load, batch) in enumerate(loads.items()):
            stored = store_pending(batch, chosen, pending := Path(name, f"{number}.db"))
            for cores in counts:
                copy = shutil.copy(pending, Path(name, f"{number}-{cores}.db"))
                taken = seconds(cores, "certify", "--db", copy)
                rows.append((load, stored, cores, taken, stored / taken))
        demo = sorted(seconds(counts[-1], "demo", "--db", Path(name, f"demo{run}.db")) for run in range(3))[1]
    headers = ("", "flows", "cores", "seconds", "flows a second")
    print_whole(table(headers, rows, "flowcert certify, on SQLite"))
    print(f"flowcert demo takes {demo:.1f} s")


if __name__ == "__main__":
    typer.run(main)
