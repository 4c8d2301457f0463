"""Flows and their features."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl
from sqlalchemy import Connection, insert, select

from storage import bulk, counters, packing, queue
from storage.addresses import address_key
from storage.schema import flows, layouts

BLOCK = 16_384  # A search asks each block's part of an index, and a commit rewrites the last one's.


@dataclass(frozen=True)
class PackedFlows:
    """Rows ready for the table. Making them takes time, and needs no transaction."""

    rows: pl.DataFrame
    layout: str

    @classmethod
    def of(cls, batch: pl.DataFrame, features: Sequence[str]) -> Self:
        """Pack flows that have these features and the table's other columns."""
        layout, values = packing.pack(batch.select(features))
        return cls(batch.with_columns(features=pl.Series(values, dtype=pl.Binary)), layout)

    def only(self, flow_ids: Sequence[str]) -> Self:
        return type(self)(self.rows.filter(pl.col("flow_id").is_in(flow_ids)), self.layout)


def with_address_keys(batch: pl.DataFrame) -> pl.DataFrame:
    """Add `src_key` and `dst_key`."""
    addresses = pl.concat([batch["src_ip"], batch["dst_ip"]]).drop_nulls().unique()
    keys = pl.Series([address_key(address) for address in addresses], dtype=pl.String)
    return batch.with_columns(
        src_key=pl.col("src_ip").replace(addresses, keys), dst_key=pl.col("dst_ip").replace(addresses, keys)
    )


def unseen(db: Connection, batch: pl.DataFrame) -> pl.DataFrame:
    """Those flows of the batch whose id is not stored."""
    return bulk.absent(db, flows.c.flow_id, batch)


def add(db: Connection, packed: PackedFlows) -> pl.DataFrame:
    """Store the flows that are new, as pending, and return them."""
    new = unseen(db, packed.rows)
    block = (counters.read(db)["stored"] + pl.int_range(pl.len())) // BLOCK
    bulk.insert(db, flows, new.with_columns(layout_id=layout_id(db, packed.layout), block=block))
    queue.add(db, new)
    counters.add(db, {"pending": len(new), "stored": len(new)})
    return new


def features(db: Connection, flow_ids: Iterable[str]) -> pl.DataFrame:
    """These flows' `flow_id` and features, exactly as they were stored, in no set order."""
    query = select(flows.c.flow_id, flows.c.layout_id, flows.c.features)
    rows = bulk.read(db, query.where(bulk.among(db, flows.c.flow_id, flow_ids)))
    parts = [
        packing.unpack(
            db.execute(select(layouts.c.fields).filter_by(layout_id=layout)).scalar_one(),
            part["features"].to_list(),
        ).with_columns(part["flow_id"])
        for (layout,), part in rows.group_by("layout_id")
    ]
    if len(parts) > 1:  # Another release may have had other features or categories.
        parts = [part.with_columns(pl.selectors.enum().cast(pl.String)) for part in parts]
    return pl.concat(parts, how="diagonal_relaxed") if parts else rows.select("flow_id")


def layouts_with(db: Connection, names: Iterable[str]) -> list[int]:
    """The layouts that hold all of these features. An earlier release's may lack some."""
    stored, wanted = db.execute(select(layouts)), set(names)
    return [row.layout_id for row in stored if wanted <= {field[0] for field in json.loads(row.fields)}]


def layout_id(db: Connection, layout: str) -> int:
    """Find or add a layout."""
    known: int | None = db.scalar(select(layouts.c.layout_id).filter_by(fields=layout))
    added = insert(layouts).values(fields=layout).returning(layouts.c.layout_id)
    return known or db.execute(added).scalar_one()
