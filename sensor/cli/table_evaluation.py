"""The half of `flowcert evaluate` that gives the paper's figures, for flow tables and `paper` models."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from certifier.data import splits
from certifier.data.tables import open_tables
from certifier.folder import ModelSpec
from certifier.measuring import measure
from certifier.shares import Share
from certifier.study.tables import UNREACHABLE, accuracy_table
from sensor.cli.options import ReportFormat
from sensor.cli.output import print_json, print_whole, remark, say, table
from sensor.cli.progress import progress_bar
from sensor.errors import SensorError
from sensor.models import ChosenModel


def evaluate_tables(
    chosen: ChosenModel,
    data: Sequence[Path],
    form: ReportFormat,
    held_out: bool,
    per_class: int | None,
    samples: int,
) -> None:
    """Score a model on flow tables."""
    figures = figures_of(chosen, _flows(data, chosen.spec, held_out, per_class), samples)
    if form is ReportFormat.JSON:
        print_json([{"model_id": chosen.spec.id, **figures}])
    else:
        print_figures(figures)


def _flows(
    paths: Sequence[Path], spec: ModelSpec, held_out: bool, per_class: int | None
) -> Iterator[pl.DataFrame]:
    """Every row of some tables, or the distinct flows that were asked for."""
    tables = open_tables(paths, labelled=True, model=spec)
    if held_out or per_class:
        sample = splits.draw_sample(tables)
        flows = sample.part(splits.TEST) if held_out else sample.flows
        yield splits.per_class(flows, per_class) if per_class else flows
    else:
        yield from (flows for each in tables for flows in each)
    trained_on = {source.publisher for source in spec.sources}
    for each in tables:
        for note in each.notes():
            remark(note)
        if each.title in trained_on or (each.title + splits.WITHOUT_TEST in trained_on and not held_out):
            remark(
                f"The model was trained on a table named {each.title}, so the figures flatter it. "
                "Train with --hold-out, and evaluate with --held-out."
            )


def figures_of(chosen: ChosenModel, batches: Iterable[pl.DataFrame], samples: int) -> dict[str, Any]:
    """Certify all these flows with a fixed budget."""
    model, alpha, parts = chosen.model, chosen.settings.alpha, []
    for flows in filter(len, batches):
        with progress_bar("Certifying", len(flows)) as advance:
            parts.append(measure(model, flows, samples=samples, alpha=alpha, advance=advance))
    if not parts:
        raise SensorError("there are no labelled flows to score")
    figures = replace(parts[0], verdicts=pl.concat(part.verdicts for part in parts)).to_json()
    if unknown := [name for name in figures["per_class"] if name not in model.spec.classes]:
        remark(f"The model has no class {', '.join(unknown)}, so all such flows count as wrong.")
    return {"sigma": model.spec.threat.sigma, "samples": samples, "alpha": alpha, **figures}


def print_figures(figures: Mapping[str, Any]) -> None:
    """Print the mean over classes, then each class."""
    overall = accuracy_table("", {"": {"mean": figures, "runs": [figures]}}, [])
    shown = [
        pair for pair in zip(overall.headers, overall.rows[0], strict=True) if pair[0] not in ("", "Runs")
    ]
    print_whole(table(("Mean over classes", "%"), shown))
    say()
    budgets = figures["macro_certified_accuracy"]
    rows = (
        [
            name,
            *(
                UNREACHABLE if e in figures["unreachable"] else str(Share(by[e]["count"], by[e]["total"]))
                for e in budgets
            ),
        ]
        for name, by in figures["per_class"].items()
    )
    print_whole(table(("Right and certified", *(f"ε={epsilon}" for epsilon in budgets)), rows))
    say()
    say(
        f"{figures['samples']:,} samples a flow at σ={figures['sigma']:g}. In brackets: 95% Wilson intervals."
    )
    if figures["unreachable"]:
        say("An unreachable budget needs a larger σ in training, or more --samples.")
