"""`flowcert evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from sensor.cli.labelled import DataArgument, are_tables
from sensor.cli.options import DeviceOption, ModelOption, ReportFormat, ReportOption
from sensor.errors import SensorError
from sensor.settings import load_settings

app = typer.Typer()


@app.command()
def evaluate(
    data: DataArgument,
    model: ModelOption = None,
    form: ReportOption = ReportFormat.TABLE,
    only: Annotated[
        list[str] | None, typer.Option(metavar="PUBLISHER", help="Score this publisher, and no other.")
    ] = None,
    folds: Annotated[
        int | None,
        typer.Option(min=2, help="Train the model's recipe this many times, each without some publishers."),
    ] = None,
    also_train: Annotated[
        list[Path] | None, typer.Option(metavar="DATA", help="With --folds: always trained on, never scored.")
    ] = None,
    held_out: Annotated[
        bool, typer.Option("--held-out", help="Score only the flows that `train --hold-out` left.")
    ] = False,
    per_class: Annotated[
        int | None,
        typer.Option(min=1, help="Give certified accuracy on so many flows a class. The paper: 40."),
    ] = None,
    samples: Annotated[int, typer.Option(min=1, help="Votes a flow, for certified accuracy.")] = 200,
    device: DeviceOption = None,
) -> None:
    """Score a model on labelled data."""
    from sensor.cli.capture_evaluation import evaluate_captures, evaluate_folds
    from sensor.cli.table_evaluation import evaluate_tables
    from sensor.models import ChosenModel

    if also_train and not folds:
        raise SensorError("--also-train needs --folds")
    chosen = ChosenModel.of(load_settings(model=model, device=device))
    if are_tables(data):
        if only or folds:
            raise SensorError("--only and --folds are for captures, not for flow tables")
        evaluate_tables(chosen, data, form, held_out, per_class, samples)
    elif held_out or (per_class and chosen.spec.threat.name != "paper"):
        raise SensorError("--held-out is for flow tables, and --per-class for those or for a `paper` model")
    elif folds:
        evaluate_folds(chosen, data, form, only or (), folds, also_train or ())
    else:
        evaluate_captures(chosen, data, form, only or (), per_class, samples)
