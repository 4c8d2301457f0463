"""Threat models, classifiers, training, smoothing and evaluation."""

from certifier.blackbox import certify

__all__ = ["certify"]
