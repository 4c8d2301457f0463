"""The `paper` threat model, and its baselines as other settings of the same object."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from certifier.data.layouts import identity_of, profile_named
from certifier.errors import CertifierError
from certifier.threat import Axis, ThreatModel
from extractors.profiles.feature import Feature, Tag

SIGMA = 0.25
EPSILONS = (0.05, 0.15, 0.3)  # the attacker's budgets, in L∞; the first is the target
RECIPE = {"steps": 1500, "batch": 128, "learning_rate": 7e-4, "consistency": 8.0}  # chosen without test flows


def paper_threat(
    training: pl.DataFrame, profile: str, sigma: float = SIGMA, features: Sequence[str] | None = None
) -> ThreatModel:
    """Features standardised on the training flows, with Gaussian noise on the directly controllable ones.

    Hidden from the classifier: the source port, which names a run of a tool and not an attack, and any
    feature that has one value throughout training.
    """
    if not 0 < sigma < math.inf:
        raise CertifierError(f"σ must be a finite number above 0, not {sigma}")
    declared = [feature for feature in profile_named(profile).features if feature.name in training.columns]
    if unknown := sorted(set(features or ()) - {feature.name for feature in declared}):
        raise CertifierError(f"these {profile} flows have no feature {', '.join(unknown)}")
    axes = tuple(
        _standardised(feature, training[feature.name], sigma)
        for feature in declared
        if (features is None or feature.name in features)
        and identity_of(feature.name) != "src_port"
        and training[feature.name].n_unique() > 1
    )
    threat = ThreatModel(name="paper", axes=axes, target=0, clipped=True)
    if not threat.moved:
        raise CertifierError("no directly controllable feature varies in these flows: nothing to smooth")
    return threat.model_copy(update={"target": radius_for(threat, EPSILONS[0])})


def radius_for(threat: ThreatModel, epsilon: float) -> float:
    """ε·√|DC|: the L2 radius whose ball holds an L∞ budget of ε."""
    return epsilon * math.sqrt(len(threat.moved))


def traffic_aware(threat: ThreatModel, sigma: float, elsewhere: float = 0.0) -> ThreatModel:
    """Noise σ on what the attacker moves. The rest gets σ too if isotropic, and a little if anisotropic."""
    return _changed(threat, lambda _, axis: {"noise": sigma if axis.moved else elsewhere})


def random_subspace(threat: ThreatModel, sigma: float, seed: int) -> ThreatModel:
    """Noise on as many features as are DC, drawn at random. Its radius covers those, not the attacker's."""
    mask = set(
        np.random.default_rng(seed).choice(len(threat.axes), len(threat.moved), replace=False).tolist()
    )
    return _changed(threat, lambda index, _: {"noise": sigma * (index in mask), "moved": index in mask})


def without_dc(threat: ThreatModel) -> ThreatModel:
    """The control: a classifier that sees no DC feature needs no noise, since no budget can move it."""
    return threat.model_copy(update={"axes": tuple(axis for axis in threat.axes if not axis.moved)})


def _changed(threat: ThreatModel, change: Callable[[int, Axis], dict[str, float]]) -> ThreatModel:
    axes = tuple(axis.model_copy(update=change(index, axis)) for index, axis in enumerate(threat.axes))
    return threat.model_copy(update={"axes": axes})


def _standardised(feature: Feature, column: pl.Series, sigma: float) -> Axis:
    # The place after the last category is for values that the profile does not list.
    low, high = (0, len(feature.categories)) if feature.categories else feature.bounds
    real = Axis(
        name=feature.name,
        unit=feature.unit,
        categories=feature.categories,
        low=low if math.isfinite(low) else None,
        high=high if math.isfinite(high) else None,
        whole=feature.whole or bool(feature.categories),
        undefined=0.0 if feature.unit.endswith("/s") else None,
        noise=sigma * (feature.tag is Tag.DC),
        moved=feature.tag is Tag.DC,
    )
    values = real.legal(real.encode_column(column))
    fitted = {"origin": float(values.mean()), "scale": float(values.std()) or 1.0}
    return real.model_copy(update=fitted)
