"""Running totals: flows by status and ever stored, renewals of features, the last incident id and revision.

Whatever adds, certifies, skips or deletes flows adjusts them, so `status` never has to count.
"""

from collections.abc import Mapping

from sqlalchemy import Connection, select, update

from storage.schema import counters

STATUSES = ("certified", "weak", "abstained", "pending", "skipped")


def read(db: Connection) -> dict[str, int]:
    return {row.name: row.value for row in db.execute(select(counters))}


def add(db: Connection, amounts: Mapping[str, int]) -> None:
    for name, amount in amounts.items():
        if amount:
            db.execute(
                update(counters).where(counters.c.name == name).values(value=counters.c.value + amount)
            )
