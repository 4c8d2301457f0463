"""Flow tables as an input to `ingest`, behind the same face as an extraction."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import polars as pl

from certifier.data.identities import Identities
from certifier.data.table_files import LINE
from certifier.data.tables import find_tables, is_flow_table, open_tables
from certifier.folder import ModelSpec
from extractors.captures.inputs import Input
from extractors.errors import ExtractionError
from sensor.text import counted


class TableInput:
    """Yields the rows of some tables as flows, if the model was trained on what they hold."""

    def __init__(self, paths: Sequence[Path], spec: ModelSpec) -> None:
        self._tables = {path: open_tables([path], labelled=False, model=spec) for path in find_tables(paths)}
        self._notes: list[str] = []
        self.inputs = [Input(path) for path in self._tables]
        self.on_progress: Callable[[int], None] | None = None
        self.report = self
        for tables in self._tables.values():
            for table in tables:
                next(iter(table), None)  # A table of the wrong kind is refused before a store is made.

    @property
    def total_bytes(self) -> int:
        return sum(source.size or 0 for source in self.inputs)

    def notes(self) -> list[str]:
        """What was read, and what a user should know about it."""
        return self._notes

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for index, source in enumerate(self.inputs):
            for number, table in enumerate(self._tables[source.path]):
                identities, rows = Identities(table), 0
                for flows in map(identities.add_to, table):
                    rows += len(flows)
                    _widen(source, flows)
                    origin = pl.format(f"{source.sha256} {number} {{}}", LINE)
                    yield flows.with_columns(input=index, origin=origin)
                self._notes += [f"Read {counted(rows, 'flow')} from {table.name}.", *table.notes()]
                self._notes += [identities.note()] if rows else []
            if self.on_progress:
                self.on_progress(sum(done.size or 0 for done in self.inputs[: index + 1]))


def holds_tables(path: Path) -> bool:
    """Whether an input is a table, or a folder of tables without a capture."""
    if not path.is_dir():
        return path.suffix.casefold() in (".csv", ".tsv", ".parquet") or is_flow_table(path)
    return is_flow_table(path) and not any(file.is_file() and _is_capture(file) for file in path.rglob("*"))


def _is_capture(path: Path) -> bool:
    try:
        Input(path).content(4096)
    except ExtractionError:
        return False
    return True


def _widen(source: Input, flows: pl.DataFrame) -> None:
    first, last = flows.select(pl.min("first_seen"), pl.max("last_seen")).row(0)
    source.first_seen = min(source.first_seen or first, first)
    source.last_seen = max(source.last_seen or last, last)
