"""What a model keeps of its training data, so that tuning can rehearse it: weighted cells of a coarse grid.

A cell holds no address, port or time, and gives each size and count only to within about a quarter.
"""

from pathlib import Path

import numpy as np
import polars as pl

from certifier.classifiers import Examples
from certifier.errors import CertifierError
from certifier.folder import REHEARSAL_FILE, ModelSpec

_STEP = 0.25
_DRAWS = 60_000


def write(folder: Path, spec: ModelSpec, examples: Examples) -> None:
    """Count the cells of a weighted sample of the examples."""
    chances = examples.weights / examples.weights.sum()
    rows = np.random.default_rng(0).choice(len(chances), _DRAWS, p=chances)
    cells = pl.DataFrame(np.rint(examples.points[rows] / _STEP).astype(np.int16), schema=spec.threat.inputs)
    counted = cells.with_columns(label=examples.labels[rows]).group_by(pl.all()).len("draws")
    counted.sort(pl.all()).write_parquet(folder / REHEARSAL_FILE, compression_level=19)


def read(folder: Path, spec: ModelSpec) -> Examples:
    """The cells' centres as examples, with weights that sum to 1."""
    try:
        cells = pl.read_parquet(folder / REHEARSAL_FILE, glob=False)
        points = cells.select(spec.threat.inputs).to_numpy() * _STEP
    except (OSError, pl.exceptions.PolarsError) as error:
        raise CertifierError(f"the model in {folder} has no usable {REHEARSAL_FILE}: {error}") from error
    draws = cells["draws"].to_numpy()
    return Examples(points, cells["label"].to_numpy(writable=True), draws / draws.sum())
