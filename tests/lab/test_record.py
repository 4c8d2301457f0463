import csv
import io
import lzma

import pytest
from scapy.layers.inet import IP, TCP, UDP
from scapy.utils import rdpcap

from lab import manifest, servers
from lab.benign import clients, sockets
from lab.record import CAPTURES, SCENARIOS, record
from lab.scenario import Scenario


def errand(stage):
    """One request and one log line."""
    client, server = stage.host("10.0.0.1"), stage.host("10.0.0.2")
    servers.application(server)
    stage.at(0, client, clients.fetch, server.address, 8000, ["/api?bytes=5000"])
    stage.at(0, client, sockets.emit, server.address, 514, 300, spread=0)


def missing_server(stage):
    stage.at(0, stage.host("10.0.0.1"), clients.fetch, stage.host("10.0.0.2").address, 8000, ["/"])


def test_the_manifest_matches_the_scenarios_and_the_files(tmp_path):
    for scenario in SCENARIOS.values():
        manifest.enter(scenario, tmp_path / "manifest.csv")

    assert (CAPTURES / "manifest.csv").read_text() == (tmp_path / "manifest.csv").read_text()
    assert {path.name for path in CAPTURES.glob("*.xz")} == {scenario.file for scenario in SCENARIOS.values()}


@pytest.mark.usefixtures("privileged")
def test_a_recording_keeps_lengths_but_no_payload_and_a_failed_one_is_left_out(tmp_path):
    assert not record([Scenario("errand", errand), Scenario("broken", missing_server)], tmp_path)

    [row] = csv.DictReader((tmp_path / "manifest.csv").read_text().splitlines())
    assert [path.name for path in tmp_path.glob("*.xz")] == [row["file"]]
    packets = rdpcap(io.BytesIO(lzma.decompress((tmp_path / row["file"]).read_bytes())))
    assert {packet[IP].src for packet in packets} == {"10.0.0.1", "10.0.0.2"}
    assert all(packet.wirelen == 14 + packet[IP].len <= 1514 for packet in packets)
    assert not any(packet[layer].payload for layer in (TCP, UDP) for packet in packets[layer])
    assert [packet[UDP].len for packet in packets[UDP]] == [8 + 300]
    replies = [packet for packet in packets[TCP] if packet.sport == 8000]
    assert 5000 < sum(packet.wirelen - len(packet) for packet in replies) < 5200
