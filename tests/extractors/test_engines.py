import gzip
import os
import shutil
import subprocess
from collections import Counter

import polars as pl
import pytest
from scapy.layers.inet import fragment

from extractors.errors import ExtractionError
from extractors.extraction import Extraction
from extractors.profiles import PROFILES
from tests.extractors.factories import conversation, frames, pcap, pcapng, table, tcp, udp

REQUEST = b"GET / HTTP/1.1\r\nHost: shop.example\r\nUser-Agent: test\r\n\r\n"
SIZES = ["community_id", "src_ip", "dst_ip", "fwd_packets", "bwd_packets", "fwd_bytes", "bwd_bytes"]
TSHARK_FIELDS = ["frame.protocols", "tcp.len", "udp.length"]
IP_LAYERS = {"ip", "ipv6"}
# Where this count of tshark's fields is not a count of the traffic: our packets and payload less its.
DEFINED_OTHERWISE = {
    "erspan.pcap": (-39, 0),  # Further fragments of the tunnel, which hold no further packet.
    "ipv4_fragmented-3.pcap": (0, 5 * 1480 - 20),  # It gives no length for an incomplete datagram,
    "ipv6-fragmented-dns.pcap": (0, 350 - 8),
    "ipv6-mobility-dst-opts.pcap": (-1, 4),  # nor past a bad option. One header overruns its packet.
}


@pytest.fixture(scope="module")
def formats(corpus):
    folder = corpus / "captures/formats"
    listed = pl.read_csv(folder / "sources.csv").select("file", "packets")
    assert listed.height == 50
    return {folder / name: packets for name, packets in listed.rows()}


def write(path, content):
    path.write_bytes(content)
    return path


def tshark_totals(rows):
    """IP frames, and the payload of each frame's innermost TCP or UDP header that is no ICMP quote."""
    totals = Counter()
    for protocols, *lengths in rows:
        layers = protocols.split(":")
        totals["packets"] += bool(IP_LAYERS & set(layers))
        last = [layer for layer in layers if layer in {"tcp", "udp", *IP_LAYERS}][-1:]
        if last in (["tcp"], ["udp"]) and not {"icmp", "icmpv6"} & set(layers):
            totals["payload"] += int(lengths[0]) if last == ["tcp"] else int(lengths[1]) - 8
    return totals


def test_totals_agree_with_tshark(formats, tmp_path):
    if not shutil.which("tshark"):
        pytest.skip("tshark is not installed")
    subprocess.run(["mergecap", "-a", "-I", "none", "-w", tmp_path / "all", *formats], check=True)
    command = ["tshark", "-r", tmp_path / "all", "-T", "fields", "-E", "occurrence=l"]
    printed = subprocess.check_output([*command, *(f"-e{field}" for field in TSHARK_FIELDS)], text=True)
    rows = [line.split("\t") for line in printed.splitlines()]
    assert len(rows) == sum(formats.values())
    differences = {}
    for path, count in formats.items():
        theirs, rows = tshark_totals(rows[:count]), rows[count:]
        flows = table(Extraction(path, keep_duplicates=True))
        with_ports = flows.filter(pl.col("protocol").is_in([6, 17]))
        packets = flows["fwd_packets"].sum() + flows["bwd_packets"].sum()
        payload = with_ports["fwd_bytes"].sum() + with_ports["bwd_bytes"].sum()
        if (packets, payload) != (theirs["packets"], theirs["payload"]):
            differences[path.name] = (packets - theirs["packets"], payload - theirs["payload"])
    assert differences == DEFINED_OTHERWISE


@pytest.mark.parametrize("profile", ["sensor", "cic2018"])
def test_scapy_agrees_exactly(formats, profile):
    for path in formats:
        native, scapy = (Extraction(path, profile, engine, max_flows=99) for engine in ("native", "scapy"))
        assert table(scapy).equals(table(native)), path
        assert scapy.report == native.report


def test_nfstream_agrees_or_says_what_it_cannot_read(formats):
    agreed = refused = 0
    for path in formats:
        extraction = Extraction(path, engine="nfstream")
        try:
            ours = table(extraction).sort("community_id", "first_seen")
        except ExtractionError as error:
            assert "link type" in str(error), path
            refused += 1
            continue
        if not any("NFStream cannot read" in note for note in extraction.report.notes()):
            native = table(Extraction(path)).sort("community_id", "first_seen")
            assert ours[SIZES].equals(native[SIZES]), path
            for time in ("first_seen", "last_seen"):
                assert (ours[time] - native[time]).dt.total_microseconds().is_between(-999, 999).all(), path
            agreed += 1
    assert (agreed, refused) == (36, 6)  # Of the other 8, it says which part it cannot read.


@pytest.mark.parametrize("profile", PROFILES)
def test_nfstream_serves_every_profile_and_names_applications(tmp_path, profile):
    talk = conversation()
    talk[3] = (talk[3][0], tcp("PA", seq=3) / REQUEST)
    talk += conversation(1, ports=(40_001, 7777))
    path = write(tmp_path / "web.gz", gzip.compress(pcapng(frames(talk))))
    cpus = os.sched_getaffinity(0)
    flows = table(Extraction(path, profile, "nfstream"))
    assert flows.drop("application", "server_name").equals(table(Extraction(path, profile)))
    labels = flows.filter(src_ip="10.0.0.9").select("dst_port", "application", "server_name")
    assert sorted(labels.rows()) == [(80, "HTTP", "shop.example"), (7777, None, None)]
    assert os.sched_getaffinity(0) == cpus


def test_nfstream_says_what_it_missed(tmp_path):
    timed = [(9, udp()), *((0, piece) for piece in fragment(udp(3000))), (10, udp())]
    extraction = Extraction(write(tmp_path / "cut", pcap(frames(timed))[:-5]), engine="nfstream")
    assert table(extraction)["fwd_packets"].sum() == 2
    notes = " ".join(extraction.report.notes())
    assert "Read 4 frames" in notes and "Skipped 2 frames: IP that NFStream cannot read" in notes
    assert "ends in the middle" in notes and "clock that steps back" in notes
