import gzip
import shutil
import stat
import subprocess
from pathlib import Path

import polars as pl
import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP, fragment
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Dot1Q, Ether
from scapy.layers.vxlan import VXLAN
from scapy.utils import RawPcapReader, wrpcap

from extractors.extraction import Extraction
from extractors.packets.packet import COPY, SKIP_REASONS
from extractors.selection import Selection
from sensor import ingest, wireshark
from storage import queries
from storage.store import Store
from tests.sensor.factories import START, certify, rule_model, sql

LINK = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
OUT, BACK = IP(src="10.0.0.9", dst="10.0.0.1"), IP(src="10.0.0.1", dst="10.0.0.9")
needs_tshark = pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")


def timed(packets, at=0.0):
    packets = [packet.copy() for packet in packets]
    for number, packet in enumerate(packets):
        packet.time = round(START.timestamp() + at + 0.001_001 * (number + 1), 6)
    return packets


def probes(count):
    """Flows that the rule model calls Probe: two bytes out, and a reply."""
    ways = (
        (OUT / UDP(sport=4000, dport=n) / b"hi", BACK / UDP(sport=n, dport=4000)) for n in range(1, count + 1)
    )
    return [LINK / packet for both in ways for packet in both]


def contents(path):
    with RawPcapReader(str(path)) as reader:
        return [content for content, _ in reader]


def load(store, *paths):
    model = rule_model()
    ingest.ingest(store, model, Extraction([Path(path) for path in paths]), ingest.Ingested())
    certify(store)


def test_an_incident_is_gathered_from_all_its_captures_and_nothing_else(store, db, flowcert):
    scan, other = probes(12), LINK / OUT / TCP(dport=443)
    wrpcap("a.pcap", timed([other, *scan[:11]]))  # The sixth reply is in the next file.
    wrpcap("b\x1b[2J.pcap", timed([*scan[11:], other], at=1))
    load(store, "a.pcap", "b\x1b[2J.pcap")
    Path("again.gz").write_bytes(gzip.compress(Path("a.pcap").read_bytes()))
    with store.write() as writing:  # The same packets under another hash.
        writing.exec_driver_sql(
            "INSERT INTO captures (capture_id, sensor, profile, path) "
            f"VALUES (9, 'default', 'sensor', '{Path('again.gz').absolute()}')"
        )

    assert "24 packets of 12 flows" in flowcert("packets", 1, "-o", "all.pcap", "--db", db).err
    assert contents("all.pcap") == list(map(bytes, scan))
    assert not Path("all.pcap").stat().st_mode & stat.S_IRWXO
    [(flow_id,)] = sql(store, "SELECT flow_id FROM verdicts WHERE dst_port = 6")
    flowcert("packets", flow_id.upper(), "-o", "one.pcap", "--db", db)
    assert contents("one.pcap") == list(map(bytes, scan[10:12]))

    flowcert("packets", 1, "-o", "a.pcap", "--db", db).assert_one_line("exists already")
    flowcert("packets", 7, "-o", "none.pcap", "--db", db).assert_one_line("no incident 7")
    Path("b\x1b[2J.pcap").unlink()
    said = flowcert("packets", 1, "-o", "some.pcap", "--db", db).err
    assert "13 packets of 24 could not be found" in said and r"b\x1b[2J.pcap is no longer on disk" in said
    Path("again.gz").unlink()
    wrpcap("a.pcap", timed(scan, at=600))  # A ring has used the name again.
    flowcert("packets", 1, "-o", "none.pcap", "--db", db).assert_one_line("cannot be found")
    assert not Path("none.pcap").exists()


def test_each_flow_gets_its_own_frames(tmp_path):
    tunnel = IP(src="192.0.2.1", dst="192.0.2.2") / UDP(sport=5, dport=4789) / VXLAN(flags=8) / LINK
    pieces = fragment(IP(src="10.0.0.9", dst="10.0.0.1", id=7) / UDP(sport=1, dport=53) / bytes(3000))
    conversations = [
        [OUT / TCP(seq=1), BACK / TCP(sport=80, dport=20, flags="RA")],
        [OUT / TCP(seq=2)],  # The same ports again.
        [pieces[2], pieces[0], pieces[1]],
        fragment(IP(src="10.0.0.9", dst="10.0.0.1", id=8) / UDP(sport=2, dport=53) / bytes(3000))[1:],
        [tunnel / OUT / TCP(dport=22)],
        fragment(tunnel / OUT / UDP(sport=3, dport=9) / bytes(2000)),
        [OUT / ICMP(type=8), BACK / ICMP(type=0)],
        [OUT / ICMP(type=3, code=3)],
        [BACK / ICMP(type=3, code=3)],
        [IPv6(src="fd00::9", dst="fe80::8000:0:0:1") / UDP(sport=4, dport=9)],
    ]
    frames = [LINK / Dot1Q(vlan=5) / packet for packets in conversations for packet in packets]
    wrpcap(str(path := tmp_path / "mixed.pcap"), timed(frames))
    flows = pl.concat(Extraction(path)).sort("first_seen")
    owners = [row for row, packets in enumerate(conversations) for _ in packets]
    for row in range(len(conversations)):
        wanted = [number for number, owner in enumerate(owners) if owner == row]
        assert Selection(flows[row]).find(path)["number"].to_list() == wanted
    assert Selection(flows).find(path)["flow"].to_list() == owners


def test_captures_of_every_format_give_up_the_packets_that_were_counted(corpus):
    paths = [path for path in (corpus / "captures/formats").glob("*/**/*") if path.is_file()]
    checked = 0
    for path in paths:
        extraction = Extraction(path)
        flows = pl.concat(extraction)
        if len(flows):
            skipped = extraction.report.skipped
            spare = len(Selection(flows).find(path)) - (extraction.report.frames - skipped.total())
            assert 0 <= spare <= skipped[SKIP_REASONS[COPY]], path  # A mirror's copies may come along.
            checked += 1
    assert checked > 30


@needs_tshark
def test_tshark_reads_mixed_link_types_and_follows_the_filters(sqlite_db, flowcert):
    def tshark(path, display_filter):
        command = ["tshark", "-nr", path, "-Y", display_filter, "-Tfields", "-eudp.dstport"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()

    wrpcap("ethernet.pcap", timed(probes(6)) + timed(probes(1), at=5000))
    wrpcap("raw.pcap", timed([packet[IP] for packet in probes(12)[12:]], at=1), linktype=101)
    with Store.open(sqlite_db, create=True) as store:
        load(store, "ethernet.pcap")
        load(store, "raw.pcap")
        with store.read() as db:
            [incident] = queries.incidents(db, queries.Filter())
            *_, first = queries.flows(db, queries.Filter())
    flowcert("packets", 1, "-o", "all.pcap", "--db", sqlite_db)
    assert tshark("all.pcap", wireshark.for_incident(incident))[::2] == [str(port) for port in range(1, 13)]
    assert tshark("ethernet.pcap", wireshark.for_flow(first)) == ["1", "4000"]
