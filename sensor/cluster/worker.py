"""What runs on the cluster: an actor that holds models and counts votes."""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import ray
from numpy.typing import NDArray

from certifier.arrays import Floats, Ints
from certifier.model import Model
from certifier.stopping import Plan
from certifier.voting import Tally, tally


class Parcel(NamedTuple):
    """A model on its way. `files` refers to its folder's contents, which a worker fetches once."""

    model_id: str
    files: Any


class Worker:
    """It keeps nothing that matters, so a restarted one carries on."""

    def __init__(self, device: str) -> None:
        self._device = device
        self._models: dict[str, Model] = {}

    def ready(self) -> None:
        """Returns once this worker has started."""

    def dtype(self, parcel: Parcel) -> str:
        return self._model(parcel).classifier.dtype

    def logits(self, parcel: Parcel, points: Floats, noisy: Floats) -> NDArray[np.float32]:
        return self._model(parcel).classifier.logits(points.copy(), noisy.copy())  # Ray's are read-only.

    def tally(self, parcel: Parcel, plan: Plan, centres: Floats, seeds: Ints) -> Tally:
        model = self._model(parcel)
        return tally(model.vote, centres, model.spec.threat.noise, plan, seeds)

    def _model(self, parcel: Parcel) -> Model:
        if parcel.model_id not in self._models:
            with tempfile.TemporaryDirectory() as folder:
                files: Any = ray.get(parcel.files)
                for name, content in files.items():
                    Path(folder, name).parent.mkdir(exist_ok=True)
                    Path(folder, name).write_bytes(content)
                self._models[parcel.model_id] = Model.load(Path(folder), self._device)
        return self._models[parcel.model_id]
