"""A study's working folder. Each model and each result is named by a hash of all that decides it.

So cells share their models, and a study that is run again does only what is still missing.
"""

import gc
import hashlib
import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import polars as pl

from certifier import training
from certifier.classifiers import Recipe
from certifier.folder import SPEC_FILE
from certifier.model import Model
from certifier.threat import ThreatModel

# Given a description and a total, it yields the function that is told how much is done.
ShowProgress = Callable[[str, float], AbstractContextManager[Callable[[float], None]]]


@dataclass(frozen=True)
class Workshop:
    """Trains and measures, or finds what an earlier run left."""

    folder: Path
    device: str
    progress: ShowProgress

    def trained(self, title: str, data: training.TrainingSet, threat: ThreatModel, recipe: Recipe) -> Path:
        """The folder of the model that these data and settings give."""
        seen = data.flows.select(*threat.inputs, "truth", "weight")
        folder = self.folder / "models" / _name(seen, data.profile, threat, recipe)
        if not (folder / SPEC_FILE).exists():
            _unload()
            with self.progress(f"Training {title}", 100) as advance:
                placed = replace(recipe, device=self.device)
                training.train(data, threat, placed, folder, lambda done, steps: advance(100 * done / steps))
        return folder

    def load(self, folder: Path) -> Model:
        """The model in a folder. Only the last one stays in memory, since it may be 32 GB."""
        return _load(folder, self.device)

    def remembered(self, compute: Callable[[], Any], *decided_by: object) -> Any:
        """The JSON result of `compute`, which runs only if no earlier run has left it."""
        path = self.folder / "results" / f"{_name(*decided_by)}.json"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, json.dumps(compute()))
        return json.loads(path.read_text(encoding="utf-8"))


def write_whole(path: Path, text: str) -> None:
    """Write a file so that an interruption leaves the old one or the new one."""
    draft = path.with_name(f".{path.name}.draft")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


@lru_cache(maxsize=1)
def _load(folder: Path, device: str) -> Model:
    _unload()
    return Model.load(folder, device)


def _unload() -> None:
    _load.cache_clear()
    gc.collect()


def _name(*parts: object) -> str:
    digest = hashlib.sha256(version("flowcert").encode())  # Another release may train or count otherwise.
    for part in parts:
        digest.update(_text(part).encode())
    return digest.hexdigest()[:16]


def _text(part: object) -> str:
    return part.write_csv() if isinstance(part, pl.DataFrame) else repr(part)
