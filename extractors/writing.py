"""Writes batches of flows to one file, as they come."""

import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from io import BytesIO
from itertools import chain
from pathlib import Path
from queue import SimpleQueue
from typing import IO

import polars as pl
from polars.io.plugins import register_io_source

from extractors.errors import ExtractionError

SUFFIXES = (".csv", ".parquet", ".jsonl")
STANDARD_OUTPUT = Path("-")
_TIME_FORMAT = "%Y-%m-%dT%H:%M:%S%.6fZ"


def format_of(path: Path) -> str:
    """The suffix that says how to write this path. Standard output gets CSV."""
    suffix = ".csv" if path == STANDARD_OUTPUT else path.suffix.lower()
    if suffix not in SUFFIXES:
        raise ExtractionError(f"{path}: the name must end in .csv, .parquet or .jsonl")
    return suffix


def write_table(batches: Iterable[pl.DataFrame], path: Path) -> None:
    """Write at least one batch. A file appears only once it is whole."""
    suffix = format_of(path)
    if path == STANDARD_OUTPUT:
        _write(iter(batches), suffix, sys.stdout.buffer)
        return
    if path.is_dir():
        raise ExtractionError(f"{path} is a folder")
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            _write(iter(batches), suffix, file)
        partial.replace(path)
    except (OSError, pl.exceptions.ComputeError) as error:
        cause = getattr(error, "strerror", None) or str(error).splitlines()[0].rpartition(": ")[2]
        raise ExtractionError(f"{path} cannot be written: {cause}") from None
    finally:
        if partial.exists():
            partial.unlink()


def _write(batches: Iterator[pl.DataFrame], suffix: str, file: IO[bytes]) -> None:
    if suffix == ".parquet":
        _write_parquet(batches, file)
        return
    for index, batch in enumerate(batches):
        text = BytesIO()  # Polars would turn a closed pipe or a full disk into an error of its own.
        if suffix == ".csv":
            batch.with_columns(_as_plain_text("^server_name$")).write_csv(
                text, include_header=index == 0, datetime_format=_TIME_FORMAT
            )
        else:
            batch.with_columns(pl.col(pl.Datetime).dt.strftime(_TIME_FORMAT)).write_ndjson(text)
        file.write(text.getbuffer())


def _as_plain_text(column: str) -> pl.Expr:
    """Keep text from the wire from acting in a terminal or a spreadsheet."""
    return pl.col(column).str.replace_all(r"\p{C}", "?").str.replace(r"^(\s*[=+@-])", "'$1")


def _write_parquet(batches: Iterator[pl.DataFrame], file: IO[bytes]) -> None:
    """Polars pulls its batches. It does so in a thread, so that errors and Ctrl-C reach this one."""
    first = next(batches)
    queue: SimpleQueue[pl.DataFrame | None] = SimpleQueue()

    def source(*_: object) -> Iterator[pl.DataFrame]:
        while (batch := queue.get()) is not None:
            yield batch

    table = register_io_source(source, schema=first.schema)
    with ThreadPoolExecutor(1) as thread:
        writing = thread.submit(table.sink_parquet, file, compression_level=1, row_group_size=1 << 15)
        try:
            for batch in chain([first], batches):
                queue.put(batch)
                while queue.qsize() > 1 and not writing.done():
                    wait([writing], 0.002)
                if writing.done():
                    break
        finally:
            queue.put(None)
        writing.result()
