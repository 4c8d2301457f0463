"""`flowcert tune`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sensor.cli.options import (
    DeviceOption,
    ModelOption,
    OutputOption,
    ReportFormat,
    ReportOption,
    SeedOption,
    StepsOption,
    open_store,
)
from sensor.cli.output import print_json, print_whole, remark, table
from sensor.cli.progress import progress_bar
from sensor.errors import SensorError
from sensor.settings import Settings, load_settings

if TYPE_CHECKING:
    import polars as pl

    from certifier.folder import ModelSpec

app = typer.Typer()


@app.command()
def tune(
    output: OutputOption,
    captures: Annotated[
        list[Path] | None, typer.Argument(metavar="[CAPTURE]...", help="Captures that hold no attack.")
    ] = None,
    db: Annotated[
        str | None,
        typer.Option(metavar="DB", help="Also learn from this store's false and escalated alerts."),
    ] = None,
    model: ModelOption = None,
    form: ReportOption = ReportFormat.TABLE,
    steps: StepsOption = None,
    seed: SeedOption = None,
    device: DeviceOption = None,
) -> None:
    """Adapt a model to a site's normal traffic, and to what analysts have marked."""
    import polars as pl

    from certifier import tuning
    from certifier.folder import check_free
    from sensor.models import ChosenModel

    if not captures and not db:
        raise SensorError("tune needs captures of normal traffic, or --db for the labels in a store")
    check_free(output)
    settings = load_settings(db=db, model=model, device=device)
    chosen = ChosenModel.of(settings)
    tuning.check_tunable(chosen.spec)
    parts = [_normal(captures, chosen.spec)] if captures else []
    if db and len(labelled := _labelled(settings, chosen.spec)):
        parts.append(labelled)
    if not parts:
        raise SensorError("that store has no flow that is marked false or escalated")
    site, steps = pl.concat(parts, how="vertical_relaxed"), steps or tuning.STEPS
    with progress_bar("Tuning", steps) as advance:
        spec, changes = tuning.tune(
            chosen.model, chosen.folder, site, output, steps, seed or 0, lambda done, _: advance(done)
        )
    if form is ReportFormat.JSON:
        figures = [{"figure": name, "before": a.to_json(), "after": b.to_json()} for name, a, b in changes]
        print_json([{"model_id": spec.id, "tuned_from": chosen.spec.id, "figures": figures}])
    else:
        print_whole(table(("Not trained on", "Before", "After"), ([*map(str, each)] for each in changes)))
    remark(f"Wrote model {spec.id} to {output}. Use it with --model, or the `model` setting.")


def _normal(captures: list[Path], spec: "ModelSpec") -> "pl.DataFrame":
    import polars as pl

    from certifier.folder import NORMAL
    from certifier.tuning import sample_of
    from extractors.extraction import Extraction

    extraction = Extraction(captures, spec.profile)
    with progress_bar("Extracting", extraction.total_bytes, in_bytes=True) as extraction.on_progress:
        flows = sample_of(batch.select(*spec.threat.inputs, "first_seen") for batch in extraction)
    for note in extraction.report.notes():
        remark(note)
    return flows.with_columns(truth=pl.lit(NORMAL))


def _labelled(settings: Settings, spec: "ModelSpec") -> "pl.DataFrame":
    import polars as pl

    from storage.labels import labelled_flows

    with open_store(settings) as store, store.read() as db:
        flows = labelled_flows(db, spec.profile)
    if flows.is_empty():
        return flows
    return flows.select(*spec.threat.inputs, "first_seen", "truth").cast({pl.Enum: pl.String})
