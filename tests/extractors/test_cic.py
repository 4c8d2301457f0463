import numpy as np
import polars as pl
import pytest
from scapy.layers.inet import ICMP

from extractors.extraction import Extraction
from extractors.layouts import laid_out
from tests.extractors.factories import CLIENT, SERVER, flows, frames, ip, measure, only, tcp, udp
from tests.extractors.vector import VECTOR

KEY = ["Src IP", "Src Port", "Dst IP", "Dst Port", "Protocol", "Timestamp", "Flow Duration", "Flow IAT Max"]
FLAGS = [f"{flag} Flag Cnt" for flag in ("FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE")] + [
    "CWE Flag Count"
]


def comparable(rows):
    return rows.filter(pl.col("Protocol") != 0, ~pl.col("Src IP").str.contains(":")).sort(KEY)


def test_it_equals_the_real_tools_output(corpus):
    compared = 0
    for path in sorted(corpus.glob("reference/cicflowmeter-2018-03/*.csv")):
        if path.stem == "sll":  # The tool cannot read it.
            continue
        extraction = Extraction(corpus / f"reference/inputs/{path.stem}.pcap", "cic2018")
        ours = pl.concat(laid_out(batch, extraction.profile, ".csv") for batch in extraction)
        theirs = pl.read_csv(path, infer_schema=False)
        assert ours.columns == theirs.columns
        numbers = [name for name, kind in ours.schema.items() if kind.is_numeric()]
        ours, theirs = (comparable(rows.cast(dict.fromkeys(numbers, pl.Float64))) for rows in (ours, theirs))
        assert ours.drop(numbers).equals(theirs.drop(numbers)), path
        np.testing.assert_allclose(ours[numbers].to_numpy(), theirs[numbers].to_numpy(), rtol=1e-9)
        compared += ours.height
    assert compared == 1593


def test_the_specifications_vector():
    first, second = flows(VECTOR, "cic2018")
    expected = {
        "Flow Duration": 6_000_600,
        "Tot Fwd Pkts": 5,
        "Tot Bwd Pkts": 2,
        "TotLen Fwd Pkts": 150,
        "TotLen Bwd Pkts": 200,
        "Fwd Header Len": 168,
        "Bwd Header Len": 72,
        "Pkt Len Mean": 43.75,
        "Pkt Size Avg": 50,
        "Down/Up Ratio": 0,
        "Init Fwd Win Byts": 29200,
        "Init Bwd Win Byts": 227,
        "Fwd Act Data Pkts": 2,
        "Fwd Seg Size Min": 32,
        "Active Mean": 500,
        "Idle Mean": 6_000_000,
    }
    assert first.items() >= expected.items()
    assert [name for name in FLAGS if first[name]] == ["PSH Flag Cnt"]
    assert [name for name in FLAGS if second[name]] == ["ACK Flag Cnt", "URG Flag Cnt"]
    assert (second["src_ip"], second["Flow Duration"], second["Init Bwd Win Byts"]) == (SERVER, 100, 237)


def test_one_packet_flows_are_dropped_and_counted():
    table, report = measure(frames([(n, tcp("S", ports=(9, n))) for n in range(3)]), "cic2018")
    assert table.is_empty()
    assert "Dropped 3 one-packet flows, as CICFlowMeter does." in report.notes()


@pytest.mark.parametrize("late", [121, 90_000])
def test_after_the_time_out_the_first_packet_is_forward_whichever_way_it_went(late):
    flow = only([(0, udp()), (late, udp(7, back=True)), (late + 1, udp(9, back=True))], "cic2018")
    assert (flow["src_ip"], flow["TotLen Fwd Pkts"], flow["TotLen Bwd Pkts"]) == (CLIENT, 7, 9)


def test_its_other_quirks():
    assert only([(1, udp()), (0, udp())], "cic2018")["Flow Duration"] == -1_000_000
    instant = only([(0, tcp("S")), (0, tcp("R", back=True))], "cic2018")
    assert np.isnan(instant["Flow Byts/s"]) and np.isinf(instant["Flow Pkts/s"])
    loopback = [(n, udp(back=n % 2, hosts=("127.0.0.1",) * 2)) for n in range(4)]
    assert [flow["Tot Bwd Pkts"] for flow in flows(loopback, "cic2018")] == [0, 0]
    ping = only([(0, ip() / ICMP() / b"abc"), (1, ip(back=True) / ICMP(type=0))], "cic2018")
    assert (ping["Protocol"], ping["TotLen Fwd Pkts"], ping["Init Fwd Win Byts"]) == (0, 0, -1)
    errors = only([(n, ip(back=True) / ICMP(type=3) / udp(20)) for n in range(2)], "cic2018")
    assert (errors["src_ip"], errors["Dst Port"], errors["TotLen Fwd Pkts"]) == (SERVER, 9999, 40)
