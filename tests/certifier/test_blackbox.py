import numpy as np
import pytest

from certifier import certify

MASK = np.array([True, True, False])


def constant(z):
    return np.full(len(z), 4)


def by_sign(z):
    return (z[:, 0] > 0).astype(int)


def test_200_unanimous_votes_at_a_quarter_give_0_456():
    result = certify(constant, np.zeros((2, 3)), mask=MASK, sigma=0.25, alpha=0.001, samples=200)
    assert result.label.tolist() == [4, 4]
    assert result.radius == pytest.approx(0.456, abs=5e-4)


def test_a_coin_abstains():
    result = certify(by_sign, np.zeros((1, 3)), mask=MASK, sigma=0.25, seeds=[1])
    assert (result.label[0], result.radius[0]) == (-1, 0)


def test_early_stopping_spends_samples_where_the_status_is_in_doubt():
    """The doubt is greatest where the cap would just prove the target, which is a little beyond it."""
    x = np.array([[5, 0, 0], [0.23, 0, 0], [0.08, 0, 0]]).repeat(50, axis=0)
    result = certify(by_sign, x, mask=MASK, sigma=0.25, target=0.19, seeds=np.arange(len(x)))
    clear, borderline, weak = np.median(result.samples.reshape(3, -1), axis=1)
    assert clear < 40 < weak < borderline <= result.samples.max() == 1000
    assert result.radius[:50].min() >= 0.19 > result.radius[100:].max()
    assert np.median(result.radius[100:]) > 0


def test_noise_touches_only_the_mask_and_differs_by_row():
    seen = []
    certify(lambda z: seen.append(z) or constant(z), np.ones((2, 3)), mask=MASK, sigma=0.5, samples=2000)
    copies = np.concatenate(seen)
    assert (copies[:, 2] == 1).all()
    assert copies[:, :2].std(axis=0) == pytest.approx(0.5, rel=0.1)
    assert len(np.unique(copies[:, 0])) == len(copies)


def test_a_seed_replays_its_certificate_in_any_batch():
    x = np.random.default_rng(0).normal(0, 0.3, (30, 3))
    first = certify(by_sign, x, mask=MASK, sigma=0.25, target=0.19)
    again = certify(by_sign, x[::-3], mask=MASK, sigma=0.25, target=0.19, seeds=first.seed[::-3])
    assert again.votes.tolist() == first.votes[::-3].tolist()
    assert set(first.seed).isdisjoint(certify(by_sign, x, mask=MASK, sigma=0.25).seed)


def test_no_rows_give_no_certificates():
    assert len(certify(constant, np.zeros((0, 3)), mask=MASK, sigma=0.25, target=0.1).label) == 0


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"target": 0.5, "samples": 200}, "out of reach"),
        ({"target": -1}, "target"),
        ({"sigma": 0}, "σ"),
        ({"alpha": 1}, "α"),
        ({"samples": 0}, "at least one sample"),
        ({"mask": [0, 1, 2]}, "booleans"),
        ({"mask": [False] * 3}, "at least one"),
        ({"x": [[0, np.nan, 0]]}, "finite"),
        ({"classify": lambda z: z[:, 0]}, "whole number"),
        ({"classify": lambda z: -constant(z)}, "from 0 up"),
    ],
)
def test_bad_arguments_are_named(change, cause):
    with pytest.raises(ValueError, match=cause):
        certify(**{"classify": constant, "x": np.zeros((1, 3)), "mask": MASK, "sigma": 0.25} | change)
