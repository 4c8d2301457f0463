"""Whole tables in and out, by each database's fastest way."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import polars as pl
from sqlalchemy import (
    JSON,
    ColumnElement,
    Connection,
    Select,
    Table,
    bindparam,
    cast,
    delete,
    func,
    literal,
    select,
)
from sqlalchemy import types as sql
from sqlalchemy.sql.selectable import TableValuedAlias

from storage.engines import is_sqlite
from storage.schema import Time

_TIME_FORMAT = "%Y-%m-%d %H:%M:%S%.6f"
_DTYPES: dict[type, pl.DataType] = {
    Time: pl.String(),
    sql.Boolean: pl.Boolean(),
    sql.Integer: pl.Int64(),
    sql.BigInteger: pl.Int64(),
    sql.Double: pl.Float64(),
    sql.LargeBinary: pl.Binary(),
    sql.Text: pl.String(),
}


def insert(db: Connection, table: Table, rows: pl.DataFrame) -> None:
    """Insert those columns of the rows that the table has."""
    if rows.is_empty():
        return
    rows = rows.select(name for name in table.c.keys() if name in rows.columns)  # noqa: SIM118
    rows = rows.with_columns(pl.selectors.datetime().dt.to_string(_TIME_FORMAT))
    target = f"{table.name} ({', '.join(rows.columns)})"
    cursor: Any = db.connection.cursor()
    if is_sqlite(db):
        cursor.executemany(f"INSERT INTO {target} VALUES ({', '.join('?' * rows.width)})", rows.iter_rows())
    else:
        binary = [name for name, dtype in rows.schema.items() if dtype == pl.Binary]
        rows = rows.with_columns((r"\x" + pl.col(name).bin.encode("hex")).alias(name) for name in binary)
        with cursor.copy(f"COPY {target} FROM STDIN (FORMAT csv)") as copy:
            copy.write(rows.write_csv(include_header=False))
    cursor.close()


def read(db: Connection, query: Select[*tuple[Any, ...]]) -> pl.DataFrame:
    """The result of a query, with its columns' types even when it is empty."""
    return _frame(query, db.execute(_with_plain_times(query)).all())


def read_in_parts(db: Connection, query: Select[*tuple[Any, ...]], size: int) -> Iterator[pl.DataFrame]:
    """The same as `read`, so many rows at a time. There is at least one part."""
    yield _frame(query, [])
    for rows in db.execute(_with_plain_times(query), execution_options={"yield_per": size}).partitions(size):
        yield _frame(query, rows)


def remove(db: Connection, key: ColumnElement[str], values: Iterable[str]) -> None:
    """Delete the rows that have one of these keys."""
    db.execute(delete(key.table).where(among(db, key, values)))


def absent(db: Connection, key: ColumnElement[str], rows: pl.DataFrame) -> pl.DataFrame:
    """Those of the rows whose key is not stored."""
    stored = read(db, select(key).where(among(db, key, rows[key.name])))
    return rows.join(stored, on=key.name, how="anti", maintain_order="left")


def among(db: Connection, field: ColumnElement[Any], values: Iterable[str | int]) -> ColumnElement[bool]:
    """`field IN values`, with one parameter however many they are."""
    return field.in_(select(cast(listed(db, values).c.value, field.type)))


def one_of(field: ColumnElement[int], numbers: Sequence[int]) -> ColumnElement[bool]:
    """`field IN numbers`, written out: parameters are limited, and the planner should see the numbers."""
    return field.in_(bindparam(None, list(numbers), field.type, expanding=True, literal_execute=True))


def listed(db: Connection, values: Iterable[str | int]) -> TableValuedAlias:
    """A table with these in its one column, `value`, which must be cast."""
    text = literal(json.dumps(list(values)))
    items = func.json_each(text) if is_sqlite(db) else func.json_array_elements_text(cast(text, JSON))
    return items.table_valued("value")


def _with_plain_times(query: Select[*tuple[Any, ...]]) -> Select[*tuple[Any, ...]]:
    """Polars parses times many times faster than a Python object can be made for each."""
    fields = query.selected_columns.items()
    return query.with_only_columns(
        *(
            cast(field, sql.Text).label(name) if isinstance(field.type, Time) else field
            for name, field in fields
        )
    )


def _frame(query: Select[*tuple[Any, ...]], rows: Sequence[Sequence[Any]]) -> pl.DataFrame:
    fields = query.selected_columns.items()
    columns = list(zip(*rows, strict=True)) or [()] * len(fields)
    frame = pl.DataFrame(
        pl.Series(name, values, _DTYPES[type(field.type)])
        for (name, field), values in zip(fields, columns, strict=True)
    )
    text = pl.col([name for name, field in fields if isinstance(field.type, Time)]).str.strip_suffix("+00")
    return frame.with_columns(text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", time_zone="UTC"))
