"""Which counters a tally of each group needs for the declared features, as tables for compiled code."""

import numpy as np

from extractors.profiles.context import COUNTS, Group, Measure, Window

_WINDOWS = list(Window)
_KINDS = int(Measure.MEMBERS)  # Of flows. Each has a measure of its members too.
# A tally of the first group is one distinct member (a port, a host, a source) of the second, and counts so.
_MEMBERSHIPS = (
    (Group.EXCHANGE, Group.LINK, 1),
    (Group.REPLY, Group.LINK, -1),
    (Group.LINK, Group.PAIR, 1),
    (Group.LINK, Group.SWEEP, 1),
    (Group.LINK, Group.SERVICE, 1),
    (Group.PAIR, Group.TARGET, 1),
)
LIFE = 0  # The counter of all flows in the longest window. At zero, the tally is freed.
_places = {group: {(len(_WINDOWS) - 1, int(Measure.FLOWS)): LIFE} for group in Group}


def _counter(group: Group, window: int, measure: int) -> tuple[int, int]:
    """A counter's group, and its place in that group's tallies."""
    return group, _places[group].setdefault((window, measure), len(_places[group]))


def _by_window(rows: list[tuple[int, ...]]) -> tuple[np.ndarray, np.ndarray]:
    """The rows without their first column, and where each window's begin."""
    table = np.array(sorted(rows))
    return table[:, 1:].copy(), table[:, 0].searchsorted(range(len(_WINDOWS) + 1))


_wanted = [(count.group, _WINDOWS.index(count.window), int(count.measure)) for count in COUNTS]
# For each feature, its counter.
PICKS = np.array([_counter(*each) for each in _wanted])
# A kind of flow, a counter of those, the counter of members that moves when it leaves zero, and by how much.
JOINS, JOINS_FROM = _by_window(
    [
        (window, kind, *_counter(member, window, kind), *_counter(group, window, measure), weight)
        for group, window, measure in _wanted
        for member, whole, weight in _MEMBERSHIPS
        if whole == group and (kind := measure - _KINDS) >= 0
    ]
)
# A kind of flow, and a counter of those.
ADDS, ADDS_FROM = _by_window(
    [
        (window, measure, group, place)
        for group, places in _places.items()
        for (window, measure), place in places.items()
        if measure < _KINDS
    ]
)
COUNTERS = max(map(len, _places.values()))
