"""Finding the header of a table as people and spreadsheets save it."""

import csv
import re
from collections.abc import Collection, Iterable
from itertools import islice
from typing import NamedTuple

_SEPARATORS = ",;\t|"
LINES_SEARCHED = 50


class Header(NamedTuple):
    """The header's line, from 0, the table's separator, and the column names as written."""

    line: int
    separator: str
    names: list[str]


def plain(name: str) -> str:
    """A name without the case, spaces and punctuation in which its spellings differ."""
    return re.sub(r"[^a-z0-9]", "", name.casefold())


def find_header(lines: Iterable[str], known: Collection[str]) -> Header | None:
    """The early line, and the separator, that give the most of the `known` column names."""
    wanted = {plain(name) for name in known}
    best, most = None, 0
    for number, line in enumerate(islice(lines, LINES_SEARCHED)):
        for separator in _SEPARATORS:
            try:
                names = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            except csv.Error:
                continue
            if (found := len(wanted & {plain(name) for name in names})) > most:
                best, most = Header(number, separator, names), found
    return best
