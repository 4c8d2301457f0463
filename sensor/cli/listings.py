"""Flows, alerts and incidents as tables with one line a row. A narrow terminal gets fewer columns."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from rich.text import Text

from sensor import wording
from sensor.cli.output import Row, cell, stdout

STYLES = {
    "critical": "bold red",
    "high": "red",
    "medium": "yellow",
    "certified": "green",
    "weak": "yellow",
    "abstained": "magenta",
    **dict.fromkeys(("low", "pending", "skipped", "overturned"), "dim"),
}


class Column(NamedTuple):
    """`spare` columns give way in a narrow terminal, the highest first."""

    header: str
    value: Callable[[Row], object]
    spare: int = 0
    right: bool = False


def radius(row: Row) -> str:
    """Rounded down, so that what is shown is proved."""
    return f"{math.floor(row['radius'] * 1000) / 1000:.3f}" if row["radius"] else ""


def triage(row: Row) -> str:
    return ", ".join(filter(None, (row["triage"] != "new" and row["triage"], row["muted"] and "muted")))


def tally(counts: Mapping[str, int]) -> str:
    """Such as "348 certified, 1 weak"."""
    return ", ".join(f"{count:,} {name}" for name, count in Counter(counts).most_common()) or "none"


def _field(name: str, spare: int = 0, header: str = "", right: bool = False) -> Column:
    return Column(header or name, lambda row: row[name], spare, right)


_FLOW = (
    _field("flow_id", header="flow"),
    _field("first_seen", 2, "first seen (UTC)"),
    Column("source", lambda row: wording.endpoint(row, "src")),
    Column("target", lambda row: wording.endpoint(row, "dst"), 1),
    Column("proto", lambda row: wording.protocol_name(row["protocol"]), 4),
    _field("label", header="class"),
    Column("status", lambda row: row.get("reason") or row["status"]),
    Column("radius", radius, 5, right=True),
)
_SEEN_BY_OTHERS = (
    _field("application", 3),
    _field("server_name", 3, "server name"),
    _field("uid", 3, "Zeek uid"),
    _field("signature", 2, "Suricata signature"),
)
FLOWS = (
    *_FLOW,
    Column("packets", lambda row: _both_ways(row, "packets"), 7, right=True),
    Column("bytes", lambda row: _both_ways(row, "bytes"), 6, right=True),
    *_SEEN_BY_OTHERS,
)
_TRIAGE = Column("triage", triage, 1)
ALERTS = (
    *_FLOW,
    _TRIAGE,
    _field("severity", 6),
    Column("incident", lambda row: _id(row), 3, True),
    *_SEEN_BY_OTHERS,
)
INCIDENTS = (
    Column("id", lambda row: _id(row), right=True),
    _field("severity"),
    _field("label", header="class"),
    _field("status"),
    _TRIAGE,
    Column("source", lambda row: wording.party(row["src_ip"], row["sources"])),
    Column("target", lambda row: wording.party(row["dst_ip"], row["targets"])),
    Column("service", wording.service, 2),
    _field("alerts", 1, right=True),
    _field("certified", 4, right=True),
    _field("direction", 6),
    _field("first_seen", 3, "first seen (UTC)"),
    Column("lasted", lambda row: wording.span(row["last_seen"] - row["first_seen"]), 5, right=True),
)
SENSOR = _field("sensor", 1)


def print_listing(rows: Iterable[Row], columns: Sequence[Column]) -> None:
    """Print the columns that have something to show. The sensor is named where there are several."""
    rows = list(rows)
    if len({row["sensor"] for row in rows}) > 1:
        columns = [*columns, SENSOR]
    cells = {column: [cell(column.value(row)).plain for row in rows] for column in columns}
    widths = {each: max(map(len, [each.header, *texts])) for each, texts in cells.items() if any(texts)}
    if stdout.is_terminal:
        widths = _fitting(widths, stdout.width)
    _print_line([column.header for column in widths], widths, "bold")
    for line in zip(*(cells[column] for column in widths), strict=True):
        _print_line(line, widths)


def _fitting(widths: dict[Column, int], room: int) -> dict[Column, int]:
    kept: list[Column] = []
    for column in sorted(widths, key=lambda each: each.spare):
        if not column.spare or sum(widths[each] + 2 for each in kept) + widths[column] <= room:
            kept.append(column)
    return {column: width for column, width in widths.items() if column in kept}


def _print_line(texts: Sequence[str], widths: dict[Column, int], style: str = "") -> None:
    padded = [
        text.rjust(width) if column.right else text.ljust(width)
        for text, (column, width) in zip(texts, widths.items(), strict=True)
    ]
    if stdout.is_terminal:
        line = Text("  ").join(Text(text, style or STYLES.get(text.strip(), "")) for text in padded)
        stdout.print(line, soft_wrap=True)
    else:
        print("  ".join(padded).rstrip())


def _id(row: Row) -> str:
    return str(row["incident_id"] or "")


def _both_ways(row: Row, what: str) -> str:
    sent, received = row[f"fwd_{what}"], row[f"bwd_{what}"]
    return "" if None in (sent, received) else f"{sent:,}/{received:,}"
