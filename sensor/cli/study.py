"""`flowcert study`."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sensor.cli.options import DeviceOption
from sensor.cli.output import print_whole, remark, say, stderr, table
from sensor.cli.progress import progress_bar
from sensor.errors import SensorError
from sensor.settings import load_settings

if TYPE_CHECKING:
    from certifier.study.tables import Table

app = typer.Typer()

_EXTRA = ("lightgbm", "matplotlib", "xgboost")


@app.command()
def study(
    recipe: Annotated[Path, typer.Argument(help="A TOML file: data sets, classifiers and experiments.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="For models and results. A rerun resumes.")
    ] = Path("study"),
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where the recipe's paths start.", show_default="its own folder"),
    ] = None,
    base: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use this causal LM, whatever the recipe names.")
    ] = None,
    device: DeviceOption = None,
) -> None:
    """Run the paper's experiments, and write results.json and report.html."""
    if missing := [name for name in _EXTRA if not find_spec(name)]:
        raise SensorError(f"a study needs {', '.join(missing)}: pip install 'flowcert[study]'")
    from certifier.study import report, running, tables
    from certifier.study.design import Design
    from certifier.study.packets import PacketControl
    from certifier.study.workshop import Workshop, write_whole

    workshop = Workshop(output, load_settings(device=device).device, _announced)
    design, data, changes = Design.read(recipe), data or recipe.parent, {"base": base}
    control = PacketControl(design.captures, workshop, data, changes) if design.captures else None
    trials = running.prepare(design, workshop, data, changes, remark)
    output.mkdir(parents=True, exist_ok=True)
    for results in running.run(trials, control, remark):
        write_whole(output / "results.json", json.dumps(results, allow_nan=False))
    write_whole(output / "report.html", report.render(results))
    for trial in results["trials"]:
        for each in tables.trial_tables(trial):
            _print(each._replace(title=f"{tables.trial_title(trial)}: {each.title}"))
    for each in tables.closing_tables(results):
        _print(each)
    remark(f"Wrote {output / 'results.json'} and {output / 'report.html'}.")


def _announced(step: str, total: float) -> AbstractContextManager[Callable[[float], None]]:
    """A study takes hours, so a log, which shows no bar, gets a line for each step."""
    if not stderr.is_terminal:
        remark(f"{step}.")
    return progress_bar(step, total)


def _print(shown: "Table") -> None:
    print_whole(table(shown.headers, shown.rows, shown.title))
    for line in (*shown.notes, ""):
        say(line)
