"""`join` and `compare`."""

from pathlib import Path
from typing import Annotated

import typer

from sensor.cli.daemon import SensorName
from sensor.cli.options import DbOption, open_store
from sensor.cli.output import print_json, print_whole, say, table
from sensor.cli.show import Form, FormOption
from sensor.errors import SensorError
from sensor.settings import load_settings
from sensor.text import counted

app = typer.Typer()

_SIDES = {
    "both": ("both", "flows --suricata alerted --class {attacks}"),
    "flowcert_only": ("flowcert only", "flows --suricata silent --class {attacks}"),
    "suricata_only": ("Suricata only", "flows --suricata alerted --class Normal"),
}


@app.command()
def join(
    logs: Annotated[
        list[Path], typer.Argument(metavar="LOG...", help="eve.json or conn.log, gzipped or not.")
    ],
    db: DbOption = None,
    sensor: SensorName = None,
) -> None:
    """Join Suricata's and Zeek's records to the stored flows."""
    from sensor.outside.joining import join_log

    settings = load_settings(db=db, sensor=sensor)
    if missing := [path for path in logs if not path.exists()]:
        raise SensorError(f"{missing[0]} does not exist")
    with open_store(settings, create=True) as store:
        for path in logs:
            joined = join_log(store, settings.sensor, path)
            skipped = ", ".join(f"{count:,} {why}" for why, count in joined.skipped.most_common())
            say(
                f"{path}: {_rate(joined.records, joined.matched)}."
                + (f" Skipped lines: {skipped}." if skipped else "")
            )
            if joined.records and not joined.matched:
                say(f"They wait for flows of their time from the sensor named {settings.sensor}.")


@app.command()
def compare(db: DbOption = None, form: FormOption = Form.TABLE) -> None:
    """Say how many outside records match a flow, and where Suricata and flowcert agree."""
    from sensor import filters
    from storage import comparison

    with open_store(load_settings(db=db)) as store, store.read() as snapshot:
        matches, agreement = comparison.matches(snapshot), comparison.agreement(snapshot)
        attacks = ",".join(name for name in filters.classes(snapshot) if name != "Normal")
    if form is Form.JSON:
        print_json([{source: match._asdict() for source, match in matches.items()} | agreement])
        return
    if not matches:
        say("No Suricata or Zeek record is stored: `flowcert join` and `flowcert run --log` read them.")
    for source, match in matches.items():
        say(f"{source.title()}: {_rate(*match)}.")
    if comparison.SURICATA in matches:
        say()
        rows = (
            [who, agreement[side], "flowcert " + command.format(attacks=attacks)]
            for side, (who, command) in _SIDES.items()
        )
        print_whole(table(("alerted by", "flows", "to list them"), rows))


def _rate(records: int, matched: int) -> str:
    if not records:
        return "no records"
    share = f"{matched:,} ({matched * 1000 // records / 10:g}%)"
    return f"{counted(records, 'record')}, of which {share} match a flow"
