"""Verdicts on labelled captures: from one model, or from models that each left some publishers out."""

import tempfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

import polars as pl

from certifier.classifiers import Recipe
from certifier.data.captures import Corpus
from certifier.data.mixture import training_set
from certifier.errors import CertifierError
from certifier.flows import FlowCertifier
from certifier.model import Model
from certifier.threat import ThreatModel
from certifier.training import train

_FLOWS_AT_ONCE = 2000


def judge(
    model: Model,
    flows: pl.DataFrame,
    alpha: float = 0.001,
    on_flows: Callable[[int], None] = lambda done: None,
) -> pl.DataFrame:
    """The flows with the `predicted`, `label`, `status` and `radius` that `ingest` would give them."""
    certifier, parts = FlowCertifier(model, alpha), []
    for start in range(0, max(len(flows), 1), _FLOWS_AT_ONCE):
        part = flows.slice(start, _FLOWS_AT_ONCE)
        certificates = certifier.certify(part).select("label", "status", "radius")
        parts.append(part.with_columns(model.predict(part), *certificates))
        on_flows(start + len(part))
    return pl.concat(parts)


def folds_of(flows: pl.DataFrame, count: int) -> list[list[str]]:
    """Deal publishers out class by class, the largest first, so that every fold has some of each class."""
    captures = flows.drop_nulls("truth").group_by("publisher", "truth").len()
    ranked = captures.sort("truth", "len", "publisher", descending=[False, True, False])
    publishers = ranked["publisher"].unique(maintain_order=True).to_list()
    if not 2 <= count <= len(publishers):
        raise CertifierError(f"{len(publishers)} publishers cannot be dealt into {count} folds")
    return [publishers[fold::count] for fold in range(count)]


def cross_judge(
    corpus: Corpus, folds: list[list[str]], threat: ThreatModel, recipe: Recipe, alpha: float = 0.001
) -> Iterator[pl.DataFrame]:
    """For each fold, the verdicts on its publishers' flows from a model that trained on all the others."""
    for publishers in folds:
        with tempfile.TemporaryDirectory() as scratch:
            train(
                training_set(corpus.without(publishers), recipe.seed), threat, recipe, Path(scratch, "model")
            )
            model = Model.load(Path(scratch, "model"), recipe.device)
        yield judge(model, labelled(corpus, publishers), alpha)


def labelled(corpus: Corpus, publishers: Collection[str] | None = None) -> pl.DataFrame:
    """The flows that have a label, of these publishers or of all."""
    flows = corpus.flows.drop_nulls("truth")
    return flows if publishers is None else flows.filter(pl.col("publisher").is_in(publishers))
