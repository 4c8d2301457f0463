"""A certifier whose votes are counted by workers."""

import math
from pathlib import Path

import numpy as np
import ray
from numpy.typing import NDArray

from certifier.arrays import Floats, Ints
from certifier.classifiers import base_files
from certifier.flows import FlowCertifier
from certifier.folder import BASE_FOLDER, SPEC_FILE, WEIGHTS_FILE, ModelSpec
from certifier.model import Model
from certifier.voting import Tally
from sensor.cluster.pool import Pool, pool_of
from sensor.cluster.worker import Parcel
from sensor.settings import Settings

_JOBS_A_WORKER = 4  # so that none is left waiting long for the slowest


class RayCertifier(FlowCertifier):
    """Seeds are drawn here, so a job that is done again gives the same votes, and is no second try."""

    def __init__(self, spec: ModelSpec, folder: Path, settings: Settings) -> None:
        assert settings.ray is not None
        self._pool = pool_of(settings.ray, settings.device, settings.ray_workers)
        files = {str(path.relative_to(folder)): path.read_bytes() for path in _needed(folder)}
        files[SPEC_FILE] = spec.to_json().encode()
        self._parcel = Parcel(spec.id, ray.put(files))
        super().__init__(Model(spec, _Remote(self._pool, self._parcel)), settings.alpha)

    def _tally(self, centres: Floats, seeds: Ints) -> Tally:
        jobs = [(self._parcel, self._plan, centres[part], seeds[part]) for part in _shares(self._pool, seeds)]
        return Tally(*map(np.concatenate, zip(*self._pool.map("tally", jobs), strict=True)))


class _Remote:
    """The workers' classifier."""

    def __init__(self, pool: Pool, parcel: Parcel) -> None:
        self._pool = pool
        self._parcel = parcel
        self.device = pool.device
        self.dtype = str(pool.map("dtype", [(parcel,)])[0])

    def logits(self, points: Floats, noisy: Floats) -> NDArray[np.float32]:
        jobs = [(self._parcel, points[part], noisy[part]) for part in _shares(self._pool, points)]
        return np.concatenate(self._pool.map("logits", jobs))


def _shares(pool: Pool, rows: np.ndarray) -> list[slice]:
    step = math.ceil(len(rows) / (_JOBS_A_WORKER * max(pool.size, 1)))
    return [slice(start, start + step) for start in range(0, len(rows), step)]


def _needed(folder: Path) -> list[Path]:
    """A base that is not in the folder is found by each worker, as it would be here."""
    return [folder / WEIGHTS_FILE, *base_files.members(folder / BASE_FOLDER)]
