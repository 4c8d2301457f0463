"""The `flowcert` command. Each module here holds one group of commands in an `app` of its own.

Commands import heavy libraries inside their bodies, so that a query never waits for them.
"""

import logging
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from sensor.caches import find_room_for_caches
from sensor.cli import (
    attack,
    console,
    daemon,
    db,
    evaluation,
    extraction,
    ingest,
    lists,
    models,
    mutes,
    outside,
    packets,
    show,
    status,
    study,
    training,
    triage,
    tuning,
)
from sensor.cli.output import remark
from sensor.failures import EXPECTED, one_line
from sensor.settings import CONFIG_VARIABLE

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.add_typer(ingest.app)
app.add_typer(daemon.app)
app.add_typer(lists.app)
app.add_typer(show.app)
app.add_typer(status.app)
app.add_typer(console.app)
app.add_typer(triage.app)
app.add_typer(mutes.app)
app.add_typer(packets.app)
app.add_typer(outside.app)
app.add_typer(db.app)
app.add_typer(extraction.app)
app.add_typer(training.app)
app.add_typer(evaluation.app)
app.add_typer(tuning.app)
app.add_typer(attack.app)
app.add_typer(models.app)
app.add_typer(study.app)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("flowcert", version("flowcert"))
        raise typer.Exit


@app.callback()
def flowcert(
    config: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A TOML file of settings.", show_default="flowcert.toml"),
    ] = None,
    _version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Network intrusion detection with a certificate on every verdict."""
    if config:
        os.environ[CONFIG_VARIABLE] = str(config)  # Child processes read the same file.


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command. What a user can put right ends in one line, not in a traceback."""
    logging.basicConfig(format="flowcert: %(message)s")
    find_room_for_caches()
    try:
        try:
            app(arguments, prog_name="flowcert")
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        # The reader has left, as `head` does. Python would fail again on its own last flush.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except EXPECTED as error:
        remark(f"flowcert: {one_line(error)}")
        sys.exit(1)
