"""Replays stored certificates from their seeds.

Another device or library rounds differently, and can turn a vote that lay on a boundary. That is
drift. A different class or status, many votes, or a radius that the votes do not give, is a change.
"""

from collections.abc import Iterator, Sequence

import polars as pl
from scipy.special import ndtri

from certifier.flows import FlowCertifier
from sensor.errors import SensorError
from sensor.models import ChosenModel, find
from storage import certificates, counters, flows, models
from storage.store import Store

SAME, DRIFTED, CHANGED, NOT_REPLAYED = "same", "drifted", "changed", "not_replayed"
RESULTS = {
    SAME: "replayed vote for vote",
    DRIFTED: "drifted by a few votes, with the same class and status",
    CHANGED: "changed",
    NOT_REPLAYED: "not replayed",
}
_COMPARED = ("label", "status", "radius", "votes", "samples")
_FLOWS_AT_ONCE = 4096
_FEW_VOTES, _SMALL_SHARE = 3, 0.01
_ROUNDING = 1e-9


def choose(store: Store, flow_ids: Sequence[str], sample: int | None) -> tuple[Sequence[str] | None, int]:
    """The flows to verify, where None is all, and how many they are."""
    with store.read() as db:
        if flow_ids:
            if unknown := set(flow_ids) - set(certificates.page(db, "", len(flow_ids), flow_ids)["flow_id"]):
                raise SensorError(f"there is no certificate of a flow {min(unknown)}")
        elif sample:
            flow_ids = certificates.sample(db, sample)
        else:
            totals = counters.read(db)
            return None, totals["certified"] + totals["weak"] + totals["abstained"]
    return flow_ids, len(flow_ids)


def replay(store: Store, chosen: ChosenModel, flow_ids: Sequence[str] | None) -> Iterator[pl.DataFrame]:
    """Each certificate beside its replay, under its own model, with the `result` and what has `changed`."""
    after, found = "", dict[str, ChosenModel | None]()
    while True:
        with store.read() as db:
            stored = certificates.page(db, after, _FLOWS_AT_ONCE, flow_ids)
            features, records = flows.features(db, stored["flow_id"]), models.by_id(db)
        if stored.is_empty():
            return
        after = max(stored["flow_id"])
        budget = pl.when(~pl.col("early_stopped")).then("samples").alias("budget")
        for (model_id, alpha, samples), part in stored.group_by("model_id", "alpha", budget):
            if model_id not in found:
                found[model_id] = find(store, records[model_id], chosen)
            if not (model := found[model_id]):
                yield part.select("flow_id", "model_id", result=pl.lit(NOT_REPLAYED))
                continue
            own = part.select("flow_id").join(features, on="flow_id", how="left", maintain_order="left")
            yield _compare(part, FlowCertifier(model.model, alpha, samples).replay(own, part["seed"]))


def _compare(stored: pl.DataFrame, again: pl.DataFrame) -> pl.DataFrame:
    both = stored.hstack(again.select(_COMPARED).select(pl.all().name.prefix("replayed_")))
    votes, samples, radius = pl.col("votes"), pl.col("samples"), pl.col("radius")
    same_votes = (votes == pl.col("replayed_votes")) & (samples == pl.col("replayed_samples"))
    # One turned vote can make a run stop at another look, so shares are compared.
    gap = (votes / samples - pl.col("replayed_votes") / pl.col("replayed_samples")).abs()
    few = pl.max_horizontal(_FEW_VOTES / pl.min_horizontal(samples, "replayed_samples"), _SMALL_SHARE)
    most = again["sigma"] * ndtri((stored["votes"] / stored["samples"]).clip(0.5, 1).to_numpy())
    unfounded = pl.when(same_votes).then((radius - pl.col("replayed_radius")).abs()).otherwise(radius - most)
    changed = (
        pl.when(pl.col("status") != pl.col("replayed_status"))
        .then(pl.lit("status"))
        .when(pl.col("label").ne_missing(pl.col("replayed_label")))
        .then(pl.lit("class"))
        .when(gap > few + _ROUNDING)
        .then(pl.lit("votes"))
        .when(unfounded > _ROUNDING)
        .then(pl.lit("radius"))
    )
    result = pl.when(changed.is_not_null()).then(pl.lit(CHANGED)).when(same_votes).then(pl.lit(SAME))
    return both.select(
        "flow_id",
        "model_id",
        result.otherwise(pl.lit(DRIFTED)).alias("result"),
        changed.alias("changed"),
        *_COMPARED,
        *(f"replayed_{name}" for name in _COMPARED),
    )
