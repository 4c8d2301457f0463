"""What `show` says of an incident."""

from collections.abc import Mapping, Sequence

from sensor import wireshark, wording
from sensor.cli import listings
from sensor.cli.output import Row, cell, print_facts, say
from sensor.cli.triage import print_actions


def print_incident(incident: Row, example: Sequence[Row]) -> None:
    """Print its outline and what analysts have done. `example` holds an alert of it."""
    number, counts = incident["incident_id"], incident["counts"]
    title = f"{number}  {incident['label']}, {incident['status']}"
    answer = "answered" if incident["answered"] else "unanswered"
    seen = (event[name] for event in incident["events"] for name in ("signature", "application"))
    print_facts(
        {
            "Incident": cell(title, f"bold {listings.STYLES[incident['status']]}"),
            "Severity": ", ".join(filter(None, (incident["severity"], incident["direction"], answer))),
            "Triage": listings.triage(incident) or "new",
            "Time": wording.period(incident),
            "Alerts": listings.tally(counts["status"]),
            "Classes": listings.tally(counts["label"]) if len(counts["label"]) > 1 else None,
            "Sources": _leaders(counts["src_ip"], incident["sources"]),
            "Targets": _leaders(counts["dst_ip"], incident["targets"]),
            "Service": wording.service(incident),
            "Sensor": incident["sensor"],
            "Others saw": "; ".join(dict.fromkeys(filter(None, seen))),
            "Wireshark": wireshark.for_incident(incident),
        }
    )
    if incident["actions"]:
        say()
        print_actions(incident["actions"])
    say()
    say(f"`flowcert alerts --incident {number}` lists its alerts.", "dim")
    for alert in example:
        say(f"`flowcert show {alert['flow_id']}` explains one of them.", "dim")


def _leaders(counts: Mapping[str, int], distinct: int) -> str:
    """The commonest addresses, with their alerts."""
    named = ", ".join(f"{each} ({count:,})" if distinct > 1 else each for each, count in counts.items())
    return named + (f" and {distinct - len(counts):,} more" if distinct > len(counts) else "")
