"""The columns of zeek-flowmeter, as HIKARI-2021 and RT-IoT2022 have them. Its quirks are kept."""

from collections.abc import Callable, Iterator

import numpy as np

from extractors.flows.flow import SECOND
from extractors.flows.tally import BOTH, BWD, FWD, RUN_BYTES, RUN_PACKETS, RUN_US, RUNS
from extractors.flows.view import Column, Flows
from extractors.profiles.feature import Feature, Profile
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
    PORT,
    REMOTE,
    SENT,
    WAYS,
    Control,
    Formula,
    Series,
    measure,
    packet_count,
    packet_rate,
    packets,
    payload,
    port,
    ratio,
    seconds,
)
from extractors.profiles.rules import Rules

_FIVE = "min max tot avg std"
_SIDES = ("fwd", "bwd", "flow")
_PROTOCOLS = ("tcp", "udp", "icmp")
# RT-IoT2022's services, by their ports over TCP and over UDP.
_SERVICES: dict[str, tuple[list[int], list[int]]] = {
    "-": ([], []),
    "dhcp": ([], [67, 68]),
    "dns": ([53], [53, 137, 5353, 5355]),
    "http": ([80, 81, 631, 1080, 3128, 8000, 8080, 8888], []),
    "irc": ([6666, 6667, 6668, 6669], []),
    "mqtt": ([1883], []),
    "ntp": ([], [123]),
    "radius": ([], [1812]),
    "ssh": ([22], []),
    "ssl": ([443, 563, 585, 614, 636, 989, 990, 992, 993, 995, 5223, 8883], []),
}


def _both_ways(name: str, unit: str, formula: str, control: Control, compute: Formula) -> Iterator[Feature]:
    """Declare a forward and a backward feature. `compute` gives a column for each."""
    for side in (FWD, BWD):
        yield measure(
            f"{_SIDES[side]}_{name}",
            unit,
            formula.format(WAYS[side]),
            (control, REMOTE)[side],
            lambda flows, side=side: compute(flows)[:, side],  # type: ignore[misc]
            whole="/" not in formula,
            bounds=PORT if "window" in name else (0.0, np.inf),
        )


def _flag(column: str, control: Control, holds: str = "") -> Feature:
    flag = holds or column
    compute: Formula = lambda f: f.tally("flag_counts")[:, :, FLAGS.index(flag)].sum(axis=1)  # noqa: E731
    return measure(
        f"flow_{column}_flag_count", "packets", f"packets with {flag}", control, compute, whole=True
    )


def _flag_by_side(flag: str) -> Iterator[Feature]:
    compute: Formula = lambda flows: flows.tally("flag_counts")[:, :, FLAGS.index(flag)]  # noqa: E731
    return _both_ways(f"{flag}_flag_count", "packets", f"{{}} packets with {flag}", CHOSEN, compute)


def _per_subflow(flows: Flows, amount: Callable[[Series, Flows], Column]) -> Column:
    subflows = 1 + flows.tally("pauses")
    return np.column_stack([amount(PAYLOADS[side], flows) / subflows for side in (FWD, BWD)])


def _per_bulk(flows: Flows, top: int, bottom: int) -> Column:
    bulk = flows.tally("bulk")
    return np.column_stack([ratio(bulk[:, side, top], bulk[:, side, bottom]) for side in (FWD, BWD)])


def _protocol(flows: Flows) -> Column:
    return np.select([flows["protocol"] == 6, flows["protocol"] == 17], [0, 1], 2)


def _service(flows: Flows) -> Column:
    """Zeek reads the payload. This goes by the port, once there is payload (over TCP, both ways)."""
    spoke, protocol, ports = flows["bytes"] > 0, _protocol(flows), flows.bwd("port")
    over_tcp, over_udp = (protocol == 0) & spoke.all(axis=1), (protocol == 1) & spoke.any(axis=1)
    fits = [
        over_tcp & np.isin(ports, tcp) | over_udp & np.isin(ports, udp) for tcp, udp in _SERVICES.values()
    ]
    return np.argmax(fits, axis=0)  # type: ignore[no-any-return]


_SUBFLOWS = "/ (1 + the gaps of over 1 s)"
_BULKS = "in {} runs of 5 or more payload packets /"
# fmt: off
_FIRST_WINDOWS = _both_ways("init_window_size", "bytes", "the TCP window of the first {} packet", CHOSEN,
                            lambda f: f.tally("first_window"))
_LAST_WINDOWS = _both_ways("last_window_size", "bytes", "the TCP window of the last {} packet", CHOSEN,
                           lambda f: f.tally("last_window"))
_FLOWMETER = (
    measure("flow_duration", "s", "from the first packet until both ends have closed", PACED, seconds),
    packet_count("fwd_pkts_tot", FWD),
    packet_count("bwd_pkts_tot", BWD),
    *_both_ways("data_pkts_tot", "packets", "{} packets with payload", SENT,
                lambda f: f.tally("data_packets")),
    packet_rate("fwd_pkts_per_sec", FWD),
    packet_rate("bwd_pkts_per_sec", BWD),
    measure("flow_pkts_per_sec", "1/s", "all packets / duration; 0 at zero duration", PACED,
            lambda f: ratio(packets(f), seconds(f))),
    measure("down_up_ratio", "", "backward / forward packets; 0 without forward packets", MIXED,
            lambda f: ratio(PAYLOADS[BWD].count(f), PAYLOADS[FWD].count(f))),
    *HEADERS[FWD].summaries("fwd_header_size_", "tot min max"),
    *HEADERS[BWD].summaries("bwd_header_size_", "tot min max"),
    _flag("FIN", CHOSEN),
    _flag("SYN", CHOSEN),
    _flag("RST", MIXED),
    *_flag_by_side("PSH"),
    _flag("ACK", MIXED),
    *_flag_by_side("URG"),
    _flag("CWR", CHOSEN, holds="ECE"),  # The tool swaps these two.
    _flag("ECE", CHOSEN, holds="CWR"),
    *(each for s in (FWD, BWD, BOTH) for each in PAYLOADS[s].summaries(f"{_SIDES[s]}_pkts_payload.", _FIVE)),
    *(each for s in (FWD, BWD, BOTH) for each in GAPS[s].summaries(f"{_SIDES[s]}_iat.", _FIVE)),
    measure("payload_bytes_per_second", "bytes/s", "all payload / duration; 0 at zero duration", PACED,
            lambda f: ratio(payload(f), seconds(f))),
    *_both_ways("subflow_pkts", "packets", "{} packets " + _SUBFLOWS, PACED,
                lambda f: _per_subflow(f, Series.count)),
    *_both_ways("subflow_bytes", "bytes", "{} payload " + _SUBFLOWS, PACED,
                lambda f: _per_subflow(f, Series.total)),
    *_both_ways("bulk_bytes", "bytes", f"payload {_BULKS} such runs", PACED,
                lambda f: _per_bulk(f, RUN_BYTES, RUNS)),
    *_both_ways("bulk_packets", "packets", f"packets {_BULKS} such runs", PACED,
                lambda f: _per_bulk(f, RUN_PACKETS, RUNS)),
    *_both_ways("bulk_rate", "bytes/s", f"payload {_BULKS} their time", PACED,
                lambda f: _per_bulk(f, RUN_BYTES, RUN_US) * SECOND),
    *BURSTS.summaries("active.", _FIVE),
    *LULLS.summaries("idle.", _FIVE),
    *_FIRST_WINDOWS,
    next(_LAST_WINDOWS),  # Neither dataset has the backward one.
)
_FROM_CONN_LOG = (
    port("id.orig_p", FWD),
    port("id.resp_p", BWD),
    Feature("proto", "", (0, len(_PROTOCOLS) - 1), "the transport protocol", *CHOSEN, _PROTOCOLS,
            compute=_protocol),
    Feature("service", "", (0, len(_SERVICES) - 1), "by the responder's port, once there is payload", *SENT,
            tuple(_SERVICES), compute=_service),
)
# fmt: on

HIKARI2021 = Profile(
    "hikari2021",
    "What zeek-flowmeter writes, under the columns of HIKARI-2021.",
    Rules.ZEEK,
    (port("originp", FWD), port("responp", BWD), *_FLOWMETER),
)
RTIOT2022 = Profile(
    "rtiot2022",
    "What zeek-flowmeter writes, under the columns of RT-IoT2022.",
    Rules.ZEEK,
    _FROM_CONN_LOG + _FLOWMETER,
)
