"""The `text` classifier: a flow is a written prompt, and its class is the word that comes next."""

from certifier.classifiers.text.inference import load
from certifier.classifiers.text.training import fit

__all__ = ["fit", "load"]
