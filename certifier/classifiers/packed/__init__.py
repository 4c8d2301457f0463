"""The `packed` classifier: a flow is three input embeddings, and its class is read from the last.

Torch takes seconds to import, so nothing here imports it before it is needed.
"""

import ctypes
import os
from pathlib import Path

from certifier.classifiers import Classifier, Fitted, Job, base_files
from certifier.classifiers.compiled import weights
from certifier.classifiers.compiled.classifier import CompiledClassifier
from certifier.folder import ModelSpec


def load(spec: ModelSpec, folder: Path, device: str) -> Classifier:
    """The classifier of a model folder: compiled where that is possible, and otherwise in torch."""
    assert spec.base is not None, "a packed model always has a base"
    files = base_files.locate(spec.base, folder)
    if weights.fits(files) and _is_cpu(device):
        return CompiledClassifier(spec, folder, files)
    from certifier.classifiers.packed import inference

    return inference.load(spec, folder, device)


def fit(job: Job) -> Fitted:
    """See `training.fit`."""
    from certifier.classifiers.packed import training

    return training.fit(job)


def _is_cpu(device: str) -> bool:
    if device == "cpu" or (device == "auto" and not _has_cuda_driver()):
        return True
    from certifier.classifiers.backbone import choose_device

    return choose_device(device).type == "cpu"


def _has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    return True
