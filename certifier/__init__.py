"""Threat models, classifiers, training, smoothing and evaluation."""
