"""`flowcert evaluate`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sensor.cli.options import DeviceOption, ModelOption
from sensor.cli.output import print_json, print_whole, remark, stdout, table
from sensor.cli.progress import progress_bar
from sensor.cli.training import DataArgument, extract_corpus
from sensor.errors import SensorError
from sensor.settings import Settings, load_settings

if TYPE_CHECKING:
    import polars as pl

    from certifier.data.captures import Corpus
    from certifier.folder import ModelSpec
    from certifier.scores import Report

app = typer.Typer()


class ReportFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


ReportOption = Annotated[ReportFormat, typer.Option("--format")]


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
    device: DeviceOption = None,
) -> None:
    """Score a model on labelled data."""
    from certifier.data.captures import choose, read_manifests
    from certifier.folder import DEFAULT_MODEL, ModelSpec
    from sensor.scoring import report_on

    if also_train and not folds:
        raise SensorError("--also-train needs --folds")
    settings = load_settings(model=model, device=device)
    folder = settings.model or DEFAULT_MODEL
    spec = ModelSpec.read(folder)
    entries = read_manifests(data)
    scored = {entry.publisher for entry in (choose(entries, only, keep=True) if only else entries)}
    if folds:
        corpus = extract_corpus(read_manifests([*data, *(also_train or ())]), spec.profile)
        verdicts, seen = _by_folds(corpus, scored, folds, spec, settings), []
    else:
        corpus = extract_corpus(choose(entries, scored, keep=True), spec.profile)
        verdicts = _by_model(corpus, folder, settings)
        seen = [source.publisher for source in spec.sources if source.publisher in scored]
    _print(report_on(verdicts), corpus, form, {"model_id": spec.id, "folds": folds, "trained_on": seen})
    if seen:
        remark(
            f"The model was trained on {len(seen)} of these {len(scored)} publishers, so the figures flatter "
            "it. --folds leaves each publisher out of training."
        )


def _by_model(corpus: "Corpus", folder: Path, settings: Settings) -> "pl.DataFrame":
    from certifier.evaluation import judge, labelled
    from certifier.model import Model

    flows = labelled(corpus)
    with progress_bar("Certifying", len(flows)) as advance:
        return judge(Model.load(folder, settings.device), flows, settings.alpha, advance)


def _by_folds(
    corpus: "Corpus", scored: set[str], count: int, spec: "ModelSpec", settings: Settings
) -> "pl.DataFrame":
    import polars as pl

    from certifier.classifiers import Recipe
    from certifier.evaluation import cross_judge, folds_of, labelled

    if spec.threat.name != "wire":
        raise SensorError(f"--folds trains `wire` models, and model {spec.id} is not one")
    recipe = Recipe(**spec.recipe | {"device": settings.device})
    folds, parts = folds_of(labelled(corpus, scored), count), []
    with progress_bar("Training and certifying folds", count) as advance:
        for verdicts in cross_judge(corpus, folds, spec.threat, recipe, settings.alpha):
            parts.append(verdicts)
            advance(len(parts))
    return pl.concat(parts)


def _print(report: "Report", corpus: "Corpus", form: ReportFormat, about: dict[str, object]) -> None:
    campaigns = [
        {**row, "capture": str(corpus.entries[row["capture"]].path)} for row in report.campaigns.to_dicts()
    ]
    if form is ReportFormat.JSON:
        parts = {
            f"by_{heading}": {name: scores.to_json() for name, scores in rows.items()}
            for heading, rows in report.by.items()
        }
        print_json([{**about, **report.overall.to_json(), **parts, "campaigns": campaigns}])
        return
    names = ("Campaigns caught", "Right class", "Benign: certified", "Weak or abstained", "Overturned")
    for heading, rows in {**report.by, "": {"all": report.overall}}.items():
        cells = ([name, *scores.shares().values()] for name, scores in rows.items())
        lines = ([name, *map(str, shares), false.hits] for name, *shares, false in cells)  # type: ignore[attr-defined]
        print_whole(table((heading.capitalize(), *names, "False incidents"), lines))
        stdout.print()
    stdout.print("In brackets: 95% Wilson intervals, which take the flows of one capture as independent.")
    for row in campaigns:
        if not row["caught"]:
            remark(
                f"Missed {row['capture']}: {row['certified_alerts']:,} of {row['flows']:,} flows certified"
            )
