"""What other tools saw of a flow."""

import polars as pl
from sqlalchemy import Connection

from storage import bulk
from storage.schema import event_links, events


def add_for_flows(db: Connection, source: str, rows: pl.DataFrame) -> None:
    """Store one tool's single event for each of these new flows. The rows have the table's columns."""
    rows = rows.with_columns(
        pl.col(pl.String).str.replace_all("\0", r"\x00", literal=True),  # PostgreSQL's text has no NUL.
        event_id=pl.col("flow_id") + f" {source}",
        source=pl.lit(source),
    )
    bulk.insert(db, events, rows)
    bulk.insert(db, event_links, rows)
