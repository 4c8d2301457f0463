"""Turns what an analyst types into a filter on the lists."""

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import TYPE_CHECKING, Any

from sensor.errors import SensorError
from sensor.text import length, printable

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from storage.filter import Filter

FLOW_NAMES = ("since", "until", "address", "src", "dst", "port", "class", "status", "sensor", "suricata")
NAMES = (*FLOW_NAMES, "incident", "severity", "triage", "muted")
_PROVED = ("certified", "weak", "pending")
STATUSES = {
    "incidents": _PROVED,
    "alerts": (*_PROVED, "abstained", "overturned"),
    "flows": (*_PROVED, "abstained", "skipped"),
}
LARGEST, LARGEST_SERIAL = 2**62, 2**31 - 1  # What both databases take as a number, and as a row's own.
SURICATA = ("alerted", "silent")
_MUTED = {"hide": False, "show": None, "only": True}
_MOST_VALUES = 200
_LONGEST_PROSE = 4000


def read_filter(db: "Connection", what: str, given: Mapping[str, Any]) -> "Filter":
    """The filter on "incidents", "alerts" or "flows" that some of `NAMES` spell. It hides what is muted."""
    from storage.filter import SEVERITIES, Filter
    from storage.triage import OPEN, STATES

    def each(name: str, parse: Callable[..., Any], *details: object) -> list[Any]:
        texts = values(given.get(name))
        if len(texts) > _MOST_VALUES:
            raise SensorError(f"a filter takes at most {_MOST_VALUES} values")
        return [parse(text, *details) for text in texts]

    since, until = moment(given.get("since")), moment(given.get("until"))
    if since and until and since >= until:
        raise SensorError("since must be earlier than until")
    groups = {"open": OPEN, "any": STATES, **{state: [state] for state in STATES}}
    states = each("triage", choice, "a state of triage", list(groups))
    muted = _MUTED[choice(given.get("muted") or "hide", "a choice for muted", list(_MUTED))]
    suricata = given.get("suricata") and choice(given["suricata"], "what Suricata did", SURICATA)
    if suricata and what == "incidents":
        raise SensorError("the filter on Suricata is for alerts and flows, not for incidents")
    return Filter(
        since=since,
        until=until,
        networks=each("address", network),
        sources=each("src", network),
        targets=each("dst", network),
        ports=each("port", number, "a port", 0xFFFF),
        labels=each("class", choice, "a class", classes(db) if given.get("class") else []),
        statuses=each("status", choice, f"a status of {what}", STATUSES[what]),
        sensors=each("sensor", printable),
        incident_ids=each("incident", incident_id),
        flow_ids=each("flow", flow_id),
        severities=each("severity", choice, "a severity", SEVERITIES),
        triage=[state for group in states for state in groups[group]],
        muted=None if what == "flows" else muted,
        signed=suricata == "alerted" if suricata else None,
    )


def classes(db: "Connection") -> list[str]:
    """The classes of the store's models. Before it has any, the usual ones."""
    from storage import models

    specs = [json.loads(model.spec) for model in models.by_id(db).values()]
    if not specs:
        from certifier.folder import CLASSES

        return list(CLASSES)
    return list(dict.fromkeys(name for spec in specs for name in spec["classes"]))


def values(given: str | Iterable[str] | None) -> list[str]:
    """The values of an option that may be repeated, or hold several with commas between."""
    texts = [given] if isinstance(given, str) else given or ()
    return [part.strip() for text in texts for part in text.split(",") if part.strip()]


def moment(text: str | None, *, ahead: bool = False) -> datetime | None:
    """An ISO 8601 time, in UTC unless it names a zone, or a span such as 90m, back from now or `ahead`."""
    if not text:
        return None
    text = text.strip()
    try:
        if (age := length(text)) is not None:
            return datetime.now(UTC) + (1 if ahead else -1) * age
        time = datetime.fromisoformat(text.upper().removesuffix("UTC").strip())
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise SensorError(
            f"{text} is not a time: write 2026-03-01, 2026-03-01T12:30 or a span like 2h"
        ) from None


def network(text: str) -> IPv4Network | IPv6Network:
    try:
        return ip_network(text, strict=False)
    except ValueError:
        raise SensorError(f"{text} is not an address or a CIDR range") from None


def number(text: str, noun: str, largest: int) -> int:
    if not re.fullmatch(r"[0-9]{1,19}", text) or int(text) > largest:
        raise SensorError(f"{text} is not {noun}")
    return int(text)


def incident_id(text: str) -> int:
    return number(text.removeprefix("#"), "an incident's id", LARGEST)


def is_flow_id(text: str) -> bool:
    return re.fullmatch(r"[0-9a-zA-Z]{18}", text) is not None


def flow_id(text: str) -> str:
    if not is_flow_id(text):
        raise SensorError(f"{text} is not a flow's id")
    return text.lower()


def prose(text: str, noun: str, *, required: bool = False) -> str:
    """Free text as both databases can hold it."""
    text = text.replace("\r\n", "\n").strip()
    if required and not text:
        raise SensorError(f"{noun} is needed")
    if len(text) > _LONGEST_PROSE:
        raise SensorError(f"{noun} can have at most {_LONGEST_PROSE:,} characters")
    return text.replace("\0", r"\x00").encode(errors="backslashreplace").decode()


def choice(text: str, noun: str, choices: Sequence[str]) -> str:
    """The one of the choices that this names, in any letter case. A slip must not look like an empty list."""
    for each in sorted(choices, key=lambda each: each != text):
        if each.lower() == text.lower():
            return each
    raise SensorError(f"{text} is not {noun}" + (f": choose from {', '.join(choices)}" if choices else ""))
