"""`status`, with its check of the daemon's settings, and `verify`."""

from collections import Counter
from typing import Annotated

import typer
from rich.filesize import decimal

from sensor import filters, wording
from sensor.cli import daemon
from sensor.cli.options import DbOption, DeviceOption, ModelOption, open_store
from sensor.cli.output import Row, cell, print_facts, print_json, print_whole, say, table
from sensor.cli.progress import progress_bar
from sensor.cli.show import Form, FormOption
from sensor.errors import SensorError
from sensor.settings import Settings, load_settings
from sensor.text import counted

app = typer.Typer()

_CHANGES_SHOWN = 20
_LOSSES = {
    "kernel_drops": ("packet", "dropped by the kernel"),
    "lost_files": ("file", "deleted unread"),
    "bad_files": ("file", "unreadable"),
    "lost_flows": ("flow", "lost while the store was away"),
}


@app.command()
def status(
    db: DbOption = None,
    form: FormOption = Form.TABLE,
    check: Annotated[bool, typer.Option("--check", help="Instead, test all that `run` needs.")] = False,
    model: ModelOption = None,
    interface: daemon.Interface = None,
    engine: daemon.Engine = None,
    bpf: daemon.Bpf = None,
    watch: daemon.Watch = None,
    logs: daemon.Logs = None,
    eve: daemon.Eve = None,
    webhook: daemon.Hook = None,
    listen: daemon.Listen = None,
    sensor: daemon.SensorName = None,
) -> None:
    """Say what the store holds, how much waits for a certificate, and how the daemons fare."""
    if check:
        flags = {name: value for name, value in locals().items() if name not in ("form", "check")}
        _check(daemon.daemon_settings(**flags), form)
        return
    from storage import checkpoints, counters, details

    with open_store(load_settings(db=db)) as store, store.read() as snapshot:
        state = {"db": store.location.name, **details.overview(snapshot)}
        state["daemons"] = checkpoints.of_every_sensor(snapshot, "report")
    if form is Form.JSON:
        print_json([state])
        return
    shares = (
        f"{state[name]:,} {name} ({state[name] / state['flows']:.1%})"
        for name in counters.STATUSES
        if state[name]
    )
    print_facts(
        {
            "Store": f"{state['db']} ({decimal(state['bytes'])})",
            "Sensors": ", ".join(state["sensors"]),
            "Models": ", ".join(state["models"]),
            "Captures": state["captures"],
            "Period": state["first_seen"]
            and f"{cell(state['first_seen'])} to {cell(state['last_seen'])} UTC",
            "Flows": ": ".join(filter(None, (f"{state['flows']:,}", ", ".join(shares)))),
            "Alerts": f"{state['certified_alerts']:,} certified, {state['uncertified_alerts']:,} uncertified",
            "Incidents": state["incidents"],
            **{f"Daemon {name}": _daemon(report) for name, report in state["daemons"].items()},
        }
    )


def _daemon(report: Row) -> str:
    from sensor.daemon.post import SILENCE, age_of

    age = age_of(report)
    state = "running" if report["running"] else f"stopped {wording.span(age)} ago"
    if report["running"] and age > SILENCE:
        state = f"not heard from for {wording.span(age)}"
    losses = [
        f"{counted(report[name], noun)} {what}"
        for name, (noun, what) in _LOSSES.items()
        if report.get(name) or (name in report and name in ("kernel_drops", "lost_files"))
    ]
    read = ", ".join([f"{counted(report['packets'], 'packet')} read", *losses])
    return "; ".join([f"{state}, on {report['input']}: {read}", *report["problems"]])


def _check(settings: Settings, form: Form) -> None:
    from sensor.daemon.check import check

    findings = list(check(settings))
    if form is Form.JSON:
        print_json(finding._asdict() for finding in findings)
    else:
        marks = {True: cell("ok", "green"), False: cell("FAILED", "bold red")}
        print_whole(
            table(("part", "result", "detail"), ([part, marks[ok], why] for part, ok, why in findings))
        )
    if not all(finding.ok for finding in findings):
        raise typer.Exit(1)


@app.command()
def verify(
    flow_ids: Annotated[
        list[str] | None, typer.Argument(metavar="[FLOW_ID]...", help="Only these flows.", show_default="all")
    ] = None,
    sample: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=10**6, help="Only N flows, at random.")
    ] = None,
    db: DbOption = None,
    model: ModelOption = None,
    device: DeviceOption = None,
    form: FormOption = Form.TABLE,
) -> None:
    """Replay stored certificates from their seeds. The exit status is 1 unless all of them hold."""
    from sensor import verifying
    from sensor.models import ChosenModel

    settings = load_settings(db=db, model=model, device=device)
    results: Counter[str] = Counter()
    changes: list[Row] = []
    missing: set[str] = set()
    with open_store(settings) as store:
        wanted, total = verifying.choose(store, list(map(filters.flow_id, flow_ids or ())), sample)
        with progress_bar("Replaying", total) as on_progress:
            for replayed in verifying.replay(store, ChosenModel.of(settings), wanted):
                results.update(replayed["result"])
                missing.update(replayed.filter(result=verifying.NOT_REPLAYED)["model_id"])
                changes += (
                    replayed.filter(result=verifying.CHANGED).head(_CHANGES_SHOWN - len(changes)).to_dicts()
                )
                on_progress(results.total())
                if form is Form.JSON:
                    print_json(replayed.iter_rows(named=True))
    if form is Form.TABLE:
        _print_verification(results, changes)
    if missing:
        raise SensorError(f"model {min(missing)} was not found: give --model its folder")
    if changes:
        raise typer.Exit(1)


def _print_verification(results: Counter[str], changes: list[Row]) -> None:
    from sensor.verifying import RESULTS

    def told(row: Row, side: str) -> str:
        label, status, radius, votes, samples = (
            row[side + name] for name in ("label", "status", "radius", "votes", "samples")
        )
        return f"{label or 'no class'}, {status}, radius {radius:.4f}, {votes:,} of {samples:,} votes"

    if changes:
        rows = ([row["flow_id"], row["changed"], told(row, ""), told(row, "replayed_")] for row in changes)
        print_whole(table(("flow", "changed", "stored", "replayed"), rows))
        say()
    tally = ", ".join(f"{results[name]:,} {words}" for name, words in RESULTS.items() if results[name])
    say(f"{counted(results.total(), 'certificate')}: {tally}." if results else "No certificate is stored.")
