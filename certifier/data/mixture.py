"""The training set of a `wire` model: each capture as it is, and many times as other networks would show it.

A flood has a thousand times the flows of a password guesser, and one publisher may give twenty captures of
one exercise. So weight goes to episodes and publishers, not to flows.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from certifier.data.captures import Corpus
from certifier.data.variants import CAMPAIGN, FLOOD_PACKETS, Variants
from certifier.folder import NORMAL
from certifier.training import TrainingSet
from certifier.wire import CONTEXT

CLASS_SHARES = {NORMAL: 0.43, "Probe": 0.21, "DoS": 0.17, "CredentialAccess": 0.18, "Exploitation": 0.01}

_VARIANTS = 3000
_MOST_VARIANTS = 60  # of one episode
_AS_RECORDED = 0.2  # the share of an episode's weight that stays with its own flows
_STRAYS = 0.25  # of an attack's weight, given to Normal on top
_FULL_EPISODE = 30  # flows; a smaller attack leaves little trace in host context, and weighs less
_KEPT_OF_AN_EPISODE = 1000
_KEPT_OF_A_KIND = 100
_KIND_OF_TRAFFIC = ("protocol", "service", "outcome")
# A campaign's first flows look ordinary, and so do a few failed logins. As attacks they teach false alerts.
_SHOWS = (
    (pl.col("truth") == NORMAL)
    | (pl.max_horizontal(CONTEXT) >= 12)
    | (pl.col("fwd_packets") >= FLOOD_PACKETS)
)


class Episode(NamedTuple):
    """A benign capture, or the attack flows of one source or crowd."""

    label: str
    publisher: str
    flows: pl.DataFrame


def training_set(corpus: Corpus, seed: int = 0) -> TrainingSet:
    """Weighted `sensor` flows and their variants."""
    episodes = list(_episodes(corpus.flows))
    variants = Variants([each.flows for each in episodes], np.random.default_rng(seed))
    # A class that never shows in host context can only be learned from its flows alone.
    has_campaigns = set(corpus.flows.filter(_SHOWS)["truth"])
    parts = [corpus.flows.clear().with_columns(weight=pl.lit(0.0))]
    for episode, weight in zip(episodes, _weights(episodes), strict=True):
        count = min(math.ceil(weight * _VARIANTS), _MOST_VARIANTS, len(episode.flows))
        drawn = [(variants.draw(episode.flows), (1 - _AS_RECORDED) / count) for _ in range(count)]
        for number, (flows, share) in enumerate([(episode.flows, _AS_RECORDED), *drawn]):
            if episode.label != NORMAL and episode.label in has_campaigns:
                flows = flows.filter(_SHOWS)
                parts.append(_weighted_sample(variants.strays(flows), weight * share * _STRAYS, seed))
            parts.append(_weighted_sample(flows, weight * share, seed + number))
    return TrainingSet(corpus.profile, pl.concat(parts), corpus.sources())


def as_recorded(corpus: Corpus, seed: int = 0) -> TrainingSet:
    """Flows of any profile with the same weights, but without variants, which only `wire` features have."""
    episodes = list(_episodes(corpus.flows))
    parts = [corpus.flows.clear().with_columns(weight=pl.lit(0.0))]
    for episode, weight in zip(episodes, _weights(episodes), strict=True):
        flows = episode.flows.sample(min(len(episode.flows), _KEPT_OF_AN_EPISODE), seed=seed)
        parts.append(flows.with_columns(weight=weight / len(flows)))
    return TrainingSet(corpus.profile, pl.concat(parts), corpus.sources())


def _episodes(flows: pl.DataFrame) -> Iterator[Episode]:
    stands_out = pl.len().over("capture", "src_ip") >= CAMPAIGN
    party = pl.when(pl.col("truth") == NORMAL).then(None).when(stands_out).then("src_ip").alias("party")
    for _, group in flows.drop_nulls("truth").group_by("capture", party, maintain_order=True):
        yield Episode(group["truth"][0], group["publisher"][0], group)


def _weights(episodes: list[Episode]) -> list[float]:
    """Within its class's share, a publisher weighs the root of what its episodes would by themselves."""
    weights = [
        math.sqrt(len(each.flows)) if each.label == NORMAL else min(len(each.flows) / _FULL_EPISODE, 1) ** 3
        for each in episodes
    ]
    publishers = _totals([(each.label, each.publisher) for each in episodes], weights)
    weights = [weight / math.sqrt(max(total, 1)) for weight, total in zip(weights, publishers, strict=True)]
    classes = _totals([each.label for each in episodes], weights)
    return [
        CLASS_SHARES[each.label] * weight / total
        for each, weight, total in zip(episodes, weights, classes, strict=True)
    ]


def _totals(keys: Sequence[Hashable], weights: list[float]) -> list[float]:
    """For each weight, the sum of all that share its key."""
    totals: dict[Hashable, float] = defaultdict(float)
    for key, weight in zip(keys, weights, strict=True):
        totals[key] += weight
    return [totals[key] for key in keys]


def _weighted_sample(flows: pl.DataFrame, total: float, seed: int) -> pl.DataFrame:
    """Spread a weight over some of the flows, so that a rare kind of traffic shows beside a common one."""
    of_its_kind = pl.len().over(_KIND_OF_TRAFFIC)
    drawn = pl.int_range(pl.len()).shuffle(seed).over(_KIND_OF_TRAFFIC) < _KEPT_OF_A_KIND
    flows = flows.with_columns(weight=of_its_kind.sqrt()).filter(drawn)
    weight = pl.col("weight") / of_its_kind
    return flows.with_columns(weight * total / weight.sum())
