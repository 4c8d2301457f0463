"""The columns of CICFlowMeter as of March 2018, which made CSE-CIC-IDS2018. Its quirks are kept."""

from dataclasses import replace

import numpy as np

from extractors.flows.tally import BOTH, BWD, FWD
from extractors.flows.view import Column, Flows
from extractors.profiles.feature import Feature, Profile, Tag
from extractors.profiles.measures import (
    BURSTS,
    CHOSEN,
    FLAGS,
    GAPS,
    HEADERS,
    LULLS,
    MIXED,
    PACED,
    PAYLOADS,
    REMOTE,
    SENT,
    Formula,
    measure,
    packet_count,
    packet_rate,
    packets,
    payload,
    port,
    seconds,
)
from extractors.profiles.rules import Rules

_WINDOW = (-1.0, 65535.0)
_TCP = 6
_SIZES = replace(PAYLOADS[BOTH], words="all payload sizes, with the first counted twice")
_BURSTS = replace(BURSTS, words=f"{BURSTS.words}, except the last")


def _flow_rate(name: str, unit: str, words: str, amount: Formula) -> Feature:
    def compute(flows: Flows) -> Column:
        with np.errstate(divide="ignore", invalid="ignore"):
            return amount(flows) / seconds(flows)

    return measure(name, unit, f"{words} / duration; infinite or NaN at zero duration", PACED, compute)


def _first_flag(name: str, flag: str) -> Feature:
    compute: Formula = lambda flows: flows.tally("first_flags") >> FLAGS.index(flag) & 1  # noqa: E731
    return measure(name, "", f"1 if the first packet has {flag}", CHOSEN, compute, whole=True, bounds=(0, 1))


def _zero(name: str) -> Feature:
    control = (Tag.UC, "The tool never fills it in")
    return measure(name, "", "always 0", control, lambda f: np.zeros(len(f)), whole=True, bounds=(0, 0))


def _window(name: str, which: str, side: int) -> Feature:
    def compute(flows: Flows) -> Column:
        present = (flows["protocol"] == _TCP) & (PAYLOADS[side].count(flows) > 0)
        return np.where(present, flows.tally(f"{which}_window")[:, side], -1)

    formula = f"the TCP window of the {which} {('forward', 'backward')[side]} packet; -1 if there is none"
    return measure(name, "bytes", formula, (CHOSEN, REMOTE)[side], compute, whole=True, bounds=_WINDOW)


# fmt: off
_FEATURES = (
    port("Dst Port", BWD),
    measure("Protocol", "", "6 for TCP, 17 for UDP, else 0", CHOSEN, lambda f: f["protocol"],
            whole=True, bounds=(0, 17)),
    measure("Flow Duration", "µs", "the last packet's time minus the first's", PACED,
            lambda f: f.tally("duration_us"), whole=True),
    packet_count("Tot Fwd Pkts", FWD),
    packet_count("Tot Bwd Pkts", BWD),
    PAYLOADS[FWD].summary("TotLen Fwd Pkts", "tot"),
    PAYLOADS[BWD].summary("TotLen Bwd Pkts", "tot"),
    *PAYLOADS[FWD].summaries("Fwd Pkt Len ", "Max Min Mean Std"),
    *PAYLOADS[BWD].summaries("Bwd Pkt Len ", "Max Min Mean Std"),
    _flow_rate("Flow Byts/s", "bytes/s", "all payload", payload),
    _flow_rate("Flow Pkts/s", "1/s", "all packets", packets),
    *GAPS[BOTH].summaries("Flow IAT ", "Mean Std Max Min"),
    *GAPS[FWD].summaries("Fwd IAT ", "Tot Mean Std Max Min"),
    *GAPS[BWD].summaries("Bwd IAT ", "Tot Mean Std Max Min"),
    _first_flag("Fwd PSH Flags", "PSH"),
    _zero("Bwd PSH Flags"),
    _first_flag("Fwd URG Flags", "URG"),
    _zero("Bwd URG Flags"),
    HEADERS[FWD].summary("Fwd Header Len", "tot"),
    HEADERS[BWD].summary("Bwd Header Len", "tot"),
    packet_rate("Fwd Pkts/s", FWD),
    packet_rate("Bwd Pkts/s", BWD),
    *_SIZES.summaries("Pkt Len ", "Min Max Mean Std Var"),
    # The tool wrote the flags in another order than their names.
    _first_flag("FIN Flag Cnt", "RST"),
    _first_flag("SYN Flag Cnt", "PSH"),
    _first_flag("RST Flag Cnt", "ECE"),
    _first_flag("PSH Flag Cnt", "SYN"),
    _first_flag("ACK Flag Cnt", "ACK"),
    _first_flag("URG Flag Cnt", "FIN"),
    _first_flag("CWE Flag Count", "URG"),
    _first_flag("ECE Flag Cnt", "CWR"),
    measure("Down/Up Ratio", "", "backward / forward packets, rounded down", MIXED,
            lambda f: PAYLOADS[BWD].count(f) // PAYLOADS[FWD].count(f), whole=True),
    measure("Pkt Size Avg", "bytes", "all payload, with the first counted twice / all packets", MIXED,
            lambda f: _SIZES.total(f) / packets(f)),
    PAYLOADS[FWD].summary("Fwd Seg Size Avg", "mean"),
    PAYLOADS[BWD].summary("Bwd Seg Size Avg", "mean"),
    *(_zero(f"{way} {what} Avg") for way in ("Fwd", "Bwd") for what in ("Byts/b", "Pkts/b", "Blk Rate")),
    packet_count("Subflow Fwd Pkts", FWD),
    PAYLOADS[FWD].summary("Subflow Fwd Byts", "tot"),
    packet_count("Subflow Bwd Pkts", BWD),
    PAYLOADS[BWD].summary("Subflow Bwd Byts", "tot"),
    _window("Init Fwd Win Byts", "first", FWD),
    _window("Init Bwd Win Byts", "last", BWD),
    measure("Fwd Act Data Pkts", "packets", "forward packets with payload, except the flow's first", SENT,
            lambda f: f.tally("data_packets")[:, FWD], whole=True),
    HEADERS[FWD].summary("Fwd Seg Size Min", "min"),
    *_BURSTS.summaries("Active ", "Mean Std Max Min"),
    *LULLS.summaries("Idle ", "Mean Std Max Min"),
)
# fmt: on

CIC2018 = Profile(
    "cic2018", "What CICFlowMeter wrote for CSE-CIC-IDS2018, quirks included.", Rules.CIC, _FEATURES
)
