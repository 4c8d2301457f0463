"""Holds ended flows until their host context is final, and context until its flow has ended."""

import numpy as np

from extractors.context import OPENING, HostContext
from extractors.flows.flow import FLOW
from extractors.flows.pile import Pile
from extractors.flows.tracker import Tracked
from extractors.flows.view import Column, Flows
from extractors.profiles.context import CONTEXT_FEATURES
from extractors.words import Records

_IPV4_MAPPED = 0xFFFF << 32
_OPENINGS_A_SLOT = 5  # A flow stays in the context five times as long as it can in the tracker.


class Surroundings:
    """Joins the tracker to the host context. Both number flows in the order in which they began."""

    def __init__(self, max_flows: int) -> None:
        self.context = HostContext(_OPENINGS_A_SLOT * max_flows)
        self.backlog = 0
        self._opened = Pile(FLOW)
        self._ended = Pile(FLOW)
        self._rows = np.empty((0, len(CONTEXT_FEATURES)))
        self._serials = np.empty(0, np.int64)  # Of the flows that those rows belong to.
        self._closed = 0  # How many flows' context is final.

    @property
    def state(self) -> tuple[Column, ...]:
        return self.context.state

    @property
    def held(self) -> list[Column]:
        return [self._opened.peek(), self._ended.peek(), self._rows, self._serials, np.array([self._closed])]

    @held.setter
    def held(self, arrays: list[Column]) -> None:
        opened, ended, self._rows, self._serials, closed = arrays
        self._opened.replace(opened)
        self._ended.replace(ended)
        self._closed = int(closed[0])

    def follow(self, _packets: Records, tracked: Tracked) -> None:
        self._opened.add(tracked.opened)
        self._ended.add(tracked.ended)
        self.backlog += len(tracked.ended)

    def take(self, until: int | None) -> Flows:
        """Return the flows that are ready, in the order in which they ended. No `until` means all."""
        openings = _openings(Flows(self._opened.take()))
        rows = self.context.push(openings, np.iinfo(np.int64).max if until is None else until)
        serials = np.concatenate([self._serials, self._closed + np.arange(len(rows))])
        self._closed += len(rows)
        rows = np.concatenate([self._rows, rows])
        unready = np.flatnonzero(self._ended.peek()["serial"] >= self._closed)
        ready = self._ended.take(unready[0] if len(unready) else None)
        self.backlog = 0
        places = np.searchsorted(serials, ready["serial"])
        self._serials, self._rows = np.delete(serials, places), np.delete(rows, places, axis=0)
        return Flows(ready, rows[places])


def _openings(flows: Flows) -> Records:
    openings = np.empty(len(flows), OPENING)
    openings["time_us"] = flows["begun_at"]
    mapped = np.where(flows["version"] == 4, _IPV4_MAPPED, 0)
    for name, of in (("src", flows.fwd), ("dst", flows.bwd)):
        openings[name][:, 0], openings[name][:, 1] = of("high"), of("low") | mapped
    openings["protocol"] = flows["protocol"]
    openings["dst_port"] = flows.bwd("port")
    openings["outcome"] = flows.bwd("opening_outcome")
    openings["fwd_bytes"], openings["bwd_bytes"] = flows.fwd("opening_bytes"), flows.bwd("opening_bytes")
    return openings
