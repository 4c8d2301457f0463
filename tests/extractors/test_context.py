import itertools

import numpy as np
import pytest

from extractors.context import OPENING, HostContext
from extractors.profiles.context import COUNTS, LOOK_AHEAD_S, Group, Measure

LINK = ("src", "dst", "port")
KEYS = {
    Group.EXCHANGE: ((*LINK, "fwd_bytes", "bwd_bytes"), None),
    Group.LINK: (LINK, None),
    Group.PAIR: (("src", "dst"), "port"),
    Group.SWEEP: (("src", "port"), "dst"),
    Group.SERVICE: (("dst", "port"), "src"),
    Group.TARGET: (("dst",), "src"),
}


def random_openings(seed, count=1000):
    random = np.random.default_rng(seed)
    openings = np.zeros(count, OPENING)
    gaps = random.choice([0, 1, 5, 60, 700], count, p=[0.5, 0.4, 0.08, 0.015, 0.005])
    openings["time_us"] = gaps.cumsum() * 1_000_000
    for name, kinds in [
        ("protocol", 2),
        ("dst_port", 3),
        ("outcome", 4),
        ("fwd_bytes", 3),
        ("bwd_bytes", 2),
    ]:
        openings[name] = random.integers(kinds, size=count)
    openings["src"], openings["dst"] = random.integers(2, size=(2, count, 2))
    return openings


def by_definition(openings, index, count):
    parts = {end: openings[end] @ np.array([2, 1], np.uint64) for end in ("src", "dst")}
    parts["port"] = openings["protocol"].astype(int) * 65536 + openings["dst_port"]
    parts |= {name: openings[name] for name in ("fwd_bytes", "bwd_bytes")}
    shared, member = KEYS[count.group]
    age = (openings["time_us"][index] - openings["time_us"]) / 1e6
    counted = (age <= count.window.value) & (age >= -LOOK_AHEAD_S)
    for part in shared:
        counted &= parts[part] == parts[part][index]
    if count.measure in (Measure.FAILED, Measure.FAILED_MEMBERS):
        counted &= openings["outcome"] < 2
    if count.measure == Measure.FRUITLESS_MEMBERS:
        counted &= (openings["outcome"] < 2) | ((openings["fwd_bytes"] == 0) & (openings["bwd_bytes"] == 0))
    if count.measure == Measure.FLOWS:
        return counted.sum()
    if count.group == Group.LINK:
        requests, replies = parts["fwd_bytes"][counted], parts["bwd_bytes"][counted]
        return sum(len(set(requests[replies == reply])) - 1 for reply in set(replies))
    return len(set(parts[member][counted]))


def rows_of(openings, cuts=(), **options):
    context = HostContext(**options)
    rows = [
        context.push(openings[start:stop], openings["time_us"][min(stop, len(openings) - 1)])
        for start, stop in itertools.pairwise([0, *cuts, len(openings)])
    ]
    return np.concatenate([*rows, context.flush()]), context


@pytest.mark.parametrize("seed", range(3))
def test_every_count_follows_its_definition(seed):
    openings = random_openings(seed)
    rows, context = rows_of(openings)
    assert context.dropped == 0
    for index, row in list(enumerate(rows.tolist()))[::3]:
        assert row == [by_definition(openings, index, count) for count in COUNTS]


@pytest.mark.parametrize("capacity", [16, 1024])
@pytest.mark.parametrize("seed", range(5))
def test_batches_make_no_difference(seed, capacity):
    openings = random_openings(seed)
    cuts = np.sort(np.random.default_rng(seed).integers(len(openings), size=40))
    assert (rows_of(openings, cuts, capacity=capacity)[0] == rows_of(openings, capacity=capacity)[0]).all()


def test_a_full_context_forgets_the_oldest_and_counts_them():
    flood = np.zeros(100, OPENING)
    flood["src"][:, 0] = np.arange(100)
    rows, context = rows_of(flood, capacity=16)
    assert (len(rows), rows.max(), context.dropped) == (100, 16, 84)


def test_a_row_comes_out_as_soon_as_its_window_closes():
    context = HostContext(16)
    assert len(context.push(np.zeros(1, OPENING), LOOK_AHEAD_S * 1_000_000)) == 0
    assert len(context.push(np.zeros(0, OPENING), LOOK_AHEAD_S * 1_000_000 + 1)) == 1
