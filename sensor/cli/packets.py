"""`packets`."""

import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from sensor import filters
from sensor.cli.options import DbOption, open_store
from sensor.cli.output import remark
from sensor.errors import SensorError
from sensor.settings import load_settings
from sensor.text import counted

app = typer.Typer()


@app.command()
def packets(
    subject: Annotated[str, Argument(metavar="ID", help="An incident's id, or a flow's.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="A new file, or - for a pipe.")],
    db: DbOption = None,
) -> None:
    """Write an incident's or a flow's packets as one pcap, while their captures are on disk."""
    from sensor.packets import export_packets

    wanted = filters.flow_id(subject) if filters.is_flow_id(subject) else filters.incident_id(subject)
    is_piped = output == Path("-")
    if is_piped and sys.stdout.isatty():
        raise SensorError("packets are not for a terminal: name a file, or pipe them")
    if not is_piped and output.exists():  # It may well be a capture, and the only copy.
        raise SensorError(f"{output} exists already")
    with open_store(load_settings(db=db)) as store, tempfile.TemporaryFile() as whole:
        exported = export_packets(store, wanted, whole)
        whole.seek(0)
        if is_piped:
            shutil.copyfileobj(whole, sys.stdout.buffer)
        else:
            with open(output, "xb", opener=lambda path, flags: os.open(path, flags, 0o660)) as file:
                shutil.copyfileobj(whole, file)
    place = "standard output" if is_piped else output
    remark(f"Wrote {counted(exported.packets, 'packet')} of {counted(exported.flows, 'flow')} to {place}.")
    if exported.shortfall:
        remark(exported.shortfall, "yellow")
