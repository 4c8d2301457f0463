"""Ties outside records to flows: by Community ID or by 5-tuple, and by overlapping time.

Whichever of the two is stored later makes the link. Both are found through their times, but for the
flows of a long connection.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta

import polars as pl
from sqlalchemy import BigInteger, ColumnElement, Connection, Table, cast, select, union_all

from storage import bulk, shortlists
from storage.addresses import address_key
from storage.comparison import LONGEST_FLOW, SOURCES
from storage.schema import event_links, events, flows

_SLACK = timedelta(seconds=1)
_WITH_PORTS = (6, 17, 132)
_FIELDS = ("community_id", "src_ip", "src_port", "dst_ip", "dst_port", "protocol", "first_seen", "last_seen")


def add_records(db: Connection, records: pl.DataFrame) -> int:
    """Store the records that are new, and return how many. `links_of` follows, once this has committed."""
    new = bulk.absent(db, events.c.event_id, records)
    bulk.insert(db, events, new.sort("event_id"))
    return len(new)


def links_of(db: Connection, sensor: str, records: pl.DataFrame) -> pl.DataFrame:
    """The `flow_id` and `event_id` of each stored flow that one of these records describes."""
    is_long = pl.col("last_seen") - pl.col("first_seen") > 2 * LONGEST_FLOW
    found = []
    if len(long := records.filter(is_long)):  # Their periods may hold every flow of a day.
        found.append(_pairs(_candidates(db, flows, sensor, long, _begun_by_an_end(db, long)), long))
    for since, until, part in _periods(records.filter(~is_long)):
        period = flows.c.first_seen.between(since - LONGEST_FLOW, until + _SLACK)
        found.append(_pairs(_candidates(db, flows, sensor, part, period), part))
    return pl.concat(found)


def add_links(db: Connection, links: pl.DataFrame) -> None:
    theirs = bulk.among(db, event_links.c.event_id, links["event_id"].unique())
    stored = bulk.read(db, select(event_links).where(theirs))
    bulk.insert(db, event_links, links.join(stored, on=["flow_id", "event_id"], how="anti").sort("flow_id"))


def link_flows(db: Connection, sensor: str, new: pl.DataFrame) -> None:
    """Link flows that are being stored to the records that came before them."""
    if new.is_empty() or not set(_FIELDS) <= set(new.columns):
        return
    since, until = new.select(pl.min("first_seen") - _SLACK, pl.max("last_seen") + _SLACK).row(0)
    period = (events.c.last_seen >= since) & (events.c.first_seen <= until) & events.c.source.in_(SOURCES)
    if db.scalar(select(events.c.event_id).where(period).limit(1)):
        bulk.insert(
            db, event_links, _pairs(new, _candidates(db, events, sensor, new, period)).sort("flow_id")
        )


def _begun_by_an_end(db: Connection, records: pl.DataFrame) -> ColumnElement[bool]:
    """Flows whose source is an end of one of the records: by its port, or else by its address."""
    has_ports = pl.col("protocol").is_in(_WITH_PORTS).fill_null(False)
    ports = records.select(pl.col("src_port").append(pl.col("dst_port")).drop_nulls().unique()).to_series()
    hosts = records.filter(~has_ports).select(pl.col("src_ip").append(pl.col("dst_ip")).unique()).to_series()
    every = shortlists.in_any_block(db)
    by_port = every.where(bulk.one_of(flows.c.src_port, ports.to_list()))
    by_host = every.where(bulk.among(db, flows.c.src_key, map(address_key, hosts)))
    return flows.c.flow_id.in_(union_all(by_port, by_host))


def _periods(records: pl.DataFrame) -> Iterator[tuple[datetime, datetime, pl.DataFrame]]:
    """Split records where their times leave a gap, so that a late one costs only its own minutes."""
    gap = pl.col("first_seen") - pl.col("last_seen").cum_max().shift() > 2 * LONGEST_FLOW
    for part in (
        records.sort("first_seen").with_columns(period=gap.fill_null(True).cum_sum()).partition_by("period")
    ):
        since, until = part.select(pl.min("first_seen"), pl.max("last_seen")).row(0)
        yield since, until, part


def _candidates(
    db: Connection, table: Table, sensor: str, others: pl.DataFrame, period: ColumnElement[bool]
) -> pl.DataFrame:
    """The rows of a period that have the ports of one of the others, or none."""
    source, target = (others[name].cast(pl.Int64) for name in ("src_port", "dst_port"))
    ports = pl.concat([source * 65536 + target, target * 65536 + source]).drop_nulls().unique()
    own_ports = cast(cast(table.c.src_port, BigInteger) * 65536 + table.c.dst_port, BigInteger)
    alike = bulk.among(db, own_ports, ports) | table.c.protocol.not_in(_WITH_PORTS)
    query = select(*table.primary_key, *(table.c[name] for name in _FIELDS))
    return bulk.read(db, query.where(table.c.sensor == sensor, period, alike))


def _pairs(own: pl.DataFrame, records: pl.DataFrame) -> pl.DataFrame:
    has_ports = pl.col("protocol").is_in(_WITH_PORTS)
    # The tools differ in what they call an ICMP flow's ports.
    ends = [
        pl.concat_str(f"{end}_ip", pl.when(has_ports).then(f"{end}_port").otherwise(0), separator=" ")
        for end in ("src", "dst")
    ]
    five = pl.concat_str(pl.min_horizontal(ends), pl.max_horizontal(ends), "protocol", separator=" ").alias(
        "five"
    )
    own = own.select("flow_id", pl.col("community_id").cast(pl.String), five, "first_seen", "last_seen")
    theirs = records.select(
        "event_id",
        "community_id",
        pl.when(has_ports | pl.col("community_id").is_null()).then(five),
        since=pl.col("first_seen") - _SLACK,
        until=pl.col("last_seen") + _SLACK,
    )
    overlap = (pl.col("first_seen") <= pl.col("until")) & (pl.col("last_seen") >= pl.col("since"))
    joined = (own.join(theirs, on=key).filter(overlap) for key in ("community_id", "five"))
    return pl.concat(each.select("flow_id", "event_id") for each in joined).unique()
