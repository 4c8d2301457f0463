from itertools import permutations

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_Router_Alert, fragment
from scapy.layers.inet6 import (
    IPv6ExtHdrDestOpt,
    IPv6ExtHdrFragment,
    IPv6ExtHdrHopByHop,
    IPv6ExtHdrRouting,
    fragment6,
)
from scapy.layers.l2 import ARP, GRE
from scapy.layers.ppp import PPPoE
from scapy.layers.vxlan import VXLAN

from tests.extractors.factories import (
    CLIENT,
    ETHER,
    SERVER,
    conversation,
    counts,
    flows,
    frames,
    ip,
    measure,
    only,
    tcp,
    udp,
)
from tests.extractors.samples import WRAPPERS

IPV6 = ("2001:db8::9", "2001:db8::2")


def at_once(packets):
    return [(n / 10_000, packet) for n, packet in enumerate(packets)]


@pytest.mark.parametrize("hosts", [(CLIENT, SERVER), IPV6])
@pytest.mark.parametrize("name", WRAPPERS)
def test_every_link_and_tunnel_gives_the_inner_flow(name, hosts):
    link_type, wrap = WRAPPERS[name]
    table, report = measure(frames([(t, wrap(p)) for t, p in conversation(hosts=hosts)], link_type))
    (flow,) = table.to_dicts()
    assert (flow["src_ip"], flow["dst_ip"], flow["dst_port"]) == (*hosts, 80)
    assert counts(flow) == (5, 3, 100, 200)
    assert report.notes() == ["Read 8 frames into 1 flow."]


def test_what_is_skipped_is_counted_by_reason():
    bad_offset = ip() / TCP(dataofs=2)
    skipped = frames([(0, ETHER / ARP()), (1, ETHER / ARP()), (2, bad_offset)])
    skipped += frames([(3, tcp("S"))], snap=40) + frames([(4, bytes(60))], link_type=127)
    table, report = measure(skipped)
    assert table.is_empty()
    assert set(report.notes()) == {
        "Read 5 frames into 0 flows.",
        "Skipped 2 frames: not IP (ARP, for example).",
        "Skipped 1 frame: malformed headers.",
        "Skipped 1 frame: cut off inside the headers.",
        "Skipped 1 frame: unsupported link type 127.",
    }


def test_padding_is_not_payload():
    assert counts(only([(0, bytes(ETHER / tcp("S")) + bytes(6))])) == (1, 0, 0, 0)
    padded = b"\x00\x21" + bytes(tcp("A", 6))
    assert counts(only([(0, ETHER / PPPoE(len=42) / padded)])) == (1, 0, 0, 0)


@pytest.mark.parametrize(("hosts", "snap"), [((CLIENT, SERVER), 54), (IPV6, 74)])
def test_a_short_snap_length_changes_nothing(hosts, snap):
    talk = conversation(hosts=hosts)
    assert measure(frames(talk, snap=snap))[0].equals(measure(frames(talk))[0])


@pytest.mark.parametrize("header", [ip(len=0), ip(*IPV6, plen=0)])
def test_segmentation_offload_leaves_a_length_of_zero(header):
    table, _ = measure(frames([(0, header / TCP(flags="A") / bytes(9000))], snap=96))
    assert table["fwd_bytes"].to_list() == [9000]


def test_options_and_extension_headers_are_not_payload():
    chain = (
        ip(*IPV6) / IPv6ExtHdrHopByHop() / IPv6ExtHdrRouting() / IPv6ExtHdrFragment() / IPv6ExtHdrDestOpt()
    )
    for header in (chain, ip(options=[IPOption_Router_Alert()])):
        flow = only([(0, header / UDP(sport=7, dport=9) / bytes(33))])
        assert (flow["protocol"], flow["dst_port"], flow["fwd_bytes"]) == (17, 9, 33)


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_fragments_join_their_flow_in_any_order(order):
    big = UDP(sport=7, dport=9) / bytes(3000)
    for pieces in (fragment(ip() / big, 1200), fragment6(ip(*IPV6) / IPv6ExtHdrFragment() / big, 1280)):
        timed = at_once(pieces[n] for n in order)
        assert (only(timed)["dst_port"], *counts(only(timed))) == (9, 3, 0, 3000, 0)
        assert counts(only(timed, "rtiot2022")) == (1, 0, 3000, 0)


def test_a_syn_in_eight_byte_fragments_is_a_syn():
    flow = only(at_once(fragment(tcp("S"), 8)))
    assert (flow["dst_port"], flow["syn_seen"], flow["fwd_bytes"]) == (80, 1, 0)


def test_a_fragmented_tunnel_gives_the_packet_inside():
    outer = ip("192.0.2.1", "192.0.2.2") / GRE() / tcp("PA", 1460)
    flow = only(at_once(fragment(outer, 1480)))
    assert (flow["src_ip"], *counts(flow)) == (CLIENT, 1, 0, 1460, 0)


def test_fragments_that_never_come_together_are_still_traffic():
    stray = bytearray(bytes(ETHER / ip(proto=17, frag=100, flags="MF") / bytes(64)))
    flood = [(n / 1e4, bytes(stray[:18] + n.to_bytes(2) + stray[20:])) for n in range(10_000)]
    assert (only(flood)["dst_port"], *counts(only(flood))) == (0, 10_000, 0, 640_000, 0)
    assert (
        "Skipped 10,000 frames: fragments of incomplete" in measure(frames(flood), "rtiot2022")[1].notes()[1]
    )


def test_a_tunnel_that_holds_no_ip_is_a_flow_itself():
    flow = only([(0, ip() / UDP(sport=5, dport=4789) / VXLAN(flags=8) / ETHER / ARP())])
    assert (flow["src_ip"], flow["dst_port"]) == (CLIENT, 4789)


def test_a_ping_and_its_reply_are_one_flow_but_two_errors_are_not():
    ping = only([(0, ip() / ICMP() / b"abc"), (0.1, ip(back=True) / ICMP(type=0) / b"abc")])
    assert (ping["src_port"], ping["dst_port"], ping["service"], *counts(ping)) == (8, 0, "icmp", 1, 1, 3, 3)
    assert len(flows([(0, ip() / ICMP(type=3, code=3)), (1, ip(back=True) / ICMP(type=3, code=3))])) == 2


@pytest.mark.parametrize("hosts", [(CLIENT, SERVER), IPV6])
@pytest.mark.parametrize("delay", [0, 0.00002, 0.001])
def test_a_mirror_ports_copies_are_dropped(hosts, delay):
    talk = conversation(hosts=hosts)
    doubled = frames((t + later, p) for t, p in talk for later in (0, delay))
    table, report = measure(doubled)
    assert table.equals(measure(frames(talk))[0])
    assert report.notes()[1] == "Skipped 8 frames: duplicates, as from a mirror port."
    assert measure(doubled, keep_duplicates=True)[0]["fwd_bytes"].sum() == 200


def test_a_copy_that_crossed_a_router_is_dropped():
    packet = udp()
    routed = IP(bytes(packet))
    routed.ttl, routed.chksum = 63, None
    assert only([(0, packet), (0.0001, routed)])["fwd_packets"] == 1


def test_real_repeats_are_kept():
    data, ack = tcp("PA", 50, hosts=IPV6), tcp("A", hosts=IPV6)
    assert only([(0, data), (0.2, data)])["fwd_packets"] == 2
    assert only(at_once([ack, ack, ack]))["fwd_packets"] == 3
    assert only(at_once([tcp("PA", 50), tcp("PA", 50)]))["fwd_packets"] == 2  # The IP id differs.


def test_a_flood_of_identical_packets_is_not_halved():
    assert only(at_once([bytes(ETHER / udp())] * 1000))["fwd_packets"] == 999
