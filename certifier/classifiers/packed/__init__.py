"""The `packed` classifier: a flow is three input embeddings, and its class is read from the last."""

from certifier.classifiers.packed.inference import load
from certifier.classifiers.packed.training import fit

__all__ = ["fit", "load"]
