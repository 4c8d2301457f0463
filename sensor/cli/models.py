"""`flowcert models`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sensor.cli.options import (
    DbOption,
    FormatOption,
    ModelOption,
    OutputOption,
    ReportFormat,
    ReportOption,
    open_store,
)
from sensor.cli.output import Format, cell, print_json, print_rows, print_whole, remark, stdout, table
from sensor.errors import SensorError
from sensor.settings import load_settings

if TYPE_CHECKING:
    from sensor.models import ChosenModel

app = typer.Typer()
models = typer.Typer(help="List, inspect and export models.")
app.add_typer(models, name="models")

FolderArgument = Annotated[
    Path | None, typer.Argument(metavar="[DIR]", help="A model folder.", show_default="the model in use")
]
_COLUMNS = ("model_id", "role", "classifier", "base", "profile", "threat", "sigma", "target", "folder")


@models.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context) -> None:
    if not context.invoked_subcommand:
        list_models()


@models.command("list")
def list_models(db: DbOption = None, model: ModelOption = None, form: FormatOption = Format.TABLE) -> None:
    """List the model in use, the packaged one, and those that have judged stored flows."""
    from certifier.folder import DEFAULT_MODEL, ModelSpec
    from sensor.models import ChosenModel
    from storage import models as stored

    settings = load_settings(db=db, model=model)
    folders = (("in use", ChosenModel.of(settings).folder), ("packaged", DEFAULT_MODEL))
    found = [(role, ModelSpec.read(folder), str(folder)) for role, folder in folders]
    if "db" in settings.model_fields_set or Path(settings.db).exists():
        with open_store(settings) as store, store.read() as connection:
            records = stored.by_id(connection).values()
        found += [("stored", ModelSpec.from_json(record.spec), record.folder) for record in records]
    rows: dict[str, dict[str, object]] = {}
    for _, spec, folder in found:
        roles = ", ".join(role for role, other, _ in found if other.id == spec.id)
        base, threat = spec.base and spec.base.name, spec.threat
        cells = (
            spec.id,
            roles,
            spec.classifier,
            base,
            spec.profile,
            threat.name,
            threat.sigma,
            threat.target,
        )
        rows.setdefault(spec.id, dict(zip(_COLUMNS, (*cells, folder), strict=True)))
    print_rows(rows.values(), _COLUMNS, form)


@models.command()
def inspect(folder: FolderArgument = None, form: ReportOption = ReportFormat.TABLE) -> None:
    """Check a model's files, and say what it is and what it learned from."""
    from certifier import card
    from sensor.models import ChosenModel

    chosen = ChosenModel.of(load_settings(model=folder))
    spec, folder = chosen.spec, chosen.folder
    spec.read_weights(folder)
    if form is ReportFormat.JSON:
        print_json([{"id": spec.id, **spec.model_dump(mode="json")}])
        return
    for name, fact in {"Model": spec.id, "Folder": str(folder), **card.facts(spec)}.items():
        stdout.print(cell(f"{name}:", "bold"), cell(fact), soft_wrap=True)
    stdout.print()
    print_whole(table(card.SOURCE_HEADERS, map(card.source_cells, spec.sources)))


@models.command()
def export(
    output: OutputOption,
    folder: FolderArgument = None,
    stored: Annotated[
        str | None, typer.Option(metavar="ID", help="Instead, a model that has judged stored flows.")
    ] = None,
    db: DbOption = None,
) -> None:
    """Copy a model together with its base, so that it needs no hub."""
    from certifier import export as exporting
    from sensor.models import ChosenModel

    chosen = ChosenModel.of(load_settings(db=db, model=folder))
    spec = exporting.export((_find(stored, chosen) if stored else chosen).folder, output)
    remark(f"Exported model {spec.id} to {output}.")


def _find(model_id: str, chosen: "ChosenModel") -> "ChosenModel":
    from sensor.models import find
    from storage import models as stored

    with open_store(chosen.settings) as store:
        with store.read() as db:
            record = stored.by_id(db).get(model_id)
        if not record:
            raise SensorError(f"the store knows no model {model_id}: `flowcert models` lists them")
        if not (found := find(store, record, chosen)):
            raise SensorError(f"model {model_id} is no longer in {record.folder}")
    return found
