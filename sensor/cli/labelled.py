"""Labelled data, as `train` and `evaluate` take it: manifests of captures, or flow tables."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sensor.cli.output import remark
from sensor.cli.progress import progress_bar
from sensor.errors import SensorError

if TYPE_CHECKING:
    from certifier.data.captures import Corpus
    from certifier.data.manifest import Entry

DataArgument = Annotated[
    list[Path],
    typer.Argument(metavar="DATA...", help="Manifests of labelled captures, flow tables, or their folders."),
]


def are_tables(data: Sequence[Path]) -> bool:
    """Whether the data are flow tables, and not manifests of captures."""
    from certifier.data.captures import MANIFEST_FILE
    from certifier.data.tables import is_flow_table

    packed = (".gz", ".parquet", ".zip")  # A manifest never is, so the tables' reader names any fault.
    others = [path for path in data if not (path / MANIFEST_FILE).is_file()]
    tables = [path for path in others if path.suffix.casefold() in packed or is_flow_table(path)]
    if 0 < len(tables) < len(data):
        other = next(path for path in data if path not in tables)
        raise SensorError(f"{tables[0]} holds flow tables and {other} does not: give data of one kind")
    return bool(tables)


def extract_corpus(entries: "list[Entry]", profile: str) -> "Corpus":
    """Extract labelled captures behind a progress bar."""
    from certifier.data.captures import Corpus

    with progress_bar("Extracting captures", len(entries)) as advance:
        corpus = Corpus.extract(entries, profile, advance)
    for problem in corpus.problems:
        remark(problem)
    return corpus
