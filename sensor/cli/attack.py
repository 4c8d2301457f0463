"""`flowcert attack`."""

from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from sensor.cli.options import DeviceOption, ModelOption, ReportFormat, ReportOption
from sensor.cli.output import print_json, print_whole, remark, say, table
from sensor.cli.progress import progress_bar
from sensor.errors import SensorError
from sensor.settings import load_settings

app = typer.Typer()

_HEADERS = ("Edit", "Inside the range", "changed", "Beyond it", "evaded", "Outside its assumptions", "evaded")


@app.command()
def attack(
    captures: Annotated[list[Path], typer.Argument(metavar="CAPTURE...", exists=True, dir_okay=False)],
    model: ModelOption = None,
    form: ReportOption = ReportFormat.TABLE,
    flows: Annotated[int, typer.Option(min=1, help="How many alerts of each capture to follow.")] = 50,
    mixes: Annotated[int, typer.Option(min=0, help="How many random mixes of the edits to try.")] = 4,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the edits.")] = 0,
    device: DeviceOption = None,
) -> None:
    """Edit the packets of certified alerts, in files only, and search for a changed verdict."""
    import polars as pl

    from certifier.attack.search import Attack, summarise
    from sensor.models import ChosenModel

    settings = load_settings(model=model, device=device)
    chosen = ChosenModel.of(settings)
    search, done, found = Attack(chosen.model, settings.alpha, seed, flows, mixes), count(1), []
    with progress_bar("Editing and certifying", search.edits * len(captures)) as advance:
        for capture in captures:
            found.append(search.run(capture, lambda: advance(next(done))))
            if found[-1].is_empty():
                remark(f"{capture} has no certified alert to attack.")
    trials = pl.concat(found)
    if trials.is_empty():
        raise SensorError("nothing was tested, as there is no certified alert")
    edits = {name: summarise(part) for (name,), part in trials.group_by("edit", maintain_order=True)}
    edits["all"] = summarise(trials)
    if form is ReportFormat.JSON:
        shares = {edit: {name: each.to_json() for name, each in row.items()} for edit, row in edits.items()}
        print_json([{"model_id": chosen.spec.id, **shares.pop("all"), "by_edit": shares}])
        return
    print_whole(table(_HEADERS, ([edit, *map(str, row.values())] for edit, row in edits.items())))
    say()
    say(
        f"Inside the range, a verdict changes only if one of two certificates is wrong, which α allows in "
        f"{2 * settings.alpha:.1%} of trials. Elsewhere nothing is promised. To evade is to be Normal."
    )
