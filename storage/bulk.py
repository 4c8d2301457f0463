"""Whole tables in and out, by each database's fastest way."""

import json
from collections.abc import Iterable
from typing import Any

import polars as pl
from sqlalchemy import JSON, ColumnElement, Connection, Select, Table, cast, delete, func, literal, select
from sqlalchemy import types as sql

from storage.engines import is_sqlite
from storage.schema import Time

_TIME_FORMAT = "%Y-%m-%d %H:%M:%S%.6f"
_DTYPES: dict[type, pl.DataType] = {
    Time: pl.Datetime("us", "UTC"),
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
    fields = query.selected_columns.items()
    columns = list(zip(*db.execute(query).all(), strict=True)) or [()] * len(fields)
    return pl.DataFrame(
        pl.Series(name, list(values), _DTYPES[type(field.type)])
        for (name, field), values in zip(fields, columns, strict=True)
    )


def remove(db: Connection, key: ColumnElement[str], values: Iterable[str]) -> None:
    """Delete the rows that have one of these keys."""
    db.execute(delete(key.table).where(among(db, key, values)))


def absent(db: Connection, key: ColumnElement[str], rows: pl.DataFrame) -> pl.DataFrame:
    """Those of the rows whose key is not stored."""
    stored = read(db, select(key).where(among(db, key, rows[key.name])))
    return rows.join(stored, on=key.name, how="anti", maintain_order="left")


def among(db: Connection, field: ColumnElement[str], values: Iterable[str]) -> ColumnElement[bool]:
    """`field IN values`, with one parameter however many they are."""
    listed = literal(json.dumps(list(values)))
    items = func.json_each(listed) if is_sqlite(db) else func.json_array_elements_text(cast(listed, JSON))
    return field.in_(select(items.table_valued("value").c.value))
