"""Options that several commands share. One left as None falls back to the settings."""

from pathlib import Path
from typing import Annotated

from typer import Option

from sensor.cli.output import Format

DbOption = Annotated[
    str | None,
    Option("--db", metavar="DB", help="A SQLite path or a PostgreSQL URL.", show_default="flowcert.db"),
]
ModelOption = Annotated[
    Path | None, Option("--model", metavar="DIR", help="A model folder.", show_default="the packaged model")
]
FormatOption = Annotated[Format, Option("--format", help="json is one object a line.")]
