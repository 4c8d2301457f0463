"""Rows as lines of JSON or CSV, for a pipe or a download."""

import csv
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from sensor.text import iso_time, spreadsheet_safe

Row = Mapping[str, Any]

to_json = json.JSONEncoder(default=iso_time).encode


class _Echo:
    """A file whose `write` hands the text back, and so does a CSV writer's `writerow`."""

    def write(self, text: str) -> str:
        return text


def json_lines(rows: Iterable[Row], columns: Sequence[str]) -> Iterator[str]:
    return (to_json({name: row[name] for name in columns}) + "\n" for row in rows)


def csv_lines(rows: Iterable[Row], columns: Sequence[str]) -> Iterator[str]:
    writer = csv.writer(_Echo(), lineterminator="\n")
    yield writer.writerow(columns)
    yield from (writer.writerow([_csv_cell(row[name]) for name in columns]) for row in rows)


def _csv_cell(value: object) -> object:
    if isinstance(value, str):
        return spreadsheet_safe(value)
    return iso_time(value) if isinstance(value, datetime) else value
