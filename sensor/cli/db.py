"""`db upgrade` and `db backup`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from sensor.cli.options import DbOption
from sensor.cli.output import say
from sensor.settings import load_settings

app = typer.Typer(name="db", help="Look after the store.", no_args_is_help=True)


@app.command()
def upgrade(
    db: DbOption = None,
    backup: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A new file for the backup.", show_default="a dated name"),
    ] = None,
) -> None:
    """Back the store up, then bring it to this release's format."""
    from storage import upgrade, versions
    from storage.store import Store

    settings = load_settings(db=db)
    with closing(Store(settings.db, settings.busy_timeout)) as store:
        written = upgrade.upgrade(store, backup)
    name, current = store.location.name, versions.current()
    if written:
        say(f"{name} now has format {current}. Its backup is {written}.")
    else:
        say(f"{name} already has the current format ({current}).")


@app.command()
def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A new file.")], db: DbOption = None
) -> None:
    """Copy the store, even while it is being written: as SQLite, or as an archive for pg_restore."""
    from storage import versions
    from storage.backup import back_up
    from storage.store import Store

    settings = load_settings(db=db)
    with closing(Store(settings.db, settings.busy_timeout)) as store:
        versions.require_known(store.version(), store.location.name)
    back_up(store.location, file)
    say(f"Copied {store.location.name} to {file}.")
