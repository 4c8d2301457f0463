"""The three lists by name, each the query of the command with that name."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from storage import queries
from storage.filter import Filter
from storage.queries import Row

What = Literal["incidents", "alerts", "flows"]


class Listing(NamedTuple):
    query: Callable[[Connection, Filter, int | None], Iterator[Row]]
    columns: Sequence[str]

    def page(self, db: Connection, wanted: Filter, offset: int, size: int) -> tuple[list[Row], bool]:
        """Some rows, and whether more follow."""
        rows = list(islice(self.query(db, wanted, offset + size + 1), offset, None))
        return rows[:size], len(rows) > size


LISTS: dict[What, Listing] = {
    "incidents": Listing(partial(queries.incidents, certified_first=True), queries.INCIDENT_COLUMNS),
    "alerts": Listing(queries.alerts, queries.ALERT_COLUMNS),
    "flows": Listing(queries.flows, queries.FLOW_COLUMNS),
}
