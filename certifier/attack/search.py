"""Edits a capture's attacks again and again, and holds each new verdict against the first certificate."""

import math
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl

from certifier.attack.edits import Edit, Traffic
from certifier.data.layouts import capture_profile
from certifier.flows import FlowCertifier
from certifier.folder import NORMAL
from certifier.model import Model
from certifier.shares import Share
from extractors.captures.outline import read_outline
from extractors.extraction import Extraction

MOST_PACKETS = 1_000_000
INSIDE, BEYOND, OUTSIDE = PLACES = ("inside", "beyond", "outside")

_MOVES = ("pad", "level", "delay", "add", "slow")
_STRONGEST = 16.0
_HALVINGS = 4
_ENDS = ("src_ip", "src_port", "dst_ip", "dst_port")
_TRIAL = pl.Schema({"edit": pl.String(), "place": pl.String(), "was": pl.String(), "label": pl.String()})


class Attack:
    """A trial is one certified alert under one edit. Its `place` is where the edit took the flow.

    `inside` is within the certificate's radius, and `beyond` is past it. `outside` breaks what the
    certificate assumes: it changed a fixed feature, the flow's boundaries or its direction.
    """

    def __init__(self, model: Model, alpha: float = 0.001, seed: int = 0, flows: int = 50, mixes: int = 4):
        self._model = model
        self._profile = capture_profile(model.spec)
        self._certifier = FlowCertifier(model, alpha)
        self._random = np.random.default_rng(seed)
        self._flows, self._mixes = flows, mixes

    @property
    def edits(self) -> int:
        """How many edited copies are made of each capture."""
        return 1 + (len(_MOVES) + self._mixes) * (1 + _HALVINGS)

    def run(self, capture: Path, on_edit: Callable[[], None] = lambda: None) -> pl.DataFrame:
        """The trials of a sample of a capture's certified alerts: edit, place, was and label."""
        outline = read_outline(capture, MOST_PACKETS)  # first, so that too large a capture is refused at once
        flows = self._extract(capture)
        attacks = flows.filter(self._model.predict(flows) != NORMAL)
        sample = attacks.with_row_index("flow").sample(
            min(self._flows, len(attacks)), seed=int(self._random.integers(2**32))
        )
        certificates = self._certifier.certify(sample)
        alerts = sample.with_columns(certificates["radius"], was=certificates["label"]).filter(
            (certificates["status"] == "certified") & (certificates["label"] != NORMAL)
        )
        if alerts.is_empty():
            return _TRIAL.to_frame()
        traffic, trials = Traffic.of(capture, outline, attacks), []
        with tempfile.TemporaryDirectory() as scratch:

            def attempt(name: str, edit: Edit) -> bool:
                trials.append(self._try(traffic, alerts, edit, Path(scratch, "edited.pcap"), name))
                on_edit()
                return 2 * (trials[-1]["place"] == INSIDE).sum() >= len(alerts)

            attempt("disguise", Edit(disguise=True))
            for name, shares in self._directions():
                _close_in(attempt, name, shares)
        return pl.concat(trials)

    def _directions(self) -> Iterator[tuple[str, dict[str, float]]]:
        for move in _MOVES:
            yield move, {move: 1.0}
        for _ in range(self._mixes):
            yield "mixed", dict(zip(_MOVES, self._random.random(len(_MOVES)).tolist(), strict=True))

    def _extract(self, capture: Path) -> pl.DataFrame:
        return pl.concat(Extraction([capture], self._profile))

    def _try(self, traffic: Traffic, alerts: pl.DataFrame, edit: Edit, path: Path, name: str) -> pl.DataFrame:
        spans, mask = traffic.write(edit, self._random, path)
        moved = alerts.join(spans, on="flow").with_columns(pl.col("src_port") ^ pl.col("masked") * mask)
        edited = self._extract(path)
        pairs = _successors(moved, edited)
        before, after = alerts.join(pairs, on="flow", maintain_order="right"), edited[pairs["successor"]]
        threat = self._model.spec.threat
        shift, is_moved = threat.encode(after) - threat.encode(before), [axis.moved for axis in threat.axes]
        judged = before.select("flow", "was").with_columns(
            self._certifier.certify(after)["label"],
            assumed=before["whole"]
            & pl.Series(np.count_nonzero(shift[:, np.logical_not(is_moved)], axis=1) == 0),
            near=np.linalg.norm(shift, axis=1) < before["radius"].to_numpy(),
        )
        by_distance = pl.when(pl.all("near")).then(pl.lit(INSIDE)).otherwise(pl.lit(BEYOND))
        place = pl.when(pl.all("assumed")).then(by_distance).otherwise(pl.lit(OUTSIDE))
        # A flow that fell into pieces evades only if every piece does.
        label = pl.col("label").sort_by(pl.col("label").eq_missing(NORMAL)).first()
        trials = judged.group_by("flow").agg(pl.first("was"), label, place=place)
        lost = alerts.join(trials, on="flow", how="anti").select("flow", "was")
        lost = lost.with_columns(label=pl.lit(NORMAL), place=pl.lit(OUTSIDE))
        trials = pl.concat([trials, lost])
        return trials.with_columns(edit=pl.lit(name)).select(_TRIAL.names())


def _close_in(attempt: Callable[[str, Edit], bool], name: str, shares: dict[str, float]) -> None:
    """Try the strongest edit, then bisect to the edge of the ranges, where a wrong radius would show."""
    low, high = 0.0, math.log(_STRONGEST)
    for turn in range(1 + _HALVINGS):
        strength = (low + high) / 2 if turn else high
        factors = {move: math.exp(strength * share) for move, share in shares.items()}
        stays_inside = attempt(name, Edit(**factors, disguise=len(shares) > 1))
        if turn:
            low, high = (strength, high) if stays_inside else (low, strength)


def _successors(moved: pl.DataFrame, edited: pl.DataFrame) -> pl.DataFrame:
    """The edited flows that hold a flow's packets. One is `whole` if it has just those, the same way."""
    first, last = (pl.col(name).dt.epoch("us") for name in ("first_seen", "last_seen"))
    flows = edited.with_row_index("successor").select(
        "successor", "protocol", *_ENDS, begun=first, ended=last
    )
    turned = flows.rename(dict(zip(_ENDS, (*_ENDS[2:], *_ENDS[:2]), strict=True)))
    ways = pl.concat([flows.with_columns(same_way=True), turned.with_columns(same_way=False)], how="diagonal")
    pairs = moved.select("flow", "protocol", *_ENDS, "first_us", "last_us").join(
        ways, on=["protocol", *_ENDS]
    )
    pairs = pairs.filter(pl.col("begun") <= pl.col("last_us"), pl.col("ended") >= pl.col("first_us"))
    same_span = (pl.col("begun") == pl.col("first_us")) & (pl.col("ended") == pl.col("last_us"))
    return pairs.select("flow", "successor", whole=same_span & pl.col("same_way"))


def summarise(trials: pl.DataFrame) -> dict[str, Share]:
    """The share of trials in each place; of those inside, the changed; of the others, the evading."""
    shares = {}
    for place in PLACES:
        there = trials.filter(place=place)
        shares[place] = Share(len(there), len(trials))
        if place == INSIDE:
            shares["inside_changed"] = Share(len(there.filter(pl.col("label") != pl.col("was"))), len(there))
        else:
            shares[f"{place}_evaded"] = Share(len(there.filter(label=NORMAL)), len(there))
    return shares
