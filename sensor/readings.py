"""Chooses between two readings of the same packets. Pure: `rereading` applies the choice to the store.

A capture that has grown, or a file that is read with its neighbours, gives other flows at its edges.
A flow is given up only where the other reading's flows of its conversation account for all of it.
"""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import polars as pl

from extractors.flows.flow import OPENING_S
from extractors.profiles.context import LOOK_AHEAD_S

# How long a connection's direction is remembered. No feature looks further back.
REACH = timedelta(hours=3)
_SEAM = timedelta(seconds=1)  # A shorter pause between two files is taken for a rotation.
_SIZES = ("up_packets", "down_packets", "up_bytes", "down_bytes")

_PERIOD = dict.fromkeys(("since", "until"), pl.Datetime("us", "UTC"))


class Period(NamedTuple):
    since: datetime
    until: datetime


def periods_of(files: Mapping[int, Any]) -> dict[int, Period]:
    """By capture id, the period of each file that has packets."""
    return {key: Period(each.first_seen, each.last_seen) for key, each in files.items() if each.first_seen}


def streams(periods: Iterable[Period], pause: timedelta = REACH) -> dict[Period, Period]:
    """For the period of each file, that of all the files which follow on from one another with it."""
    runs: list[tuple[Period, list[Period]]] = []
    for each in sorted(periods):
        if runs and each.since <= runs[-1][0].until + pause:
            whole, members = runs[-1]
            runs[-1] = Period(whole.since, max(whole.until, each.until)), members
        else:
            runs.append((each, []))
        runs[-1][1].append(each)
    return {each: whole for whole, members in runs for each in members}


def spans_a_gap(own: Collection[Period], theirs: Collection[Period]) -> pl.Expr:
    """Whether a flow runs through a time that its own reading's files show, and that the other's skip."""
    stretches = sorted(set(streams(theirs, _SEAM).values()))
    gaps = pl.DataFrame(
        [(one.until, other.since) for one, other in pairwise(stretches)], _PERIOD, orient="row"
    )
    shown = pl.DataFrame(sorted(set(streams(own, timedelta(0)).values())), _PERIOD, orient="row")
    gaps = gaps.filter(_overlaps("since", "until", shown))
    return _overlaps("first_seen", "last_seen", gaps)


def outline(flows: pl.DataFrame, *kept: str) -> pl.DataFrame:
    """What shows that flows hold the same packets, whichever end a reading took for the initiator."""
    source, target = (pl.concat_str(f"{end}_ip", f"{end}_port", separator=" ") for end in ("src", "dst"))
    ends = pl.min_horizontal(source, target), pl.max_horizontal(source, target)
    sizes = {
        f"{way}_{unit}": pl.when(source < target).then(f"{one}_{unit}").otherwise(f"{other}_{unit}")
        for unit in ("packets", "bytes")
        for way, one, other in (("up", "fwd", "bwd"), ("down", "bwd", "fwd"))
    }
    return flows.select(
        "flow_id",
        *kept,
        pl.col("first_seen", "last_seen").dt.truncate("1ms"),  # One engine's clock is no finer.
        conversation=pl.concat_str(*ends, "protocol", separator=" ").hash(),
        **{name: size.cast(pl.Int64) for name, size in sizes.items()},
    )


def has_better_view(new: tuple[str, str], old: tuple[str, str], on_a_tie: pl.Expr) -> pl.Expr:
    """Whether one period, given as two columns, shows more of a flow's surroundings than another.

    First comes the little that host context looks ahead, and then all that went before.
    """
    horizon = pl.col("first_seen") + timedelta(seconds=LOOK_AHEAD_S + OPENING_S)
    ahead, old_ahead = (pl.min_horizontal(until, horizon) for _, until in (new, old))
    (since, until), (old_since, old_until) = map(pl.col, new), map(pl.col, old)
    return (
        pl.when(ahead != old_ahead)
        .then(ahead > old_ahead)
        .when(since != old_since)
        .then(since < old_since)
        .when(until != old_until)
        .then(until > old_until)
        .otherwise(on_a_tie)
    )


def losers(new: pl.DataFrame, old: pl.DataFrame) -> pl.DataFrame:
    """The `flow_id` of each outline that must go, and the `heir` that holds its first packet.

    A conversation goes to the side that alone has all of it. Otherwise an old flow yields if it is `outdone`.
    No flow yields that `spans_a_gap` in the other side's files.
    """
    new = new.join(old, on="conversation", how="semi")
    new_has_more, old_has_more = (
        pl.col("conversation").is_in(
            own.join(_covered(own, other), on="flow_id", how="anti")["conversation"].implode()
        )
        for own, other in ((new, old), (old, new))
    )
    replaced = _covered(
        old.filter(pl.when(new_has_more != old_has_more).then(new_has_more).otherwise("outdone")), new
    )
    old = old.join(replaced, on="flow_id", how="anti")
    redundant = _covered(new, old)
    new = new.join(redundant, on="flow_id", how="anti")
    lost = pl.concat([replaced, redundant, _covered(old, new)])
    for _ in range(2):  # An heir may have lost in a later round.
        lost = lost.with_columns(pl.col("heir").replace(lost["flow_id"], lost["heir"]))
    return lost


def _covered(flows: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """Those of the flows whose span, packets and bytes lie within those of the others that overlap them."""
    totals = {name: pl.col(name).cum_sum().over("conversation") for name in _SIZES}
    others = others.sort("first_seen", "flow_id").with_columns(
        reach=pl.col("last_seen").cum_max().over("conversation")
    )
    earliest = others.select(
        "conversation",
        "reach",
        heir="flow_id",
        begins="first_seen",
        **{f"{name}_before": total - pl.col(name) for name, total in totals.items()},
    )
    latest = others.select(
        "conversation",
        latest="first_seen",
        ends="reach",
        **{f"{name}_after": total for name, total in totals.items()},
    )
    flows = _nearest(flows.filter(~pl.col("spans_a_gap")), "first_seen", earliest, "reach", "forward")
    flows = _nearest(flows, "last_seen", latest, "latest", "backward")
    return flows.filter(
        pl.col("begins") <= pl.col("first_seen"),
        pl.col("ends") >= pl.col("last_seen"),
        *(pl.col(f"{name}_after") - pl.col(f"{name}_before") >= pl.col(name) for name in _SIZES),
    ).select("flow_id", "heir")


def _overlaps(start: str, end: str, periods: pl.DataFrame) -> pl.Expr:
    """Whether the time between two columns reaches into one of some periods, which are in order and apart."""
    begun = pl.lit(periods["since"]).search_sorted(pl.col(end), "left")
    return begun > pl.lit(periods["until"]).search_sorted(pl.col(start), "right")


def _nearest(
    flows: pl.DataFrame, time: str, others: pl.DataFrame, key: str, way: Literal["forward", "backward"]
) -> pl.DataFrame:
    others = others.sort(key, maintain_order=True)
    return flows.sort(time).join_asof(
        others, left_on=time, right_on=key, by="conversation", strategy=way, check_sortedness=False
    )
