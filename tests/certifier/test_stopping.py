"""What a plan costs, and what it gives up. That its bounds hold is in test_soundness.py."""

import numpy as np
import pytest
from scipy import stats

from certifier import anchors, certify, smoothing, voting
from certifier.stopping import Plan
from certifier.wire import wire_threat

THREAT = wire_threat()
PLAN = Plan.early(THREAT.sigma, 0.001, THREAT.target, anchors.half_diagonal(THREAT))


def outcome(plan, p):
    """Exactly: the mean number of counted votes, and the chance that the farthest flow is certified."""
    running, cost, certified = np.ones(1), 0.0, 0.0
    for look in plan.looks:
        votes, fresh = np.arange(look.samples + 1), look.samples + 1 - len(running)
        running = np.convolve(running, stats.binom.pmf(np.arange(fresh + 1), fresh, p))
        stops = plan.settled(votes, look) | (look == plan.looks[-1])
        radius = smoothing.radius(smoothing.lower_bound(votes, *look), plan.sigma)
        cost += look.samples * running[stops].sum()
        certified += running[stops & (radius - plan.slack >= THREAT.target)].sum()
        running[stops] = 0
    return cost, certified


def test_the_default_plan_spends_all_of_alpha_and_no_more():
    assert sum(look.alpha for look in PLAN.looks) == pytest.approx(0.001)


def test_unanimous_votes_stop_at_the_first_look():
    assert outcome(PLAN, 1) == (PLAN.looks[0].samples, 1)


@pytest.mark.parametrize("p", [0.88, 0.9, 0.92, 0.95, 0.99])
def test_a_flow_is_certified_at_least_as_often_as_by_200_fixed_votes(p):
    assert outcome(PLAN, p)[1] >= outcome(Plan.fixed(THREAT.sigma, 0.001, 200), p)[1] - 1e-4


@pytest.mark.parametrize("p", [0.3, 0.45, 0.7, 0.8])
def test_a_hopeless_flow_stops_well_before_the_cap(p):
    assert outcome(PLAN, p)[0] < PLAN.looks[-1].samples / 3


def test_the_pilots_all_but_never_choose_against_a_class_that_could_be_certified():
    lead, wrong = {0: 1.0}, 0.0
    for copies in PLAN.pilots:
        chances, after = stats.binom.pmf(range(copies + 1), copies, 0.86), {}
        for before, chance in lead.items():
            for right, then in enumerate(chances):
                after[before + 2 * right - copies] = after.get(before + 2 * right - copies, 0) + chance * then
        wrong += sum(chance for now, chance in after.items() if now <= -PLAN.pilots[0])
        lead = {now: chance for now, chance in after.items() if abs(now) < PLAN.pilots[0]}
    assert wrong + sum(chance for now, chance in lead.items() if now <= 0) < 1e-6


@pytest.mark.parametrize(
    ("votes", "chosen"), [([2] * 8, 2), ([1] * 7 + [0] + [1] * 4, 1), ([1] * 7 + [0] * 17, 0)]
)
def test_the_pilots_end_once_a_class_leads_by_eight(votes, chosen):
    script = iter(votes)

    class Scripted(list):
        def draw(self, rows, copies):
            return np.array([[next(script) for _ in range(copies)] for _ in rows], int).reshape(-1, copies)

    assert voting._choose_class(Scripted([0]), PLAN.pilots).tolist() == [chosen]
    assert next(script, None) is None


def test_no_flood_abstains_for_an_unlucky_pilot():
    x = np.full((20_000, 1), stats.norm.ppf(0.86))
    result = certify(lambda z: z[:, 0] > 0, x, mask=[True], sigma=1, target=0, seeds=np.arange(len(x)))
    assert (result.label == 1).all()
