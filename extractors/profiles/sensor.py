"""The default profile: a few correct measures of each flow, and its host context."""

from __future__ import annotations

from extractors.flows.flow import MAX_AGE_S, OPENING_S, OUTCOMES, SECOND
from extractors.profiles.context import CONTEXT_FEATURES
from extractors.profiles.feature import NON_NEGATIVE, Feature, Profile, Tag
from extractors.profiles.rules import Rules
from extractors.services import SERVICES, service_codes

_OPENING = f"as the flow stood {OPENING_S} s after its first packet"
_SENT = (Tag.DC, "The attacker decides what it sends")
_REPLIED = (Tag.IC, "The responder sends it, but each request or packet more draws more")
_DECIDED = (Tag.UC, "The responder, or a firewall before it, decides")
_SECONDS = (0.0, float(MAX_AGE_S + 10))  # A closed connection lingers, and packets come out of order.


def _count(name: str, unit: str, formula: str, control: tuple[Tag, str]) -> Feature:
    """A count that the tracker keeps for each end, such as `fwd_bytes`."""
    forward, field = "fwd_" in name, name.replace("fwd_", "").replace("bwd_", "")
    formula = formula.format("initiator" if forward else "responder")
    return Feature(
        *(name, unit, NON_NEGATIVE, formula, *control),
        whole=True,
        compute=lambda flows: flows.fwd(field) if forward else flows.bwd(field),
    )


def _outcome(name: str, formula: str) -> Feature:
    return Feature(
        name, "", (0, len(OUTCOMES) - 1), formula, *_DECIDED, OUTCOMES, compute=lambda f: f.bwd(name)
    )


# fmt: off
_FLOW_FEATURES = (
    Feature(
        "protocol", "", (0, 255), "the IANA protocol number", Tag.DC, "The attacker picks it",
        whole=True, compute=lambda flows: flows["protocol"],
    ),
    _count("fwd_packets", "packets", "packets from the {}", _SENT),
    _count("bwd_packets", "packets", "packets from the {}", _REPLIED),
    _count("fwd_bytes", "bytes", "transport payload from the {}", _SENT),
    _count("bwd_bytes", "bytes", "transport payload from the {}", _REPLIED),
    Feature(
        "duration", "s", _SECONDS, "from the first packet to the last",
        Tag.DC, "The attacker can hold a flow open",
        compute=lambda flows: (flows["last_us"] - flows["first_us"]) / SECOND,
    ),
    _count("fwd_data_packets", "packets", "packets with payload from the {}", _SENT),
    _count("bwd_data_packets", "packets", "packets with payload from the {}", _REPLIED),
    Feature(
        "max_gap", "s", _SECONDS, "the longest time between two packets", Tag.DC, "The attacker can pause",
        compute=lambda flows: flows["max_gap_us"] / SECOND,
    ),
    Feature(
        "service", "", (0, len(SERVICES) - 1), "the kind of service, by protocol and the responder's port",
        Tag.DC, "The attacker picks the target", SERVICES,
        compute=lambda flows: service_codes(flows["protocol"], flows.bwd("port")),
    ),
    _outcome("outcome", "the most that came back: nothing, a RST or ICMP unreachable, a packet, or payload"),
    _outcome("opening_outcome", f"the outcome, {_OPENING}"),
    _count("opening_fwd_bytes", "bytes", "payload from the {}, " + _OPENING, _SENT),
    _count("opening_bwd_bytes", "bytes", "payload from the {}, " + _OPENING, _REPLIED),
    Feature(
        "continued", "", (0, 1), "1 if it continues a flow that a time-out or the maximum age ended",
        Tag.IC, "Follows from how long the attacker keeps a connection",
        whole=True, compute=lambda flows: flows["continued"],
    ),
    Feature(
        "syn_seen", "", (0, 1), "1 if the initiator sent a TCP SYN in this flow", *_SENT,
        whole=True, compute=lambda flows: flows.fwd("sent_syn"),
    ),
)
# fmt: on

SENSOR = Profile(
    "sensor",
    f"Zeek's flow boundaries and a maximum age of {MAX_AGE_S} s, with host context.",
    Rules.SENSOR,
    _FLOW_FEATURES + CONTEXT_FEATURES,
)
