"""What each incident's alerts have in common, kept by differences.

So a batch costs the same however large its incident has grown.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping

import polars as pl
from sqlalchemy import BigInteger, Connection, cast, delete, select

from storage import bulk
from storage.addresses import address_key
from storage.schema import tallies

FEW_VALUED = ("label", "status", "direction", "answered", "protocol", "muted_by")
MANY_VALUED = ("src_ip", "dst_ip", "dst_port")
_TALLY_ID = pl.concat_str("incident_id", "field", "value", separator=" ")


def update(db: Connection, old: pl.DataFrame, new: pl.DataFrame) -> dict[int, Counter[str]]:
    """Count alerts out and in. Returns, for each incident touched, its gain in distinct values by field."""
    fields = [*FEW_VALUED, *MANY_VALUED]
    moves = pl.concat(
        rows.drop_nulls("incident_id").select("incident_id", pl.col(fields).cast(pl.String), change=sign)
        for rows, sign in ((old, -1), (new, 1))
    )
    changes = (
        moves.unpivot(fields, index=["incident_id", "change"], variable_name="field")
        .drop_nulls("value")
        .group_by("incident_id", "field", "value")
        .agg(pl.col("change").sum())
        .filter(pl.col("change") != 0)
        .with_columns(tally_id=_TALLY_ID)
    )
    query = select(tallies.c.tally_id, tallies.c.alerts.label("before"))
    before = bulk.read(db, query.where(bulk.among(db, tallies.c.tally_id, changes["tally_id"])))
    rows = changes.join(before, on="tally_id", how="left").with_columns(pl.col("before").fill_null(0))
    rows = rows.with_columns(alerts=pl.col("before") + pl.col("change"))
    bulk.remove(db, tallies.c.tally_id, before["tally_id"])
    bulk.insert(db, tallies, _with_sort_keys(rows.filter(pl.col("alerts") > 0)).sort("tally_id"))

    gains: dict[int, Counter[str]] = {each: Counter() for each in moves["incident_id"].unique().sort()}
    gained = (pl.col("alerts").sign() - pl.col("before").sign()).sum()
    for incident_id, field, gain in rows.group_by("incident_id", "field").agg(gained).iter_rows():
        gains[incident_id][field] = gain
    return gains


def read(db: Connection, incident_ids: Collection[int]) -> dict[int, dict[str, Counter[str]]]:
    """Some incidents' tallies. Of a field with many values, only a value that most alerts share."""
    counts: dict[int, dict[str, Counter[str]]] = {each: defaultdict(Counter) for each in incident_ids}
    query = select(tallies.c.incident_id, tallies.c.field, tallies.c.value, tallies.c.alerts)
    few = query.where(bulk.among(db, tallies.c.incident_id, incident_ids), tallies.c.field.in_(FEW_VALUED))
    for incident_id, field, value, alerts in db.execute(few):
        counts[incident_id][field][value] = alerts
    leading = query.where(bulk.among(db, tallies.c.tally_id, _leaders(db, incident_ids)))
    for incident_id, field, value, alerts in db.execute(leading):
        if 2 * alerts > counts[incident_id]["status"].total():
            counts[incident_id][field][value] = alerts
    return counts


def replace(db: Connection, field: str, counts: Mapping[int, Counter[str]]) -> None:
    """Set one few-valued field's tallies for some incidents."""
    db.execute(delete(tallies).where(bulk.among(db, tallies.c.incident_id, counts), tallies.c.field == field))
    rows = [(each, field, *tally) for each, counted in counts.items() for tally in counted.items()]
    frame = pl.DataFrame(rows, ["incident_id", "field", "value", "alerts"], orient="row")
    bulk.insert(db, tallies, frame.with_columns(tally_id=_TALLY_ID))


def drop(db: Connection, incident_ids: Collection[int]) -> None:
    db.execute(delete(tallies).where(bulk.among(db, tallies.c.incident_id, incident_ids)))


def _with_sort_keys(rows: pl.DataFrame) -> pl.DataFrame:
    """Add what finds an incident by a range of addresses, or by a port."""
    addresses = rows.filter(pl.col("field").is_in(["src_ip", "dst_ip"]))["value"].unique()
    keys = pl.Series([address_key(address) for address in addresses], dtype=pl.String)
    key = pl.col("value").replace(addresses, keys)
    return rows.with_columns(sort_key=pl.when(pl.col("field").is_in(MANY_VALUED)).then(key))


def _leaders(db: Connection, incident_ids: Collection[int]) -> list[str]:
    """Each incident's largest tally in each many-valued field, read from one end of the index."""
    wanted = bulk.listed(db, incident_ids)
    own = select(tallies.c.tally_id).where(tallies.c.incident_id == cast(wanted.c.value, BigInteger))
    largest = own.order_by(tallies.c.alerts.desc()).limit(1)
    tops = (largest.where(tallies.c.field == field).scalar_subquery() for field in MANY_VALUED)
    return [tally_id for row in db.execute(select(*tops).select_from(wanted)) for tally_id in row if tally_id]
