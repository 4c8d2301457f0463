"""The half of `flowcert evaluate` that scores labelled captures: campaigns caught, and false alerts."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from certifier.classifiers import base_files
from certifier.classifiers.recipe import recipe_of
from certifier.data import splits
from certifier.data.captures import Corpus, choose, read_manifests
from certifier.data.layouts import capture_profile
from certifier.data.manifest import Entry
from certifier.evaluation import cross_judge, folds_of, judge, labelled
from certifier.scores import Scores
from sensor.cli.labelled import extract_corpus
from sensor.cli.options import ReportFormat
from sensor.cli.output import print_json, print_whole, remark, say, table
from sensor.cli.progress import progress_bar
from sensor.cli.table_evaluation import figures_of, print_figures
from sensor.errors import SensorError
from sensor.models import ChosenModel
from sensor.scoring import report_on

_HEADERS = (
    "Campaigns caught",
    "Right class",
    "Benign: certified",
    "Weak or abstained",
    "Overturned",
    "False incidents",
)


def evaluate_captures(
    chosen: ChosenModel,
    data: Sequence[Path],
    form: ReportFormat,
    only: Sequence[str],
    per_class: int | None,
    samples: int,
) -> None:
    """Score the model itself. A `paper` model also gets the paper's figures."""
    spec, entries = chosen.spec, _scored(data, only)
    corpus = extract_corpus(entries, capture_profile(spec))
    flows, figures = labelled(corpus), {}
    with progress_bar("Certifying", len(flows)) as advance:
        verdicts = judge(chosen.model, flows, chosen.settings.alpha, advance)
    if spec.threat.name == "paper":
        figures = figures_of(chosen, [splits.per_class(flows, per_class or len(flows))], samples)
    publishers = {entry.publisher for entry in entries}
    seen = [source.publisher for source in spec.sources if source.publisher in publishers]
    _print(verdicts, corpus, form, {"model_id": spec.id, "folds": None, "trained_on": seen, **figures})
    if figures and form is ReportFormat.TABLE:
        print_figures(figures)
    if seen:
        remark(
            f"The model was trained on {len(seen)} of these {len(publishers)} publishers, so the figures "
            "flatter it. --folds leaves each publisher out of training."
        )


def evaluate_folds(
    chosen: ChosenModel,
    data: Sequence[Path],
    form: ReportFormat,
    only: Sequence[str],
    count: int,
    also_train: Sequence[Path],
) -> None:
    """Score the model's recipe: each publisher with a model that was trained without it."""
    spec, settings = chosen.spec, chosen.settings
    if spec.threat.name != "wire":
        raise SensorError(f"--folds trains `wire` models, and model {spec.id} is not one")
    publishers = {entry.publisher for entry in _scored(data, only)}
    base = spec.base and str(base_files.locate(spec.base, chosen.folder))
    recipe = recipe_of(**{**spec.recipe, "base": base, "device": settings.device})
    corpus = extract_corpus(read_manifests([*data, *also_train]), spec.profile)
    folds, parts = folds_of(labelled(corpus, publishers), count), []
    with progress_bar("Training and certifying folds", count) as advance:
        for verdicts in cross_judge(corpus, folds, spec.threat, recipe, settings.alpha):
            parts.append(verdicts)
            advance(len(parts))
    _print(pl.concat(parts), corpus, form, {"model_id": spec.id, "folds": count, "trained_on": []})


def _scored(data: Sequence[Path], only: Sequence[str]) -> list[Entry]:
    entries = read_manifests(data)
    return choose(entries, only, keep=True) if only else entries


def _print(verdicts: pl.DataFrame, corpus: Corpus, form: ReportFormat, about: dict[str, object]) -> None:
    report = report_on(verdicts)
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
    for heading, rows in {**report.by, "": {"all": report.overall}}.items():
        lines = ([name, *_cells(scores)] for name, scores in rows.items())
        print_whole(table((heading.capitalize(), *_HEADERS), lines))
        say()
    say("In brackets: 95% Wilson intervals, which take the flows of one capture as independent.")
    for row in campaigns:
        if not row["caught"]:
            remark(
                f"Missed {row['capture']}: {row['certified_alerts']:,} of {row['flows']:,} flows certified"
            )


def _cells(scores: Scores) -> list[object]:
    *shares, false_incidents = scores.shares().values()
    return [*map(str, shares), false_incidents.hits]
