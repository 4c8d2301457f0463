"""`alerts`, `incidents` and `flows`."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from sensor import filters
from sensor.cli import listings
from sensor.cli.options import DbOption, FormatOption, open_store
from sensor.cli.output import Format, Row, print_rows, remark
from sensor.errors import SensorError
from sensor.settings import load_settings

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from storage.queries import Filter

app = typer.Typer()

PAGE = 50
_LARGEST = 2**62  # What both databases take as a number.
_PROVED = ("certified", "weak", "pending")
_STATUSES = {
    "incidents": _PROVED,
    "alerts": (*_PROVED, "abstained", "overturned"),
    "flows": (*_PROVED, "abstained", "skipped"),
}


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
Port = Annotated[Texts, _filter("--port", metavar="N", help="A port, at either end.")]
Class = Annotated[Texts, _filter("--class", metavar="CLASS", help="Probe, DoS, CredentialAccess, ...")]
Status = Annotated[Texts, _filter("--status", metavar="STATUS", help="certified, weak, pending, ...")]
Sensor = Annotated[Texts, _filter("--sensor", metavar="NAME", help="The sensor that saw it.")]
Incident = Annotated[Texts, _filter("--incident", metavar="ID", help="One incident.")]
Limit = Annotated[
    int | None,
    Option(metavar="N", min=0, help="0 is no limit.", show_default=f"{PAGE} in a table, else none"),
]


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
) -> None:
    """List incidents, the most severe first. Start here."""
    from storage import queries

    _list(context, form, queries.incidents, queries.INCIDENT_COLUMNS, listings.INCIDENTS)


@app.command()
def alerts(
    context: typer.Context,
    db: DbOption = None,
    form: FormatOption = Format.TABLE,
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
) -> None:
    """List alerts: the certified ones, then the others, each with the newest first."""
    from storage import queries

    _list(context, form, partial(queries.alerts, certified=certified), queries.ALERT_COLUMNS, listings.ALERTS)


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
) -> None:
    """List flows with their verdicts, the newest first."""
    from storage import queries

    _list(context, form, queries.flows, queries.FLOW_COLUMNS, listings.FLOWS)


def read_filter(db: "Connection", what: str, given: Row) -> "Filter":
    """The filter that a command's options spell, for "incidents", "alerts" or "flows"."""
    from storage import models
    from storage.queries import Filter

    def each(name: str, parse: Callable[..., Any], *details: object) -> list[Any]:
        return [parse(text, *details) for text in filters.values(given.get(name))]

    specs = (json.loads(model.spec) for model in models.by_id(db).values())
    classes = list(dict.fromkeys(name for spec in specs for name in spec["classes"]))
    since, until = filters.moment(given["since"]), filters.moment(given["until"])
    if since and until and since >= until:
        raise SensorError("--since must be earlier than --until")
    return Filter(
        since=since,
        until=until,
        networks=each("address", filters.network),
        sources=each("src", filters.network),
        targets=each("dst", filters.network),
        ports=each("port", filters.number, "a port", 0xFFFF),
        labels=each("label", filters.choice, "a class", classes),
        statuses=each("status", filters.choice, f"a status of {what}", _STATUSES[what]),
        sensors=each("sensor", str),
        incident_ids=each("incident", filters.number, "an incident's id", _LARGEST),
    )


def _list(
    context: typer.Context,
    form: Format,
    query: Callable[["Connection", "Filter", int | None], Iterator[Row]],
    names: Sequence[str],
    columns: Sequence[listings.Column],
) -> None:
    what, given = str(context.command.name), context.params
    usual = PAGE if form is Format.TABLE else 0
    limit = min(usual if given["limit"] is None else given["limit"], _LARGEST) or None
    with open_store(load_settings(db=given["db"])) as store, store.read() as db:
        wanted = read_filter(db, what, given)
        if form is not Format.TABLE:
            print_rows(query(db, wanted, limit), names, form)
            return
        rows = list(query(db, wanted, limit and limit + 1))
    if not rows:
        remark(f"No {what}.")
        return
    listings.print_listing(rows[:limit], columns)
    if limit and len(rows) > limit:
        remark(f"These are the first {limit:,}. --limit 0 lists them all.", "dim")
