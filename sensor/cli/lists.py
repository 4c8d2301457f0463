"""`alerts`, `incidents` and `flows`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from enum import StrEnum
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from sensor import filters
from sensor.cli import listings
from sensor.cli.options import DbOption, FormatOption, open_store
from sensor.cli.output import Format, cell, print_json, print_rows, remark
from sensor.settings import load_settings

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from storage.filter import Filter

app = typer.Typer()

PAGE = 50
_LONGEST_TABLE = 10_000  # Its rows are held in memory, to find the widths. More rows start another.
Query = Callable[["Connection", "Filter", int | None], Iterator[dict[str, Any]]]


def _filter(*names: str, metavar: str, help: str) -> Any:
    return Option(*names, metavar=metavar, help=help, rich_help_panel="Filters", show_default=False)


Texts = list[str] | None
Since = Annotated[
    str | None, _filter("--since", metavar="TIME", help="2026-03-01T12:30 (UTC), or an age: 2h.")
]
Until = Annotated[str | None, _filter("--until", metavar="TIME", help="Up to this time, not including it.")]
Address = Annotated[Texts, _filter("--address", metavar="CIDR", help="An address or a range, at either end.")]
Source = Annotated[Texts, _filter("--src", metavar="CIDR", help="The same, for the end that began the flow.")]
Target = Annotated[Texts, _filter("--dst", metavar="CIDR", help="The same, for the other end.")]
Port = Annotated[
    Texts, _filter("--port", metavar="N", help="A port at either end; for incidents, the target's.")
]
Class = Annotated[Texts, _filter("--class", metavar="CLASS", help="Probe, DoS, CredentialAccess, ...")]
Status = Annotated[Texts, _filter("--status", metavar="STATUS", help="certified, weak, pending, ...")]
Sensor = Annotated[Texts, _filter("--sensor", metavar="NAME", help="The sensor that saw it.")]
Incident = Annotated[Texts, _filter("--incident", metavar="ID", help="One incident.")]
Severity = Annotated[Texts, _filter("--severity", metavar="LEVEL", help="critical, high, medium or low.")]
Triage = Annotated[Texts, _filter("--triage", metavar="STATE", help="new, acknowledged, escalated, ...")]
Muted = Annotated[str | None, _filter("--muted", metavar="WHICH", help="hide (the default), show or only.")]
Suricata = Annotated[
    str | None, _filter("--suricata", metavar="WHAT", help="alerted or silent, by the logs that were joined.")
]
Limit = Annotated[
    int | None,
    Option(metavar="N", min=0, help="0 is no limit.", show_default=f"{PAGE} in a table, else none"),
]


class AlertFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    EVE = "eve"


@app.command()
def incidents(
    context: typer.Context,
    db: DbOption = None,
    form: FormatOption = Format.TABLE,
    limit: Limit = None,
    since: Since = None,
    until: Until = None,
    address: Address = None,
    src: Source = None,
    dst: Target = None,
    port: Port = None,
    label: Class = None,
    status: Status = None,
    sensor: Sensor = None,
    incident: Incident = None,
    severity: Severity = None,
    triage: Triage = None,
    muted: Muted = None,
) -> None:
    """List incidents, the most severe first. Start here."""
    from storage import queries

    _list(context, form, queries.incidents, queries.INCIDENT_COLUMNS, listings.INCIDENTS)


@app.command()
def alerts(
    context: typer.Context,
    db: DbOption = None,
    form: Annotated[
        AlertFormat, Option("--format", help="json and eve are one object a line.")
    ] = AlertFormat.TABLE,
    limit: Limit = None,
    certified: Annotated[
        bool | None, Option("--certified/--uncertified", help="Only one kind.", show_default=False)
    ] = None,
    since: Since = None,
    until: Until = None,
    address: Address = None,
    src: Source = None,
    dst: Target = None,
    port: Port = None,
    label: Class = None,
    status: Status = None,
    sensor: Sensor = None,
    incident: Incident = None,
    severity: Severity = None,
    triage: Triage = None,
    muted: Muted = None,
    suricata: Suricata = None,
) -> None:
    """List alerts: the certified ones, then the others, each with the newest first."""
    from storage import queries

    query = partial(queries.alerts, certified=certified)
    if form is AlertFormat.EVE:
        _print_eve(context, query)
    else:
        _list(context, Format(form), query, queries.ALERT_COLUMNS, listings.ALERTS)


@app.command()
def flows(
    context: typer.Context,
    db: DbOption = None,
    form: FormatOption = Format.TABLE,
    limit: Limit = None,
    since: Since = None,
    until: Until = None,
    address: Address = None,
    src: Source = None,
    dst: Target = None,
    port: Port = None,
    label: Class = None,
    status: Status = None,
    sensor: Sensor = None,
    suricata: Suricata = None,
) -> None:
    """List flows with their verdicts, the newest first."""
    from storage import queries

    _list(context, form, queries.flows, queries.FLOW_COLUMNS, listings.FLOWS)


def given_filters(context: typer.Context) -> dict[str, Any]:
    """A command's filter options, under the names that users type."""
    options = context.params | {"class": context.params.get("label")}
    return {name: options.get(name) for name in filters.NAMES}


def row_limit(given: int | None, form: Format) -> int | None:
    usual = PAGE if form is Format.TABLE else 0
    return min(usual if given is None else given, filters.LARGEST) or None


def _wanted(db: "Connection", context: typer.Context) -> "Filter":
    return filters.read_filter(db, str(context.command.name), given_filters(context))


def _print_eve(context: typer.Context, query: Query) -> None:
    from sensor.outputs.eve import event
    from storage.notices import with_proofs

    with open_store(load_settings(db=context.params["db"])) as store, store.read() as db:
        rows = query(db, _wanted(db, context), row_limit(context.params["limit"], Format.JSON))
        while some := list(islice(rows, 2000)):
            print_json(map(event, with_proofs(db, some)))


def _why_none(db: "Connection", wanted: "Filter", query: Query) -> str:
    """An empty list must not pass for a quiet network."""
    from storage import details

    if wanted.muted is False and any(query(db, replace(wanted, muted=True), 1)):
        return " Those that match are muted: --muted show lists them."
    first, last = details.period(db)
    if first and last and (wanted.since or wanted.until):
        return f" The stored flows began from {cell(first)} to {cell(last)} UTC."
    return ""


def _list(
    context: typer.Context,
    form: Format,
    query: Query,
    names: Sequence[str],
    columns: Sequence[listings.Column],
) -> None:
    what, given = str(context.command.name), context.params
    limit = row_limit(given["limit"], form)
    with open_store(load_settings(db=given["db"])) as store, store.read() as db:
        wanted = _wanted(db, context)
        if form is not Format.TABLE:
            print_rows(query(db, wanted, limit), names, form)
            return
        rows, shown = query(db, wanted, limit and limit + 1), 0
        wanted_rows = islice(rows, limit)
        while some := list(islice(wanted_rows, _LONGEST_TABLE)):
            listings.print_listing(some, columns)
            shown += len(some)
        if not shown:
            remark(f"No {what}.{_why_none(db, wanted, query)}")
        elif any(rows):
            remark(f"These are the first {limit:,}. --limit 0 lists them all.", "dim")
