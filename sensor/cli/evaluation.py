"""`flowcert evaluate`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sensor.cli.options import DeviceOption, ModelOption
from sensor.cli.output import print_json, print_whole, remark, stdout, table
from sensor.cli.progress import progress_bar
from sensor.cli.training import DataArgument, are_tables, extract_corpus
from sensor.errors import SensorError
from sensor.settings import Settings, load_settings

if TYPE_CHECKING:
    import polars as pl

    from certifier.data.captures import Corpus
    from certifier.folder import ModelSpec
    from certifier.model import Model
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
    from certifier.data import splits
    from certifier.data.captures import choose, read_manifests
    from certifier.data.layouts import capture_profile
    from certifier.folder import DEFAULT_MODEL, ModelSpec
    from certifier.model import Model
    from sensor.cli import table_evaluation as by_paper
    from sensor.scoring import report_on

    if also_train and not folds:
        raise SensorError("--also-train needs --folds")
    settings = load_settings(model=model, device=device)
    folder = settings.model or DEFAULT_MODEL
    spec = ModelSpec.read(folder)
    if are_tables(data):
        if only or folds:
            raise SensorError("--only and --folds are for captures, not for flow tables")
        figures = by_paper.figures_of(
            Model.load(folder, settings.device),
            by_paper.table_flows(data, spec, held_out, per_class),
            samples,
            settings.alpha,
        )
        if form is ReportFormat.JSON:
            print_json([{"model_id": spec.id, **figures}])
        else:
            by_paper.print_figures(figures)
        return
    if held_out or (per_class and spec.threat.name != "paper"):
        raise SensorError("--held-out is for flow tables, and --per-class for those or for a `paper` model")
    entries, profile, figures = read_manifests(data), capture_profile(spec), {}
    scored = {entry.publisher for entry in (choose(entries, only, keep=True) if only else entries)}
    if folds:
        corpus = extract_corpus(read_manifests([*data, *(also_train or ())]), profile)
        verdicts, seen = _by_folds(corpus, scored, folds, spec, settings), []
    else:
        corpus = extract_corpus(choose(entries, scored, keep=True), profile)
        loaded = Model.load(folder, settings.device)
        verdicts = _by_model(corpus, loaded, settings)
        if spec.threat.name == "paper":
            flows = splits.per_class(verdicts, per_class or len(verdicts))
            figures = by_paper.figures_of(loaded, [flows], samples, settings.alpha)
        seen = [source.publisher for source in spec.sources if source.publisher in scored]
    about = {"model_id": spec.id, "folds": folds, "trained_on": seen, **figures}
    _print(report_on(verdicts), corpus, form, about)
    if figures and form is ReportFormat.TABLE:
        by_paper.print_figures(figures)
    if seen:
        remark(
            f"The model was trained on {len(seen)} of these {len(scored)} publishers, so the figures flatter "
            "it. --folds leaves each publisher out of training."
        )


def _by_model(corpus: "Corpus", model: "Model", settings: Settings) -> "pl.DataFrame":
    from certifier.evaluation import judge, labelled

    flows = labelled(corpus)
    with progress_bar("Certifying", len(flows)) as advance:
        return judge(model, flows, settings.alpha, advance)


def _by_folds(
    corpus: "Corpus", scored: set[str], count: int, spec: "ModelSpec", settings: Settings
) -> "pl.DataFrame":
    import polars as pl

    from certifier.classifiers.recipe import recipe_of
    from certifier.evaluation import cross_judge, folds_of, labelled

    if spec.threat.name != "wire":
        raise SensorError(f"--folds trains `wire` models, and model {spec.id} is not one")
    recipe = recipe_of(**{**spec.recipe, "device": settings.device})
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
