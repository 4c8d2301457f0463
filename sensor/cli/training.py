"""`flowcert train`."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sensor.cli.labelled import DataArgument, are_tables, extract_corpus
from sensor.cli.options import DeviceOption, OutputOption, SeedOption, StepsOption
from sensor.cli.output import remark
from sensor.cli.progress import progress_bar
from sensor.errors import SensorError
from sensor.settings import load_settings

if TYPE_CHECKING:
    from certifier.training import TrainingSet

app = typer.Typer()


class Threat(StrEnum):
    WIRE = "wire"
    PAPER = "paper"


@app.command()
def train(
    data: DataArgument,
    output: OutputOption,
    profile: Annotated[
        str | None, typer.Option(metavar="NAME", show_default="sensor, or what a table's header says")
    ] = None,
    threat: Annotated[
        Threat | None, typer.Option(show_default="wire for the sensor profile, else paper")
    ] = None,
    classifier: Annotated[
        str | None,
        typer.Option(metavar="KIND", help="packed, text, lightgbm or xgboost.", show_default="packed"),
    ] = None,
    base: Annotated[str | None, typer.Option(metavar="NAME", help="A causal LM: hub name or folder.")] = None,
    sigma: Annotated[float | None, typer.Option(help="The deviation of the noise.")] = None,
    preset: Annotated[str | None, typer.Option(metavar="NAME", help="paper: the paper's own recipe.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Any other setting of the recipe.")
    ] = None,
    features: Annotated[
        list[str] | None,
        typer.Option("--feature", metavar="NAME", help="Under paper: read only such features."),
    ] = None,
    leave_out: Annotated[
        list[str] | None, typer.Option(metavar="PUBLISHER", help="Do not train on this publisher.")
    ] = None,
    hold_out: Annotated[
        bool, typer.Option("--hold-out", help="Leave a fifth of a table's flows to `evaluate --held-out`.")
    ] = False,
    steps: StepsOption = None,
    seed: SeedOption = None,
    device: DeviceOption = None,
) -> None:
    """Train a model on labelled data. Run again after an interruption, it goes on where it was."""
    from certifier import paper, training, wire
    from certifier.classifiers.recipe import recipe_of
    from certifier.folder import check_free

    check_free(output)
    tables = are_tables(data)
    if (leave_out and tables) or (hold_out and not tables):
        raise SensorError("--leave-out is for captures, and --hold-out for flow tables")
    under_paper = threat is Threat.PAPER or (
        not threat and (tables or preset or profile not in (None, wire.PROFILE))
    )
    if not under_paper and (tables or features or profile not in (None, wire.PROFILE)):
        raise SensorError(
            "`wire` reads its own features of captures in the sensor profile: use --threat paper"
        )
    named = {"classifier": classifier, "base": base, "steps": steps, "seed": seed}
    named["device"] = load_settings(device=device).device
    chosen = _parsed(settings or ()) | {name: value for name, value in named.items() if value is not None}
    recipe = recipe_of(preset, paper.RECIPE if under_paper else wire.RECIPE, **chosen)

    if tables:
        examples = _from_tables(data, profile, hold_out)
    else:
        examples = _from_captures(
            data, profile or wire.PROFILE, leave_out or (), bool(under_paper), recipe.seed
        )
    if under_paper:
        model = paper.paper_threat(
            examples.flows, examples.profile, paper.SIGMA if sigma is None else sigma, features
        )
    else:
        model = wire.wire_threat(wire.SIGMA if sigma is None else sigma)
    with progress_bar("Training", 100) as advance:
        spec = training.train(examples, model, recipe, output, lambda done, all_: advance(100 * done / all_))
    flows = sum(sum(source.flows.values()) for source in spec.sources)
    remark(f"Wrote model {spec.id} to {output}: {', '.join(spec.classes)}, from {flows:,} labelled flows.")


def _from_captures(
    data: Sequence[Path], profile: str, leave_out: Sequence[str], under_paper: bool, seed: int
) -> "TrainingSet":
    from certifier.data import mixture
    from certifier.data.captures import choose, read_manifests

    corpus = extract_corpus(choose(read_manifests(data), leave_out, keep=False), profile)
    return mixture.as_recorded(corpus, seed) if under_paper else mixture.training_set(corpus, seed)


def _from_tables(data: Sequence[Path], profile: str | None, hold_out: bool) -> "TrainingSet":
    from certifier.data import splits
    from certifier.data.layouts import profile_named
    from certifier.data.tables import open_tables

    tables = open_tables(data, labelled=True, profile=profile)
    with progress_bar("Reading the tables"):
        sample = splits.draw_sample(tables)
    if profile and profile_named(profile) != profile_named(sample.profile):
        raise SensorError(f"{tables[0].name} holds {sample.profile} flows, not {profile} ones")
    for note in (note for table in tables for note in table.notes()):
        remark(note)
    remark(f"Read {sample.rows_read:,} rows, and kept {len(sample.flows):,} distinct {sample.profile} flows.")
    return sample.training_set(splits.TRAIN, splits.VALIDATION, *(() if hold_out else (splits.TEST,)))


def _parsed(settings: Sequence[str]) -> dict[str, str]:
    if odd := [setting for setting in settings if "=" not in setting]:
        raise SensorError(f"--set takes NAME=VALUE, not {odd[0]!r}")
    return {name.replace("-", "_"): value for name, _, value in (each.partition("=") for each in settings)}
