"""The real flows that certification is timed on, and a way to time it."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from certifier import anchors
from certifier.arrays import Floats
from certifier.classifiers import Classifier
from certifier.data.captures import Corpus, read_manifests
from certifier.flows import FlowCertifier
from certifier.folder import ModelSpec
from certifier.model import Model
from extractors.extraction import Extraction

FLOOD = 40_000
# The stopping rule's constants were chosen on these publishers' flows.
TUNED_ON = {"zeek", "ntop", "tj-oconnor", "dns-stats", "Montimage", "dvwa-course"}
TUNED_ON |= {"sbousseaden", "SecurityNik"}


class Workloads:
    """Draws on a folder of labelled captures, and prefers those that the model has not seen."""

    def __init__(self, data: Path, spec: ModelSpec) -> None:
        self._data = data
        self._spec = spec
        self.entries = read_manifests([data])
        self._flows = Corpus.extract(self.entries, spec.profile).flows
        present = {entry.publisher for entry in self.entries}
        self.unseen = present - TUNED_ON - {source.publisher for source in spec.sources}
        self.publishers = sorted(self.unseen or present - TUNED_ON or present)

    def distinct(self) -> pl.DataFrame:
        """Flows of which none can reuse another's votes, in random order."""
        return self._one_to_a_cell(self._flows.filter(pl.col("publisher").is_in(self.publishers)))

    def unlisted(self) -> pl.DataFrame | None:
        """The same, from the folder's captures that have no label, and so have trained no model."""
        listed = {entry.path.resolve() for entry in self.entries}
        paths = sorted(path for path in self._data.rglob("*.*cap*") if path.resolve() not in listed)
        batches = [batch for path in paths for batch in Extraction([path], self._spec.profile)]
        return self._one_to_a_cell(pl.concat(batches)) if batches else None

    def floods(self) -> dict[str, pl.DataFrame]:
        """The largest scan and the largest flood of all publishers, and of the unseen ones."""
        found = {}
        for flows in (self._flows, self._flows.filter(pl.col("publisher").is_in(self.publishers))):
            for truth in ("Probe", "DoS"):
                if captures := flows.filter(truth=truth).partition_by("capture"):
                    largest = max(captures, key=len).head(FLOOD)
                    entry = self.entries[largest["capture"][0]]
                    found[f"{entry.publisher}: {entry.path.name}"] = largest
        return found

    def _one_to_a_cell(self, flows: pl.DataFrame) -> pl.DataFrame:
        threat = self._spec.threat
        _, first = np.unique(anchors.anchors_of(threat.encode(flows), threat), axis=0, return_index=True)
        return flows[first].sample(fraction=1, shuffle=True, seed=0)


class Run(NamedTuple):
    """`passes` counts the noisy copies that were classified."""

    flows: int
    seconds: float
    passes: int
    certified: int

    @property
    def rate(self) -> float:
        return self.flows / self.seconds


@dataclass
class _Counting:
    classifier: Classifier
    device: str
    dtype: str
    passes: int = 0

    def logits(self, points: Floats, noisy: Floats) -> NDArray[np.float32]:
        self.passes += noisy.shape[0] * noisy.shape[1]
        return self.classifier.logits(points, noisy)


def timed(model: Model, flows: pl.DataFrame, samples: int | None = None, runs: int = 1) -> Run:
    """The median of some runs, each by a new certifier that remembers no anchor."""
    model.predict(flows.head(1))  # The first call ever compiles.
    done = []
    for _ in range(runs):
        counting = _Counting(model.classifier, model.classifier.device, model.classifier.dtype)
        started = time.perf_counter()
        status = FlowCertifier(replace(model, classifier=counting), samples=samples).certify(flows)["status"]
        seconds = time.perf_counter() - started
        done.append(Run(len(flows), seconds, counting.passes, int((status == "certified").sum())))
    return sorted(done)[runs // 2]
