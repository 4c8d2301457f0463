"""`mutes add`, `list`, `remove` and `load`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from sensor.cli.options import DbOption, FormatOption, open_store
from sensor.cli.output import Format, cell, print_rows, print_whole, remark, say, table
from sensor.cli.triage import report
from sensor.settings import load_settings
from sensor.text import counted

app = typer.Typer(name="mutes", help="Hide alerts that you expect.", no_args_is_help=True)


@app.command()
def add(
    reason: Annotated[str, Option(metavar="TEXT", help="Why these alerts are expected.")],
    label: Annotated[str | None, Option("--class", metavar="CLASS", help="Probe, DoS, ...")] = None,
    src: Annotated[str | None, Option(metavar="CIDR", help="The source's address or range.")] = None,
    dst: Annotated[str | None, Option(metavar="CIDR", help="The target's address or range.")] = None,
    port: Annotated[str | None, Option(metavar="N", help="The target's port.")] = None,
    expires: Annotated[str, Option(metavar="TIME", help="A time in UTC, or a span from now: 7d.")] = "never",
    db: DbOption = None,
) -> None:
    """Hide the stored and future alerts that match all that is given, and keep them from the outputs."""
    from sensor import muting

    given = {"class": label, "src": src, "dst": dst, "port": port, "reason": reason, "expires": expires}
    settings = load_settings(db=db)
    with open_store(settings) as store, store.write() as writing:
        done = muting.add(writing, settings.analyst, given)
    report(done)


@app.command("list")
def list_rules(db: DbOption = None, form: FormatOption = Format.TABLE) -> None:
    """List the rules, with how many alerts each has hidden."""
    from sensor.muting import scope
    from storage import mute_rules

    with open_store(load_settings(db=db)) as store, store.read() as snapshot:
        rules = mute_rules.rules(snapshot)
    if form is not Format.TABLE:
        print_rows(rules, mute_rules.COLUMNS, form)
    elif rules:
        rows = (
            [
                *(str(rule["rule_id"]), scope(rule), rule["hits"]),
                f"{cell(rule['expires_at'] or 'never')}{' (expired)' * rule['expired']}",
                *(rule["analyst"], rule["reason"]),
            ]
            for rule in rules
        )
        print_whole(table(("rule", "covers", "hits", "expires (UTC)", "analyst", "reason"), rows))
    else:
        remark("No mute rules.")


@app.command()
def remove(rule: Annotated[int, Argument(metavar="RULE", help="Its number.")], db: DbOption = None) -> None:
    """Remove a rule, and show again what it hid."""
    from sensor import muting

    settings = load_settings(db=db)
    with open_store(settings) as store, store.write() as writing:
        done = muting.remove(writing, settings.analyst, rule)
    report(done)


@app.command()
def load(file: Annotated[Path, Argument(metavar="FILE", help="TOML.")], db: DbOption = None) -> None:
    """Add a file's rules, and remove those that it no longer has."""
    from sensor import muting

    settings = load_settings(db=db)
    with open_store(settings) as store, store.write() as writing:
        added, removed, kept = muting.load_file(writing, file, settings.analyst)
    say(f"Added {counted(added, 'rule')}, removed {removed:,} and kept {kept:,}.")
