"""Options that several commands share. One left as None falls back to the settings."""

from contextlib import AbstractContextManager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from sensor.cli.output import Format
from sensor.settings import Settings

if TYPE_CHECKING:
    from storage.store import Store

DbOption = Annotated[
    str | None,
    Option("--db", metavar="DB", help="A SQLite path or a PostgreSQL URL.", show_default="flowcert.db"),
]
ModelOption = Annotated[
    Path | None, Option("--model", metavar="DIR", help="A model folder.", show_default="the packaged model")
]
DeviceOption = Annotated[
    str | None, Option("--device", metavar="DEVICE", help="auto, cpu or cuda.", show_default="auto")
]
RayOption = Annotated[
    str | None, Option("--ray", metavar="ADDRESS", help="Certify on this Ray cluster: HOST:PORT, or auto.")
]
FormatOption = Annotated[Format, Option("--format", help="json is one object a line.")]
OutputOption = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The new model's folder.")]
StepsOption = Annotated[int | None, Option(help="Training steps.", min=1)]
SeedOption = Annotated[int | None, Option(help="The seed of all that is random in training.", min=0)]


class ReportFormat(StrEnum):
    TABLE = "table"
    JSON = "json"


ReportOption = Annotated[ReportFormat, Option("--format")]


def open_store(settings: Settings, *, create: bool = False) -> AbstractContextManager["Store"]:
    """The store that `--db` or the settings name."""
    from storage.store import Store

    return Store.open(settings.db, create=create, busy_timeout=settings.busy_timeout)
