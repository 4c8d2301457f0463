"""Which way an attack runs, and how much it matters."""

import polars as pl

from storage.addresses import key_range
from storage.filter import Networks

_CLASS_POINTS = {"Probe": 0, "Exploitation": 2}  # Any other attack has 1.
_INSIDE_POINTS = 3
_LEVELS = ("low", "medium", "medium", "high", "high", "critical", "critical")


def direction(home_networks: Networks) -> pl.Expr:
    """Inbound, outbound, internal or external, from `src_key` and `dst_key`. Null without addresses."""
    source, target = (_at_home(pl.col(column), home_networks) for column in ("src_key", "dst_key"))
    return (
        pl.when(pl.col("src_key").is_null() | pl.col("dst_key").is_null())
        .then(None)
        .when(source & target)
        .then(pl.lit("internal"))
        .when(source)
        .then(pl.lit("outbound"))
        .when(target)
        .then(pl.lit("inbound"))
        .otherwise(pl.lit("external"))
    )


def severity() -> pl.Expr:
    """Low to critical, from `label`, `direction` and `answered`. An attacker at home weighs most."""
    inside = pl.col("direction").is_in(["internal", "outbound"]).fill_null(False)
    points = (
        pl.col("label").replace_strict(_CLASS_POINTS, default=1, return_dtype=pl.Int64)
        + pl.col("answered").cast(pl.Int64)
        + _INSIDE_POINTS * inside.cast(pl.Int64)
    )
    level = points.replace_strict(dict(enumerate(_LEVELS)), return_dtype=pl.String)
    return pl.when(pl.col("label") == "Normal").then(pl.lit("low")).otherwise(level)


def _at_home(key: pl.Expr, home_networks: Networks) -> pl.Expr:
    ranges = (key.is_between(pl.lit(low), pl.lit(high)) for low, high in map(key_range, home_networks))
    return pl.any_horizontal(pl.lit(False), *ranges)
