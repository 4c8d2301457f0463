"""Results on standard output, as a table, JSON lines or CSV. Remarks on standard error."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from typing import Any

from rich import box
from rich.console import Console, RenderableType
from rich.measure import Measurement
from rich.table import Table
from rich.text import Text

from sensor.exports import csv_lines, json_lines, to_json
from sensor.text import printable

Row = Mapping[str, Any]

# Without markup, "[red]" in a file name is only text.
stdout = Console(markup=False, emoji=False, highlight=False)
stderr = Console(markup=False, emoji=False, highlight=False, stderr=True)
_ENDLESS = 100_000


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"


def print_rows(rows: Iterable[Row], columns: Sequence[str], form: Format) -> None:
    """Print these columns of the rows. JSON and CSV stream."""
    if form is Format.JSON:
        sys.stdout.writelines(json_lines(rows, columns))
    elif form is Format.CSV:
        sys.stdout.writelines(csv_lines(rows, columns))
    else:
        print_whole(table(columns, ([row[name] for name in columns] for row in rows)))


def print_json(objects: Iterable[Row]) -> None:
    """Print one JSON object a line."""
    sys.stdout.writelines(f"{to_json(item)}\n" for item in objects)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> Table:
    """Lay out rows in the house style, with numbers to the right."""
    body = list(rows)
    grid = Table(
        title=title and cell(title, "bold"),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )
    for index, header in enumerate(headers):
        numeric = any(type(row[index]) in (int, float) for row in body)
        grid.add_column(cell(header), justify="right" if numeric else "left", overflow="fold")
    for row in body:
        grid.add_row(*map(cell, row))
    return grid


def print_whole(grid: RenderableType) -> None:
    """Print at full width into a pipe, so that grep finds each row on one line."""
    if stdout.is_terminal:
        stdout.print(grid)
    else:
        width = Measurement.get(stdout, stdout.options.update_width(_ENDLESS), grid).maximum
        for line in stdout.render_lines(grid, stdout.options.update_width(max(width, 1)), pad=False):
            print("".join(segment.text for segment in line).rstrip())


def cell(value: object, style: str = "") -> Text:
    """Write one value for a reader."""
    match value:
        case Text():
            return value
        case None:
            text = ""
        case bool():
            text = "yes" if value else "no"
        case int():
            text = f"{value:,}"
        case float():
            text = f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
        case datetime():
            text = f"{value:%Y-%m-%d %H:%M:%S}"
        case _:
            text = printable(str(value))
    return Text(text, style)


def print_facts(facts: Mapping[str, object]) -> None:
    """Print names and values side by side. An empty value is left out."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for name, value in facts.items():
        if value is not None and value != "":
            grid.add_row(cell(name, "bold"), cell(value))
    print_whole(grid)


def say(line: str = "", style: str = "") -> None:
    """Print one line of a result. Only a terminal gets it wrapped."""
    stdout.print(cell(line, style), soft_wrap=not stdout.is_terminal)


def remark(line: str, style: str = "") -> None:
    """Print one line on standard error."""
    stderr.print(cell(line, style), soft_wrap=True)
