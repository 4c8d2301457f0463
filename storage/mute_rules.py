"""Mute rules.

An alert names the longest-lasting rule that covers it, and an incident whose alerts are all covered
names the first of their rules to expire. The views look that rule up, so an expiry needs no writer.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from ipaddress import IPv4Network, IPv6Network
from typing import Any

from sqlalchemy import (
    Boolean,
    ColumnElement,
    Connection,
    ScalarSelect,
    Select,
    insert,
    or_,
    select,
    type_coerce,
    update,
)

from storage.addresses import key_range
from storage.schema import flows, mute_rules

Row = dict[str, Any]

COLUMNS = ["rule_id", "label", "src", "dst", "port", "reason", "expires_at", "expired", "hits"]
COLUMNS += ["analyst", "added_at", "file"]
_RULES = mute_rules.c
_LONGEST_FIRST = (_RULES.expires_at.desc().nulls_first(), _RULES.rule_id)


@dataclass(frozen=True)
class Rule:
    """It covers the alerts that match every field that is given. `port` is the target's."""

    reason: str
    label: str | None = None
    src: IPv4Network | IPv6Network | None = None
    dst: IPv4Network | IPv6Network | None = None
    port: int | None = None
    expires_at: datetime | None = None

    def columns(self) -> Row:
        """Its fields as they are stored."""
        return vars(self) | {"src": _spelled(self.src), "dst": _spelled(self.dst)}


def add(db: Connection, rule: Rule, analyst: str, file: str | None = None) -> int:
    """Store a rule and return its id. It covers the stored alerts once `mutes.apply` has run."""
    values = rule.columns() | {"analyst": analyst, "file": file, "added_at": datetime.now(UTC)}
    for end, network in (("src", rule.src), ("dst", rule.dst)):
        values[f"{end}_low"], values[f"{end}_high"] = key_range(network) if network else (None, None)
    added = insert(mute_rules).values(**values, hits=0, removed=False).returning(_RULES.rule_id)
    rule_id: int = db.execute(added).scalar_one()
    return rule_id


def set_removed(db: Connection, rule_id: int, removed: bool) -> None:
    """Remove a rule or restore it, and start its count afresh. `mutes.apply` must follow."""
    db.execute(update(mute_rules).filter_by(rule_id=rule_id).values(removed=removed, hits=0))


def rules(db: Connection) -> list[Row]:
    """The rules that have not been removed, the newest first."""
    query = select(mute_rules, type_coerce(~_in_force(), Boolean).label("expired")).where(~_RULES.removed)
    return [dict(row) for row in db.execute(query.order_by(_RULES.rule_id.desc())).mappings()]


def ids(in_force: bool | None = None) -> Select[Any]:
    """A query for the ids of the rules that alerts may name: all, or those in force, or the expired.

    All includes the removed, whose alerts name them until `mutes.apply` is done.
    """
    query = select(_RULES.rule_id)
    if in_force is None:
        return query
    return query.where(~_RULES.removed, _in_force() if in_force else ~_in_force())


def covering(label: ColumnElement[str], *among: ColumnElement[bool]) -> ScalarSelect[Any]:
    """The id of the rule that covers a row of `flows` in the enclosing query, under this class."""
    fits = (
        or_(_RULES.label.is_(None), _RULES.label == label),
        or_(_RULES.port.is_(None), _RULES.port == flows.c.dst_port),
        or_(_RULES.src.is_(None), flows.c.src_key.between(_RULES.src_low, _RULES.src_high)),
        or_(_RULES.dst.is_(None), flows.c.dst_key.between(_RULES.dst_low, _RULES.dst_high)),
    )
    query = (
        select(_RULES.rule_id).where(~_RULES.removed, _in_force(), *among, *fits).order_by(*_LONGEST_FIRST)
    )
    return query.limit(1).correlate_except(mute_rules).scalar_subquery()


def count_hits(db: Connection, hits: Mapping[int | None, int]) -> None:
    for rule_id in filter(None, hits):
        db.execute(update(mute_rules).filter_by(rule_id=rule_id).values(hits=_RULES.hits + hits[rule_id]))


def soonest_first(db: Connection) -> list[int]:
    """The rules' ids, in the order in which they expire."""
    return list(db.scalars(select(_RULES.rule_id).where(~_RULES.removed).order_by(*_LONGEST_FIRST)))[::-1]


def over_incident(by_rule: Counter[str], total: int, order: Sequence[int]) -> int | None:
    """The rule that an incident is muted by, from its tallies and the order of `soonest_first`."""
    return next((each for each in order if str(each) in by_rule), None) if by_rule.total() == total else None


def _in_force() -> ColumnElement[bool]:
    return or_(_RULES.expires_at.is_(None), _RULES.expires_at > datetime.now(UTC))


def _spelled(network: IPv4Network | IPv6Network | None) -> str | None:
    if network is None:
        return None
    return str(network.network_address if network.num_addresses == 1 else network)
