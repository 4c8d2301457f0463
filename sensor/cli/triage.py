"""`triage`, `undo` and `activity`."""

from enum import StrEnum
from typing import Annotated, Any

import typer
from typer import Argument, Option

from sensor import filters
from sensor.cli import lists
from sensor.cli.options import DbOption, FormatOption, open_store
from sensor.cli.output import Format, print_rows, print_whole, remark, say, table
from sensor.errors import SensorError
from sensor.settings import load_settings

app = typer.Typer()


class Action(StrEnum):
    ACKNOWLEDGE = "acknowledge"
    ESCALATE = "escalate"
    FALSE = "false"
    CLOSE = "close"
    REOPEN = "reopen"
    COMMENT = "comment"


@app.command()
def triage(
    context: typer.Context,
    action: Annotated[Action, Argument(metavar="ACTION", help=", ".join(Action) + ".", case_sensitive=False)],
    ids: Annotated[
        list[str] | None,
        Argument(metavar="[ID]...", help="Ids of incidents, or of flows.", show_default=False),
    ] = None,
    comment: Annotated[str, Option("--comment", "-m", metavar="TEXT", show_default=False)] = "",
    everything: Annotated[bool, Option("--all", help="Act without a filter.")] = False,
    alerts: Annotated[bool, Option("--alerts", help="Filter single alerts, not incidents.")] = False,
    db: DbOption = None,
    since: lists.Since = None,
    until: lists.Until = None,
    address: lists.Address = None,
    src: lists.Source = None,
    dst: lists.Target = None,
    port: lists.Port = None,
    label: lists.Class = None,
    status: lists.Status = None,
    sensor: lists.Sensor = None,
    incident: lists.Incident = None,
    severity: lists.Severity = None,
    triage: lists.Triage = None,
    muted: lists.Muted = None,
    suricata: lists.Suricata = None,
) -> None:
    """Acknowledge, escalate, mark false or comment on what is named, or on all that a filter matches."""
    from sensor.triage import act, matching, named

    given, chosen = lists.given_filters(context), filters.values(ids)
    is_filtered = everything or any(value not in (None, (), []) for value in given.values())
    if is_filtered == bool(chosen):
        raise SensorError("say what to act on: either by ids, or by filters or --all")
    kinds = {filters.is_flow_id(each) for each in chosen}
    if len(kinds) > 1:
        raise SensorError("give the ids of incidents or of flows, not of both")
    what = "alerts" if alerts or True in kinds else "incidents"
    settings = load_settings(db=db)
    with open_store(settings) as store, store.write() as writing:
        wanted = named(writing, what, chosen) if chosen else matching(writing, what, given)
        done = act(writing, settings.analyst, action, what, wanted, comment)
    report(done)


@app.command()
def undo(
    action: Annotated[
        int | None, Argument(metavar="[ACTION]", min=1, help="Its number.", show_default="your latest")
    ] = None,
    db: DbOption = None,
) -> None:
    """Take back a triage action, a comment or a change to the mute rules."""
    import sensor.triage

    settings = load_settings(db=db)
    with open_store(settings) as store, store.write() as writing:
        done = sensor.triage.undo(writing, settings.analyst, action)
    report(done)


@app.command()
def activity(
    subject: Annotated[
        str | None, Argument(metavar="[ID]", help="One incident, or one flow.", show_default=False)
    ] = None,
    db: DbOption = None,
    form: FormatOption = Format.TABLE,
    limit: lists.Limit = None,
) -> None:
    """List who did what and when, with their comments, the latest first."""
    from storage import actions

    about: dict[str, Any] = {}
    if subject and filters.is_flow_id(subject):
        about["flow_id"] = filters.flow_id(subject)
    elif subject:
        about["incident_id"] = filters.incident_id(subject)
    with open_store(load_settings(db=db)) as store, store.read() as snapshot:
        done = actions.history(snapshot, lists.row_limit(limit, form), **about)
    if form is not Format.TABLE:
        print_rows(done, actions.COLUMNS, form)
    elif done:
        print_actions(done)
    else:
        remark("No activity.")


def print_actions(done: list[dict[str, Any]]) -> None:
    from sensor.triage import describe

    rows = (
        [
            *(str(each["action_id"]), each["done_at"], each["analyst"]),
            *(describe(each) + " (undone)" * bool(each["undone_by"]), each["comment"]),
        ]
        for each in done
    )
    print_whole(table(("action", "time (UTC)", "analyst", "what", "comment"), rows))


def report(action: dict[str, Any]) -> None:
    """Say what has just been done, and how to take it back."""
    from sensor.triage import UNDOABLE, outcome

    back = f" `flowcert undo {action['action_id']}` takes it back." if action["verb"] in UNDOABLE else ""
    say(outcome(action) + back)
