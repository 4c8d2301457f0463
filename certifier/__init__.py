"""Threat models, classifiers, training, smoothing and evaluation."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from certifier.blackbox import certify

__all__ = ["certify"]


def __getattr__(name: str) -> object:
    """Import `certify` on first use, so that commands which only query do not wait for SciPy."""
    if name != "certify":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from certifier.blackbox import certify

    return certify
