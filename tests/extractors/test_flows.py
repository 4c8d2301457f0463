import math

import numpy as np
import polars as pl
import pytest

from extractors.frames import Frames
from extractors.meter import FlowMeter
from extractors.profiles import PROFILES
from tests.extractors.factories import (
    CLIENT,
    ETHER,
    SERVER,
    START_US,
    conversation,
    counts,
    flows,
    frames,
    measure,
    only,
    tcp,
    udp,
    unreachable,
)

YEARS = 10 * 365 * 86_400
HANDSHAKE = [(0, tcp("S")), (0.1, tcp("SA", back=True)), (0.2, tcp("A"))]


def column(name, timed, **options):
    return [flow[name] for flow in flows(timed, **options)]


def test_a_connections_features():
    flow = only(conversation())
    assert (
        flow.items() >= {"duration": 0.07, "max_gap": 0.01, "service": "web", "outcome": "answered"}.items()
    )
    assert (
        flow.items() >= {"fwd_data_packets": 1, "syn_seen": 1, "continued": 0, "end_reason": "closed"}.items()
    )


@pytest.mark.parametrize(
    ("packets", "outcome"),
    [
        ([tcp("S")], "silent"),
        ([tcp("A"), tcp("A")], "silent"),
        ([tcp("S"), tcp("RA", back=True)], "refused"),
        ([tcp("PA", 9), tcp("R", 9, back=True)], "refused"),
        ([tcp("S"), unreachable(tcp("S"), code=13)], "refused"),
        ([udp(), unreachable(udp())], "refused"),
        ([udp(), unreachable(udp(ports=(1, 2)))], "silent"),
        ([udp(), unreachable(udp(), code=4)], "silent"),
        ([tcp("S"), tcp("SA", back=True), tcp("R")], "accepted"),
        ([tcp("S"), tcp("SA", back=True), tcp("R", back=True)], "accepted"),
        ([tcp("S"), tcp("A")], "accepted"),
        ([udp(), udp(back=True)], "answered"),
    ],
)
def test_outcomes(packets, outcome):
    assert column("outcome", enumerate(packets))[0] == outcome


def test_the_opening_is_the_first_three_seconds():
    flow = only([*HANDSHAKE, (3, tcp("PA", 10)), (3.001, tcp("PA", 5)), (4, tcp("PA", 70, back=True))])
    assert (flow["opening_outcome"], flow["opening_fwd_bytes"], flow["opening_bwd_bytes"]) == (
        "accepted",
        10,
        0,
    )
    assert (flow["outcome"], flow["fwd_bytes"], flow["bwd_bytes"]) == ("answered", 15, 70)


@pytest.mark.parametrize(
    ("start", "packet", "limit"),
    [
        ([(0, udp())], udp(), 60),
        ([(0, udp(ports=(5, 53)))], udp(ports=(5, 53)), 10),
        ([(0, tcp("S")), (3, tcp("S"))], tcp("S"), 5),
        (conversation(-0.06)[:-1], tcp("A"), 5),
        (HANDSHAKE, tcp("A"), 120),
    ],
)
def test_time_outs(start, packet, limit):
    assert len(flows([*start, (limit, packet)])) == 1
    assert len(flows([*start, (limit + 0.001, packet)])) == 2


def test_a_new_syn_reuses_the_port_and_a_retry_does_not():
    syns = [(0, tcp("S", seq=1)), (1, tcp("S", seq=1)), (2, tcp("S", seq=2))]
    assert column("fwd_packets", syns) == [2, 1]
    assert column("end_reason", [*conversation(), *conversation(1)]) == ["closed", "closed"]


@pytest.mark.parametrize("profile", ["sensor", "hikari2021", "rtiot2022"])
def test_a_one_packet_flow_is_kept_and_all_its_values_are_finite(profile):
    for packet in (tcp("S"), tcp("SA", back=True), udp(0)):
        flow = only([(0, packet)], profile)
        for feature in PROFILES[profile].features:
            value = flow[feature.name]
            assert value in feature.categories or (math.isfinite(value) and value >= 0)


@pytest.mark.parametrize("flags", ["A", "F", "FPU", "", None])
@pytest.mark.parametrize("source_port", [53, 80])
def test_a_scan_from_a_servers_port_is_booked_to_the_scanner(flags, source_port):
    scan = []
    for n in range(5):
        ports = (source_port, 40_000 + n)
        probe, reply = (udp(9, back, ports) for back in (False, True))
        if flags is not None:
            probe, reply = tcp(flags, ports=ports), tcp("R", back=True, ports=ports)
        scan += [(n, probe), (n + 0.1, reply)]
    assert set(column("src_ip", scan)) == {CLIENT}
    assert column("ports_tried", scan) == [5] * 5


def test_a_capture_that_starts_in_mid_connection_finds_the_client():
    assert only([(0, tcp("SA", back=True)), (1, tcp("A"))])["src_ip"] == CLIENT
    flow = only([(0, tcp("PA", 900, back=True)), (1, tcp("A")), (2, tcp("PA", 30))])
    assert (flow["src_ip"], flow["syn_seen"], *counts(flow)) == (CLIENT, 0, 2, 1, 30, 900)


@pytest.mark.parametrize("pause", [121, 2 * 3600])
def test_direction_survives_when_the_server_speaks_first_after_a_pause(pause):
    for start, late in ((HANDSHAKE, tcp("PA", 9, back=True)), ([(0, udp())], udp(back=True))):
        first, second = flows([*start, (pause, late)])
        assert (first["continued"], second["continued"]) == (0, 1)
        assert (second["src_ip"], second["fwd_packets"], second["bwd_packets"]) == (CLIENT, 0, 1)


def test_a_long_connection_is_cut_at_the_maximum_age_and_keeps_its_direction():
    ports = (80, 40_000)  # The ports alone would say otherwise.
    talk = [(0, tcp("S", ports=ports)), *((t, tcp("PA", 9, t % 2, ports)) for t in range(1, 300))]
    assert column("src_ip", talk) == [CLIENT] * 3
    assert column("end_reason", talk) == ["max_age", "max_age", "end_of_input"]
    assert max(column("duration", talk)) == 120


def test_loopback_has_two_directions():
    assert counts(only(conversation(hosts=("127.0.0.1", "127.0.0.1")))) == (5, 3, 100, 200)


@pytest.mark.parametrize("profile", ["sensor", "rtiot2022"])
def test_packets_out_of_order_give_no_negative_time(profile):
    table, report = measure(frames([(1, udp()), (3, udp()), (0.5, udp(back=True)), (2, udp())]), profile)
    assert table.height == 1
    assert min(table.select(pl.col(pl.Float64)).row(0)) >= 0
    assert "2 packets came out of time order." in report.notes()


@pytest.mark.parametrize("jump", [YEARS, -YEARS, -30])
def test_a_clock_jump_neither_stalls_nor_merges(jump):
    table, report = measure(frames([(0, udp()), (1, udp()), (jump, udp()), (jump + 1, udp())]))
    assert table.select("fwd_packets", "duration", "repeats_10m").rows() == [(2, 1, 1)] * 2
    assert ("The clock jumped back 1 time." in report.notes()) == (jump < 0)


def test_a_clock_that_keeps_leaping_between_its_extremes_does_not_overflow():
    (frame,) = frames([(0, udp())])
    table, _ = measure([(n % 2 << 62, *frame[1:]) for n in range(200)])
    assert table["fwd_packets"].to_list() == [1] * 200


def test_a_flood_ends_the_oldest_flows_early_and_loses_none():
    syn = bytes(ETHER / tcp("S"))
    flood = [(n / 1e5, syn[:26] + (n + 1).to_bytes(4) + syn[30:]) for n in range(5000)]
    table, report = measure(frames(flood), max_flows=1000)
    assert table["end_reason"].to_list() == ["evicted"] * 4000 + ["end_of_input"] * 1000
    assert table["src_ip"].n_unique() == table["service_sources"].max() == 5000
    assert "The flow table was full: 4,000 flows ended early." in report.notes()


def test_a_capture_of_one_direction_says_so():
    talks = [step for n in range(5) for step in conversation(n, ports=(40_000 + n, 80))]
    forward = [(t, packet) for t, packet in talks if packet.src == CLIENT]
    assert measure(frames([*forward, (9, udp()), (9.1, udp(back=True))]))[1].sees_one_direction
    assert "one direction only" in measure(frames(forward))[1].notes()[-1]
    assert not measure(frames(talks))[1].sees_one_direction


def test_flows_end_on_a_quiet_link_when_the_clock_is_moved_on():
    meter = FlowMeter(max_flows=16)
    meter.feed(Frames.of(frames([(0, tcp("S", ports=(1, 2))), *conversation(), (0.1, udp())])))
    heights = []
    for second in range(1, 70):
        meter.advance(START_US + second * 1_000_000)
        heights.append(meter.take().height)
    first, last = np.flatnonzero(heights) + 1
    assert sum(heights) == 3
    assert first <= 9 and 60 < last <= 65


def test_context_counts_flows_that_began_just_after():
    scan = [(t, tcp("S", ports=(5, port), hosts=(CLIENT, SERVER))) for port, t in enumerate((0, 5, 5.001))]
    assert column("ports_tried", scan) == [2, 3, 3]
