"""Random variants of recorded traffic: another pace, path and port, and other traffic around it."""

import math

import numpy as np
import polars as pl

from certifier.data import variation
from certifier.folder import NORMAL
from extractors.packets.packet import TCP
from extractors.services import SERVICES

CAMPAIGN = 20  # flows
FLOOD_PACKETS = 1000  # in one flow

_LONGEST = 3000
_UNLISTED = ("high_port", "high_port", "low_port")
_WITH_PORTS = [kind for kind in SERVICES if kind not in ("icmp", "other_protocol")]
_OFTEN_MOVED = ("web", "remote_login")
_HELD_OPEN_S = 5
_STRAYS = 30
_SMALL_FLOOD = 300  # flows
_REFLECTORS = 600  # Fewer look like the sites that a browser opens at once.
_LOGINS = ("remote_login", "file_transfer", "mail", "file_sharing", "directory")
_COULD_BE_POLLED = (
    (pl.col("outcome") == "answered")
    & (pl.col("duration") < _HELD_OPEN_S)
    & ~pl.col("service").is_in(_LOGINS)
)
# The range of each script's requests, and of the seconds between them. Only a loop's are all the same.
_SCRIPTS = {
    "loop": ((40, _LONGEST), (0.02, 4)),
    "burst": ((10, 45), (0.02, 2)),
    "timer": ((40, 600), (1.5, 30)),
    "proxy": ((200, _LONGEST), (0.02, 2)),
}


class Variants:
    """Draws variants of episodes, with company from among the others."""

    def __init__(self, episodes: list[pl.DataFrame], random: np.random.Generator) -> None:
        self._random = random
        sizeable = [flows for flows in episodes if len(flows) >= CAMPAIGN]
        self._benign = [flows for flows in sizeable if flows["truth"][0] == NORMAL]
        self._attacks = [flows for flows in sizeable if flows["truth"][0] != NORMAL]

    def draw(self, flows: pl.DataFrame) -> pl.DataFrame:
        """One variant of flows that share their `truth`, with its host context counted anew."""
        label = flows["truth"][0]
        if label == NORMAL:
            flows = self._ordinary(flows)
        elif label == "DoS" and flows["fwd_packets"].median() <= 2:  # type: ignore[operator]
            flows = self._packet_flood(flows)
        else:
            flows = self._campaign(flows, label)
        if flows.is_empty():
            return flows
        flows = self._on_another_path(flows, label)
        flows, company = self._ordinary_company(flows) if label == NORMAL else (flows, self._day_job(flows))
        merged = [flows.with_columns(own=True), *(others.with_columns(own=False) for others in company)]
        flows = variation.recounted(pl.concat(merged)).filter("own").drop("own")
        if label == NORMAL and self._chance(0.15):  # among more traffic than the corpus could supply
            flooders = round(self._between(50, 100_000)) * self._chance(0.6)
            return variation.amid(flows, flooders, 1 if flooders else self._between(2, 100))
        return flows

    def strays(self, attack: pl.DataFrame) -> pl.DataFrame:
        """Some of an attack's flows, a few to each pair of hosts, as Normal. That much happens by accident.

        Without these, a kind of flow that the corpus has only in attacks would be an alert by itself.
        """
        few = attack.filter(pl.col("fwd_packets") < FLOOD_PACKETS)
        few = few.sample(min(len(few), _STRAYS), seed=int(self._random.integers(2**32)))
        together, pause = round(self._between(1, 3)), self._between(0.1, 10)
        if self._chance(0.3):  # a session that outlasts the maximum age
            together, pause = 5, 120
            few = variation.farther(few, self._between(1, 100), 1)
        return variation.recounted(variation.apart(few, together, pause)).with_columns(truth=pl.lit(NORMAL))

    def _ordinary(self, flows: pl.DataFrame) -> pl.DataFrame:
        if self._chance(0.4) and len(requests := flows.filter(_COULD_BE_POLLED)):
            return self._scripted(requests)
        flows = variation.paced(self._stretch_of(flows), self._between(0.4, 2))
        # Without its replies, only TCP that went through can still be told from a scan or a flood.
        if self._chance(0.15):
            return variation.one_sided(flows.filter(variation.got_through(), protocol=TCP))
        return flows

    def _scripted(self, requests: pl.DataFrame) -> pl.DataFrame:
        """Requests to one service, as programs send them."""
        kind = self._random.choice(["loop", "burst", "timer", "proxy"], p=[0.4, 0.2, 0.2, 0.2])
        (least, most), interval = _SCRIPTS[kind]
        times = round(self._between(least, most))
        turns = self._random.integers(len(requests), size=times if kind == "proxy" else 1)
        flows = variation.repeated(requests, np.resize(turns, times), self._between(*interval))
        if kind == "loop":
            return flows
        variety = self._between(100, 1000) if kind == "proxy" else self._between(3, 60)
        return variation.padded(flows, self._random.integers(int(variety), size=times))

    def _packet_flood(self, flows: pl.DataFrame) -> pl.DataFrame:
        is_reflection = flows["fwd_packets"].min() == 0
        length = self._between(_REFLECTORS * 2 if is_reflection else _SMALL_FLOOD, 2 * _LONGEST)
        flows = variation.paced(flows.head(round(length)), self._between(0.3, 2))
        if is_reflection or len(flows) < _SMALL_FLOOD:
            return flows
        if self._chance(0.4):
            sources = self._random.integers(int(self._between(100, 100_000)), size=len(flows))
            flows = variation.scattered(flows, "src_ip", sources)
            if self._chance(0.4):
                ports = self._random.integers(1 << 16, size=len(flows))
                flows = variation.scattered(flows, "dst_port", ports)
            elif flows["protocol"][0] == TCP and len(set(sources)) >= _REFLECTORS and self._chance(0.7):
                return variation.reflected(flows)
        return variation.one_sided(flows) if self._chance(0.3) else flows

    def _campaign(self, flows: pl.DataFrame, label: str) -> pl.DataFrame:
        """Cut it short, but not to where a browser or a busy client does the same."""
        if label == "Probe" or variation.commonest(flows, "service") in _LOGINS:
            least = CAMPAIGN
        elif label == "DoS" and flows.select(pl.col("duration").median() < _HELD_OPEN_S).item():
            least = 1000
        else:
            least = 60 if label == "CredentialAccess" else 100
        if label == "DoS" and self._chance(0.3):  # the target hangs up early, or the capture ends
            flows = variation.farther(flows.filter(outcome="accepted"), 0, self._between(0.001, 0.3))
        flows = flows.head(round(self._between(least, np.clip(1.5 * len(flows), least, _LONGEST))))
        flows = variation.paced(flows, self._between(0.4, 2.5))
        return variation.one_sided(flows) if label == "Probe" and self._chance(0.15) else flows

    def _on_another_path(self, flows: pl.DataFrame, label: str) -> pl.DataFrame:
        round_trip = self._between(0.001, 0.15) * self._chance(0.5)
        flows = variation.farther(flows, round_trip, self._between(0.5, 2))
        flows = variation.resized(flows, "fwd", self._between(0.6, 1.7), self._between(0.6, 1.7))
        flows = variation.resized(flows, "bwd", self._between(0.5, 2), self._between(0.6, 1.7))
        if label in ("Probe", "DoS") and self._chance(0.2):  # with filler, of one size or of many
            most = self._between(2, 1400)
            filler = self._random.integers(int(most), size=len(flows) if self._chance(0.5) else 1)
            flows = variation.padded(flows, filler * (flows["fwd_packets"] < 3).to_numpy())
        service = variation.commonest(flows, "service")
        if label in ("Probe", "DoS") and service in _WITH_PORTS and self._chance(0.4):
            return variation.on_service(flows, self._random.choice(_WITH_PORTS))
        if service in (_WITH_PORTS if label == NORMAL else _OFTEN_MOVED) and self._chance(0.2):
            return variation.on_service(flows, self._random.choice(_UNLISTED))
        return flows

    def _day_job(self, flows: pl.DataFrame) -> list[pl.DataFrame]:
        """Ordinary work by an attacking host, and the real clients of its target."""
        ends = [end for end in ("src", "dst") if self._benign and self._chance(0.25)]
        return [
            variation.readdressed(self._any_of(self._benign), end, variation.commonest(flows, f"{end}_ip"))
            for end in ends
        ]

    def _ordinary_company(self, flows: pl.DataFrame) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
        """The other hosts behind a NAT, or an attack from the busiest host or on the busiest server."""
        source, target = (variation.commonest(flows, column) for column in ("src_ip", "dst_ip"))
        if self._benign and self._chance(0.3):
            neighbours = (self._any_of(self._benign) for _ in range(self._random.integers(1, 8)))
            return flows, [variation.readdressed(each, "src", source) for each in neighbours]
        if not self._attacks or self._chance(0.5):
            return flows, []
        attack = self._any_of(self._attacks)
        attack = attack.with_columns(src_ip="other " + pl.col("src_ip"), dst_ip="other " + pl.col("dst_ip"))
        if self._chance(0.5):
            return flows, [variation.readdressed(attack, "src", source)]
        # A client that a flooded server leaves unanswered looks just like one of the flood's sources.
        served = flows.filter((pl.col("dst_ip") != target) | variation.got_through())
        return served, [variation.readdressed(attack, "dst", target)]

    def _any_of(self, pool: list[pl.DataFrame]) -> pl.DataFrame:
        flows = self._stretch_of(pool[self._random.integers(len(pool))])
        return variation.paced(flows, start_s=self._random.uniform(-10, 20))

    def _stretch_of(self, flows: pl.DataFrame) -> pl.DataFrame:
        return flows.slice(int(self._random.integers(max(len(flows) - _LONGEST, 0) + 1)), _LONGEST)

    def _between(self, low: float, high: float) -> float:
        """Log-uniform."""
        return math.exp(self._random.uniform(math.log(low), math.log(high)))

    def _chance(self, probability: float) -> bool:
        return bool(self._random.random() < probability)
