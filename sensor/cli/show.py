"""`show`."""

import math
import re
from enum import StrEnum
from typing import Annotated

import typer

from sensor import wording
from sensor.cli import listings
from sensor.cli.options import DbOption, open_store
from sensor.cli.output import Row, cell, print_facts, print_json, print_whole, say, stdout, table
from sensor.cli.show_incident import print_incident
from sensor.cli.triage import print_actions
from sensor.settings import load_settings
from sensor.text import counted

app = typer.Typer()


class Form(StrEnum):
    TABLE = "table"
    JSON = "json"


FormOption = Annotated[Form, typer.Option("--format")]

_ROOM_FOR_MEANINGS = 120
_STATUS_NOTES = {
    "pending": "It has no certificate yet: `flowcert certify` gives it one.",
    "skipped": "It has no certificate: an overloaded daemon left it out, so an evasion is not ruled out.",
    "abstained": "No class has a provable majority under noise, so nothing is guaranteed. Judge it yourself.",
}


@app.command()
def show(
    subject: Annotated[
        str, typer.Argument(metavar="ID", help="An incident's or a flow's, as the lists give it.")
    ],
    db: DbOption = None,
    form: FormOption = Form.TABLE,
) -> None:
    """Sum up an incident, or explain a flow's verdict and certificate."""
    from sensor.explanation import explain, explain_incident
    from storage import queries
    from storage.filter import Filter

    is_incident = re.fullmatch(r"#?[0-9]{1,17}", subject)
    with open_store(load_settings(db=db)) as store, store.read() as snapshot:
        found = (explain_incident if is_incident else explain)(snapshot, subject)
        if form is Form.JSON:
            print_json([found])
        elif is_incident:
            print_incident(found, [*queries.alerts(snapshot, Filter(incident_ids=[found["incident_id"]]), 1)])
        else:
            _print_flow(found)


def _print_flow(flow: Row) -> None:
    print_facts(_flow_facts(flow) | _verdict_facts(flow))
    if flow["actions"]:
        say()
        print_actions(flow["actions"])
    say()
    if not flow["ranges"]:
        say(_STATUS_NOTES[flow["status"]])
        return
    by = f" (a factor k of {math.floor(flow['factor'] * 100) / 100:.2f})" if flow["factor"] else ""
    say(f"The verdict stays {flow['label']} while all of these move at once, each within its range{by}:")
    say()
    _print_ranges(flow)
    say()
    for assumption in flow["assumptions"]:
        say(assumption)


def _flow_facts(flow: Row) -> dict[str, object]:
    ends = f"{wording.endpoint(flow, 'src')} → {wording.endpoint(flow, 'dst')}"
    facts: dict[str, object] = {
        "Flow": f"{flow['flow_id']}  {ends}  {wording.protocol_name(flow['protocol'])}",
        "Time": wording.period(flow),
    }
    for name, way in (("Sent", "fwd"), ("Received", "bwd")):
        packets, size = flow[f"{way}_packets"], flow[f"{way}_bytes"]
        if None not in (packets, size):
            facts[name] = f"{counted(packets, 'packet')}, {counted(size, 'byte')} of payload"
    facts |= {"Community ID": flow["community_id"], "Seen in": f"{flow['capture']} (sensor {flow['sensor']})"}
    for event in flow["events"]:
        seen = (event[name] for name in ("application", "server_name", "signature", "uid"))
        name = f"From {event['source']}"
        facts[name] = "; ".join(filter(None, (str(facts.get(name, "")), ", ".join(filter(None, seen)))))
    return facts


def _verdict_facts(flow: Row) -> dict[str, object]:
    verdict = "abstained" if flow["status"] == "abstained" else f"{flow['label']}, {flow['status']}"
    if flow["label"] != flow["predicted"] or flow["status"] == "abstained":
        verdict += f" (without noise, the model said {flow['predicted']})"
    facts: dict[str, object] = {"Verdict": cell(verdict, f"bold {listings.STYLES[flow['status']]}")}
    if alert := flow["alert"]:
        home = f"incident {alert['incident_id']}" if alert["incident_id"] else "in no incident"
        about = (f"{alert['severity']} severity", alert["direction"], home, listings.triage(alert))
        facts["Alert"] = ", ".join(filter(None, about))
    if proof := flow["certificate"]:
        votes = f"{proof['votes']:,} of {proof['samples']:,} at σ={proof['sigma']:g}"
        if flow["radius"]:
            least = "at least " if proof["early_stopped"] else ""
            bound = math.floor(proof["bound"] * 1000) / 1000
            facts["Radius"] = f"{least}{listings.radius(flow)}, for a target of {flow['target']:.3f}"
            facts["Votes"] = (
                f"{votes}, so the class has probability at least {bound:.3f} (α={proof['alpha']:g})"
            )
        else:
            facts["Votes"] = f"{votes} for the leading class"
    fixed = ", ".join(f"{name} {cell(value)}" for name, value in flow["fixed"].items())
    return facts | {"Held fixed": fixed, "Model": f"{flow['model_id']} (threat model {flow['threat']})"}


def _print_ranges(flow: Row) -> None:
    headers = ["feature", "observed", "from", "to", "unit"]
    # The ends are written in full: rounding them again could widen the range.
    rows = [
        [each["name"], *(f"{round(each[end], 6):,.15g}" for end in ("value", "low", "high")), each["unit"]]
        for each in flow["ranges"]
    ]
    if has_room := stdout.width >= _ROOM_FOR_MEANINGS:
        from extractors.profiles import find_profile

        meanings = {feature.name: feature.formula for feature in find_profile(flow["profile"]).features}
        headers, rows = [*headers, "meaning"], [[*row, cell(meanings.get(row[0]), "dim")] for row in rows]
    grid = table(headers, rows)
    for column in grid.columns[1:4]:
        column.justify = "right"
    print_whole(grid)
    if not has_room:
        say(f"`flowcert features --profile {flow['profile']}` says what each one measures.", "dim")
