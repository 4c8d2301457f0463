"""What each incident's alerts have in common, kept by differences.

So a batch costs the same however large its incident has grown.
"""

from collections import Counter, defaultdict

import polars as pl
from sqlalchemy import Connection, delete, select

from storage import bulk
from storage.schema import tallies

FEW_VALUED = ("label", "status", "direction", "answered", "protocol")
MANY_VALUED = ("src_ip", "dst_ip", "dst_port")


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
        .with_columns(tally_id=pl.concat_str("incident_id", "field", "value", separator=" "))
    )
    query = select(tallies.c.tally_id, tallies.c.alerts.label("before"))
    before = bulk.read(db, query.where(bulk.among(db, tallies.c.tally_id, changes["tally_id"])))
    rows = changes.join(before, on="tally_id", how="left").with_columns(pl.col("before").fill_null(0))
    rows = rows.with_columns(alerts=pl.col("before") + pl.col("change"))
    bulk.remove(db, tallies.c.tally_id, before["tally_id"])
    bulk.insert(db, tallies, rows.filter(pl.col("alerts") > 0).sort("tally_id"))

    gains: dict[int, Counter[str]] = {each: Counter() for each in moves["incident_id"].unique().sort()}
    gained = (pl.col("alerts").sign() - pl.col("before").sign()).sum()
    for incident_id, field, gain in rows.group_by("incident_id", "field").agg(gained).iter_rows():
        gains[incident_id][field] = gain
    return gains


def read(db: Connection, incident_id: int) -> dict[str, Counter[str]]:
    """An incident's tallies. Of the fields with many values, only a value that most alerts share."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    query = select(tallies.c.field, tallies.c.value, tallies.c.alerts).filter_by(incident_id=incident_id)
    for field, value, alerts in db.execute(query.where(tallies.c.field.in_(FEW_VALUED))):
        counts[field][value] = alerts
    most = tallies.c.alerts > counts["status"].total() // 2
    for field, value, alerts in db.execute(query.where(tallies.c.field.in_(MANY_VALUED), most)):
        counts[field][value] = alerts
    return counts


def drop(db: Connection, incident_id: int) -> None:
    db.execute(delete(tallies).filter_by(incident_id=incident_id))
