"""Cuts a search into queries that run from the newest flows to the oldest, each only if it is needed.

What is common is found soonest by reading back through time, and what is rare by its index. No one knows
beforehand which it is, so the two take turns, with a budget that grows. A search then costs a small
multiple of the better way, whatever a planner would have guessed.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, FromClause, Select, func, select

from storage import bulk
from storage.shortlists import FlowIds, first_below

Query = Select[*tuple[Any, ...]]

BUDGETS = (1000, 8000, 64_000, 512_000)
_FIRST_CHUNK, _LARGEST_CHUNK = 64, 16_384


def in_stages(
    db: Connection, query: Query, times: Select[Any], supersets: Sequence[FlowIds]
) -> Iterator[Query]:
    """Queries whose rows, one after the other, are those of `query`.

    `times` selects `first_seen` from the table whose index on time the query would otherwise follow.
    """
    shown, indexed = query.selected_columns.first_seen, times.selected_columns.first_seen
    edge: datetime | None = None  # All from here on has been given.
    for budget in BUDGETS if supersets else ():
        if (shortlist := first_below(db, supersets, budget)) is not None:
            yield from _by_ids(db, query, indexed.table, shortlist, edge)
            return
        further = db.scalar(
            times.where(*_before(indexed, edge)).order_by(indexed.desc()).offset(budget).limit(1)
        )
        if further is None:
            break
        yield query.where(shown >= further, *_before(shown, edge))
        edge = further
    yield query.where(*_before(shown, edge))


def _by_ids(
    db: Connection, query: Query, table: FromClause, shortlist: FlowIds, edge: datetime | None
) -> Iterator[Query]:
    began = _unindexed_time(table.c)
    listed = select(table.c.flow_id).where(table.c.flow_id.in_(shortlist), *_before(began, edge))
    flow_ids = db.scalars(listed.order_by(began.desc(), table.c.flow_id.desc())).all()
    shown = query.selected_columns
    query = query.order_by(None).order_by(_unindexed_time(shown).desc(), shown.flow_id.desc())
    start, size = 0, _FIRST_CHUNK
    while start < len(flow_ids):
        yield query.where(bulk.among(db, shown.flow_id, flow_ids[start : start + size]))
        start, size = start + size, min(4 * size, _LARGEST_CHUNK)


def _unindexed_time(columns: Any) -> ColumnElement[datetime]:
    """`first_seen`, spelled so that no planner walks all of its index to spare itself a sort."""
    return func.coalesce(columns.first_seen, columns.last_seen)


def _before(time: ColumnElement[datetime], edge: datetime | None) -> list[ColumnElement[bool]]:
    return [time < edge] if edge else []
