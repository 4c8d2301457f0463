"""The control that the paper lacks: real edits to packets, against a `paper` model and a `wire` one."""

import hashlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from certifier import paper, wire
from certifier.attack.search import Attack, summarise
from certifier.classifiers.recipe import recipe_of
from certifier.data import mixture
from certifier.data.captures import Corpus, choose, read_manifests
from certifier.errors import CertifierError
from certifier.folder import ModelSpec
from certifier.study.design import Captures
from certifier.study.workshop import Workshop


class PacketControl:
    """Both models learn from the same captures, without the publishers of those that are attacked."""

    def __init__(self, captures: Captures, workshop: Workshop, data: Path, changes: dict[str, Any]) -> None:
        self._workshop = workshop
        self._attacked = [(data / path).resolve() for path in captures.attacked]
        if missing := [path for path in self._attacked if not path.is_file()]:
            raise CertifierError(f"there is no capture {missing[0]}")
        entries = read_manifests(data / path for path in captures.manifests)
        held_out = {entry.publisher for entry in entries if entry.path.resolve() in self._attacked}
        self._entries = choose(entries, held_out, keep=False)
        chosen = captures.recipe | {name: value for name, value in changes.items() if value is not None}
        self._recipes = {
            "paper": recipe_of(None, paper.RECIPE, **chosen),
            "wire": recipe_of(None, wire.RECIPE, **chosen),
        }

    def run(self, alpha: float, note: Callable[[str], None]) -> dict[str, Any]:
        """For each threat model: where the edits took its certified alerts, and what became of them."""
        with self._workshop.progress("Extracting captures", len(self._entries)) as advance:
            corpus = Corpus.extract(self._entries, wire.PROFILE, advance)
        for problem in corpus.problems:
            note(problem)
        recorded = mixture.as_recorded(corpus)
        subjects = {
            "paper": (recorded, paper.paper_threat(recorded.flows, wire.PROFILE)),
            "wire": (mixture.training_set(corpus), wire.wire_threat()),
        }
        results = {}
        for name, (data, threat) in subjects.items():
            folder = self._workshop.trained(f"a {name} model on captures", data, threat, self._recipes[name])
            trials = pl.concat(self._trials(folder, capture, alpha) for capture in self._attacked)
            results[name] = {figure: share.to_json() for figure, share in summarise(trials).items()}
        return results

    def _trials(self, folder: Path, capture: Path, alpha: float) -> pl.DataFrame:
        with capture.open("rb") as file:
            decided_by = ModelSpec.read(folder).id, hashlib.file_digest(file, "sha256").hexdigest(), alpha
        trials = self._workshop.remembered(
            partial(self._attack, folder, capture, alpha), "packets", *decided_by
        )
        return pl.DataFrame(trials).cast(pl.String)

    def _attack(self, folder: Path, capture: Path, alpha: float) -> dict[str, list[Any]]:
        with self._workshop.progress(f"Editing {capture.name}", 0):
            return Attack(self._workshop.load(folder), alpha).run(capture).to_dict(as_series=False)
