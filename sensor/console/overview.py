"""The inbox's timeline, and its top sources and targets."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from typing import Any, NamedTuple

from sqlalchemy import Connection

from storage import breakdown
from storage.filter import Filter

USUAL_SIZE = 300
LANE_HEIGHT = 20
_MOST_COLUMNS = 60
_DAY = 86_400
_STEPS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 10_800, 21_600, 43_200, _DAY, 2 * _DAY, 7 * _DAY)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LAST = datetime(9999, 12, 31, tzinfo=UTC).timestamp()  # A damaged capture can have any time.


class Timeline(NamedTuple):
    """For each class, SVG paths of the certified and the other incidents under way in each column."""

    edges: list[datetime]
    step: timedelta
    lanes: dict[str, tuple[str, str]]
    totals: list[int]
    peak: int


class Overview(NamedTuple):
    incidents: int
    is_partial: bool
    timeline: Timeline
    sources: dict[str, int]
    targets: dict[str, int]


def overview(db: Connection, wanted: Filter, size: int | None = USUAL_SIZE) -> Overview | None:
    """Summarise the latest `size` incidents that match."""
    found = breakdown.latest(db, wanted, size and size + 1)
    if not (rows := found[:size]):
        return None
    labels, statuses, firsts, lasts, sources, targets, sent, received = zip(*rows, strict=True)
    since = max(min(firsts), wanted.since) if wanted.since else min(firsts)
    until = min(max(lasts), wanted.until - timedelta.resolution) if wanted.until else max(lasts)
    spans = zip(labels, statuses, firsts, lasts, strict=True)
    timeline = _timeline(spans, since.timestamp(), until.timestamp())
    return Overview(len(rows), len(found) > len(rows), timeline, _top(sources, sent), _top(targets, received))


def _top(addresses: Sequence[str | None], alerts: Sequence[int]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for address, count in zip(addresses, alerts, strict=True):
        if address:
            totals[address] += count
    return dict(totals.most_common(breakdown.LEADERS))


def _timeline(spans: Iterator[tuple[Any, ...]], since: float, until: float) -> Timeline:
    least = (until - since) / (_MOST_COLUMNS - 1)
    step = next((each for each in _STEPS if each >= least), _DAY * math.ceil(least / _DAY))
    start = int(since // step * step)
    columns = max(int((until - start) // step) + 1, _MOST_COLUMNS // 3)
    changes: dict[tuple[str, bool], list[int]] = defaultdict(lambda: [0] * (columns + 1))
    for label, status, first_seen, last_seen in spans:
        own = changes[label, status == "certified"]
        own[max(int((first_seen.timestamp() - start) // step), 0)] += 1
        own[min(int((last_seen.timestamp() - start) // step) + 1, columns)] -= 1
    counts = {
        label: [list(accumulate(changes[label, certified][:-1])) for certified in (True, False)]
        for label in sorted({label for label, _ in changes})
    }
    peak = max(a + b for proved, others in counts.values() for a, b in zip(proved, others, strict=True))
    lanes = {
        label: (_path(proved, [0] * columns, peak), _path(others, proved, peak))
        for label, (proved, others) in counts.items()
    }
    totals = list(map(sum, zip(*(each for both in counts.values() for each in both), strict=True)))
    edges = [_EPOCH + timedelta(seconds=min(start + step * column, _LAST)) for column in range(columns + 1)]
    return Timeline(edges, timedelta(seconds=step), lanes, totals, peak)


def _path(counts: list[int], below: list[int], peak: int) -> str:
    """Columns that are 10 wide. A single incident stays visible beside any peak."""

    def height(count: int) -> float:
        return 2 + (LANE_HEIGHT - 2) * count / peak if count else 0

    return "".join(
        f"M{10 * column + 1} {LANE_HEIGHT - height(base):.1f}h8V{LANE_HEIGHT - height(base + count):.1f}h-8z"
        for column, (count, base) in enumerate(zip(counts, below, strict=True))
        if count
    )
