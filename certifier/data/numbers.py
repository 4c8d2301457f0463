"""Numbers as spreadsheets write them: with a decimal comma, or with their thousands grouped."""

import polars as pl

from certifier.data.table_files import LINE
from certifier.errors import CertifierError

_SPACES = "\\s'’"  # noqa: RUF001 - marks that only ever group thousands
_NOT_A_VALUE = r"(?i)^(|na|n/a|null|none|#n/a|#div/0!|#num!)$"


class NumberReader:
    """Reads one table's numbers. Its decimal mark is taken from cells that can be read only one way."""

    def __init__(self, name: str, header: list[str], separator: str) -> None:
        self._name = name
        self._header = header
        self._separator = separator
        self._mark: str | None = None

    def read(self, cells: pl.DataFrame, places: list[str]) -> pl.DataFrame:
        """The cells, with these columns as floats. An empty cell is null."""
        if self._separator == "," and self._mark != ",":
            try:
                return cells.with_columns(pl.col(places).cast(pl.Float64))
            except pl.exceptions.InvalidOperationError:
                pass
        text = pl.col(places).cast(pl.String).str.strip_chars().str.replace("−", "-", literal=True)
        cells = cells.with_columns(text)
        self._mark = self._mark or self._decimal_mark(cells, places)
        mark = self._mark or "."
        groups = f"[{_SPACES}{_other(mark)}]"
        written = pl.col(places)
        grouped = written.str.contains(rf"^[+-]?[1-9]\d{{0,2}}({groups}\d{{3}})+([{mark}]\d*)?$")
        bare = pl.when(grouped).then(written.str.replace_all(groups, ""))
        bare = bare.when(~written.str.contains(groups)).then(written)  # type: ignore[assignment]
        numbers = cells.with_columns(bare.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False))
        for place in places:
            unread = numbers[place].is_null() & ~cells[place].str.contains(_NOT_A_VALUE)
            if unread.any():
                raise self._error(cells.filter(unread), place, "is not a number")
        return numbers

    def _decimal_mark(self, cells: pl.DataFrame, places: list[str]) -> str | None:
        values = pl.concat([cells[place].unique() for place in places])
        either = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
        certain = values.filter(~values.str.contains(either))
        shown = {
            mark: certain.str.contains(
                rf"^[+-]?[\d{_SPACES}{_other(mark)}]*[{mark}]\d+([eE][+-]?\d+)?$"
            ).sum()
            for mark in ".,"
        }
        if any(shown.values()):
            return max(shown, key=shown.__getitem__)
        for place in places if self._separator != "," else []:
            if len(unclear := cells.filter(pl.col(place).str.contains(either))):
                raise self._error(unclear, place, "may be a decimal or thousands: save it without grouping")
        return None

    def _error(self, rows: pl.DataFrame, place: str, fault: str) -> CertifierError:
        column, value = self._header[int(place)].strip(), rows[place][0][:40]
        return CertifierError(f"{self._name}, line {rows[LINE][0]}, column {column}: {value!r} {fault}")


def _other(mark: str) -> str:
    return "," if mark == "." else "."
