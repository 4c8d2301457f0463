"""Tables as batches of cells, from CSV, gzipped or zipped CSV, and Parquet. None is held in memory whole."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path, PurePath
from typing import IO, Any

import polars as pl

from certifier.data.sheets import LINES_SEARCHED, Header, find_header
from certifier.errors import CertifierError

LINE = "line"
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
_SUFFIXES = (*_TEXT_SUFFIXES, ".csv.gz", ".zip", ".parquet")
_CHARACTERS_AT_ONCE = 1 << 24
_ROWS_AT_ONCE = 50_000
_LONGEST_LINE = 100_000


@dataclass(frozen=True)
class Sheet:
    """One table. A batch has the number of each row's line, and a column named for each place: "0", "1"..."""

    name: str
    header: Header
    batches: Callable[[], Iterator[pl.DataFrame]]


def has_table_suffix(path: PurePath) -> bool:
    """Whether a file is named as a table is, and not as a capture."""
    return path.name.casefold().endswith(_SUFFIXES)


def sheets_in(path: Path, known: Collection[str]) -> list[Sheet]:
    """The tables in a file. Each header is the early line with the most of the `known` names."""
    suffix = path.suffix.casefold()
    with _reading(str(path)):
        if suffix == ".parquet":
            rows = pl.scan_parquet(path, glob=False)
            return [
                Sheet(str(path), Header(0, ",", rows.collect_schema().names()), partial(_stored, path, rows))
            ]
        if suffix != ".zip":
            return [
                _text_sheet(str(path), partial(gzip.open if suffix == ".gz" else open, path, "rb"), known)
            ]
        with zipfile.ZipFile(path) as archive:
            members = [name for name in archive.namelist() if _is_table_in_archive(PurePath(name))]
    if not members:
        raise CertifierError(f"{path} holds no CSV file")
    return [_text_sheet(f"{path}:{name}", partial(_member, path, name), known) for name in members]


def _is_table_in_archive(member: PurePath) -> bool:
    """UCI's archive gives its table no suffix. macOS adds hidden files."""
    named = member.suffix.casefold() in (".csv", ".tsv") or member.name == "RT_IOT2022"
    return named and not member.name.startswith(".")


def _member(path: Path, name: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        return archive.open(name)  # The file stays open for as long as its member does.


def _text_sheet(name: str, open_bytes: Callable[[], Any], known: Collection[str]) -> Sheet:
    def open_text() -> IO[str]:
        return io.TextIOWrapper(open_bytes(), encoding="utf-8-sig", errors="replace")

    with _reading(name), open_text() as file:
        header = find_header(islice(_lines(file), LINES_SEARCHED), known)
    if header is None:
        raise CertifierError(
            f"{name} is not a flow table: it needs UTF-8 text with a header of feature names"
        )
    return Sheet(name, header, partial(_written, name, open_text, header))


def _lines(file: IO[str]) -> Iterable[str]:
    return iter(partial(file.readline, _LONGEST_LINE), "")


def _written(name: str, open_text: Callable[[], IO[str]], header: Header) -> Iterator[pl.DataFrame]:
    beyond = str(len(header.names))
    places = header.separator.join(map(str, range(len(header.names) + 1))) + "\n"
    with _reading(name), open_text() as file:
        line = 1 + len(list(islice(_lines(file), header.line + 1)))
        while text := file.read(_CHARACTERS_AT_ONCE):
            text += (rest := file.readline(_LONGEST_LINE))
            if len(rest) == _LONGEST_LINE:
                raise CertifierError(f"{name} has a line of more than {_LONGEST_LINE:,} characters")
            cells = pl.read_csv(
                (places + text).encode(),
                separator=header.separator,
                infer_schema=False,
                truncate_ragged_lines=True,
            ).with_row_index(LINE, line)
            if len(long := cells.filter(pl.col(beyond).str.strip_chars() != "")):
                raise CertifierError(f"{name}, line {long[LINE][0]}: it has more cells than the header")
            yield cells.drop(beyond)
            line += len(cells)


def _stored(path: Path, rows: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    with _reading(str(path)):
        for start in range(0, rows.select(pl.len()).collect().item(), _ROWS_AT_ONCE):
            cells = rows.slice(start, _ROWS_AT_ONCE).collect()
            cells.columns = [str(place) for place in range(cells.width)]
            yield cells.with_row_index(LINE, start + 1)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    damage = (
        pl.exceptions.PolarsError,
        zipfile.BadZipFile,
        gzip.BadGzipFile,
        zlib.error,
        EOFError,
        RuntimeError,
    )
    try:
        yield
    except damage as error:
        raise CertifierError(f"cannot read {name}: {str(error).strip().splitlines()[0]}") from error
