"""A certificate may be false with probability α at most. Each check is also shown to catch its mistake."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from scipy import stats

from certifier import anchors, certify, smoothing, voting
from certifier.flows import FlowCertifier
from certifier.stopping import Look, Plan
from certifier.threat import Axis, ThreatModel
from certifier.wire import wire_threat

ALPHA = 0.05
WIRE = wire_threat()


def worst_error(plan):
    """The exact chance of stopping on a bound above the true p, at the worst p of a fine grid."""
    grid = np.concatenate([np.linspace(0.5, 0.999, 250), 1 - np.geomspace(1e-3, 1e-5, 10)])
    outcomes = []
    for look in plan.looks:
        votes = np.arange(look.samples + 1)
        stops = plan.settled(votes, look) | (look == plan.looks[-1])
        outcomes.append((look.samples, smoothing.lower_bound(votes, *look), stops))
    # The error peaks just under each bound that can be reported.
    reported = np.concatenate([bounds[stops & (bounds > 0.5)] for _, bounds, stops in outcomes])
    errors = []
    for p in np.concatenate([grid, reported - 1e-12]):
        running, error = np.ones(1), 0.0
        for samples, bounds, stops in outcomes:
            fresh = samples + 1 - len(running)
            running = np.convolve(running, stats.binom.pmf(np.arange(fresh + 1), fresh, p))
            error += running[stops & (bounds > p)].sum()
            running[stops] = 0
        errors.append(error)
    return max(errors)


@pytest.mark.parametrize(
    ("alpha", "plan"),
    [
        (0.001, Plan.fixed(0.25, 0.001, 200)),
        (0.001, Plan.early(0.25, 0.001, 0.19)),
        (0.001, Plan.early(WIRE.sigma, 0.001, WIRE.target, anchors.half_diagonal(WIRE))),
        (0.001, Plan.early(0.25, 0.001, 0.45, cap=200)),
        (ALPHA, Plan.early(1.0, ALPHA, 0.0, cap=300)),
    ],
)
def test_the_stopping_rule_errs_at_most_alpha(alpha, plan):
    assert worst_error(plan) <= alpha * (1 + 1e-9)


def test_peeking_with_unsplit_alpha_would_be_caught():
    plan = Plan.early(0.25, 0.001, 0.19)
    peeking = dataclasses.replace(plan, looks=tuple(Look(look.samples, 0.001) for look in plan.looks))
    assert worst_error(peeking) > 0.002


def too_many(false):
    return false.sum() > stats.binom.ppf(1 - 1e-6, len(false), ALPHA)


def false_linear_certificates(margin, **budget):
    """Certify points at a known distance from a plane. Only the masked part of its normal counts."""
    random = np.random.default_rng(1)
    normal, mask = np.array([0.6, 0.8, 5.0]), np.array([True, True, False])
    x = random.normal(size=(8000, 3))
    x[:, :2] += np.outer(margin - x @ normal, normal[:2])
    seeds = random.integers(2**63, size=len(x))
    result = certify(
        lambda z: (z @ normal > 0).astype(int), x, mask=mask, sigma=0.25, alpha=ALPHA, seeds=seeds, **budget
    )
    return result.radius > np.where(result.label == 1, margin, 0), result


@pytest.mark.parametrize("budget", [{"samples": 200}, {"target": 0.19, "samples": 400}])
@pytest.mark.parametrize("margin", [0.0, 0.05, 0.185, 0.3])
def test_radii_of_a_linear_classifier_stay_within_the_true_one(margin, budget):
    false, result = false_linear_certificates(margin, **budget)
    assert not too_many(false)
    if margin == 0.3:
        assert (result.radius >= 0.19).mean() > 0.9


def test_choosing_the_class_on_the_counted_votes_would_be_caught(monkeypatch):
    def choose_on_counted_votes(ballots, pilots):
        states = [stream.bit_generator.state for stream in ballots._streams]
        counted = ballots.draw(np.arange(len(ballots)), 200)
        for stream, state in zip(ballots._streams, states, strict=True):
            stream.bit_generator.state = state
        return (counted.mean(axis=1) > 0.5).astype(np.int64)

    monkeypatch.setattr(voting, "_choose_class", choose_on_counted_votes)
    assert too_many(false_linear_certificates(0.0, samples=200)[0])


@pytest.mark.parametrize("budget", [{"samples": 200}, {"target": 0.19}])
def test_pilot_votes_choose_the_class_and_are_not_counted(budget):
    calls = []

    def changes_its_mind(z):
        calls.append(z)
        return np.full(len(z), 7 if len(calls) == 1 else 3)

    result = certify(changes_its_mind, [[0.0]], mask=[True], sigma=0.25, **budget)
    assert (result.label[0], result.votes[0], result.radius[0]) == (-1, 0, 0)
    seen = np.concatenate(calls)
    assert len(np.unique(seen)) == len(seen) == len(calls[0]) + result.samples[0]


def false_reused_certificates():
    """One flow to a cell, each nearer to the boundary x = 0 than its anchor is."""
    axes = [Axis(name="x", noise=0.5, moved=True), Axis(name="cell")]
    model = SimpleNamespace(
        spec=SimpleNamespace(
            threat=ThreatModel(name="wire", axes=axes, target=0.2, cell=0.6), classes=("a", "b")
        ),
        classifier=SimpleNamespace(device="cpu", dtype="float64"),
        vote=lambda points, noisy: (noisy[..., 0] > 0).astype(np.int64),
    )
    flows = pl.DataFrame({"x": 0.31, "cell": np.arange(2000)})
    certificates = FlowCertifier(model, ALPHA).certify(flows)
    assert (certificates["radius"] > 0).mean() > 0.9
    return (certificates["radius"] > 0.31).to_numpy()


def test_a_reused_certificate_stays_within_the_true_radius():
    assert not too_many(false_reused_certificates())


def test_reuse_without_subtracting_the_distance_would_be_caught(monkeypatch):
    monkeypatch.setattr(anchors, "radius_at", lambda points, _, radius: (radius, np.zeros(len(points))))
    assert too_many(false_reused_certificates())
