"""Holds ended flows until their host context is final, and context until its flow has ended."""

import numpy as np
from numpy.typing import NDArray

from extractors.context import OPENING, HostContext
from extractors.flows.flow import FLOW
from extractors.flows.view import Flows
from extractors.profiles.context import CONTEXT_FEATURES
from extractors.words import Records

_IPV4_MAPPED = 0xFFFF << 32


class Surroundings:
    """Joins the tracker to the host context. Both number flows in the order in which they began."""

    def __init__(self) -> None:
        self.context = HostContext()
        self.waiting = np.empty(0, FLOW)
        self.serials = np.empty(0, np.int64)
        self.rows = np.empty((0, len(CONTEXT_FEATURES)))
        self.closed = np.zeros(1, np.int64)

    def join(self, ended: Records, opened: Records, until: int | None) -> tuple[Records, NDArray[np.float64]]:
        """Return the flows that are ready, in order, and their context. No `until` means the end."""
        rows = self.context.push(_openings(Flows(opened)), np.iinfo(np.int64).max if until is None else until)
        serials = np.concatenate([self.serials, self.closed[0] + np.arange(len(rows))])
        self.closed += len(rows)
        rows = np.concatenate([self.rows, rows])
        waiting = joined([self.waiting, ended])
        unready = np.flatnonzero(waiting["serial"] >= self.closed[0])
        ready, self.waiting = np.split(waiting, [unready[0] if len(unready) else len(waiting)])
        places = np.searchsorted(serials, ready["serial"])
        self.serials, self.rows = np.delete(serials, places), np.delete(rows, places, axis=0)
        return ready, rows[places]


def joined(parts: list[Records]) -> Records:
    """Concatenate records as raw bytes. NumPy would copy them field by field."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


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
