import zipfile

import numpy as np
import polars as pl
import pytest

from extractors.extraction import Extraction
from extractors.profiles import PROFILES
from tests.extractors.factories import CLIENT, SERVER, conversation, flows, only, table, tcp, udp
from tests.extractors.vector import VECTOR

c = pl.col
PACKETS = c("fwd_pkts_tot") + c("bwd_pkts_tot")
# Pairs of expressions that are equal in every row.
IDENTITIES = [
    (c("flow_pkts_payload.tot"), c("fwd_pkts_payload.tot") + c("bwd_pkts_payload.tot")),
    (c("flow_pkts_payload.tot"), c("flow_pkts_payload.avg") * PACKETS),
    (c("flow_pkts_payload.max"), pl.max_horizontal("fwd_pkts_payload.max", "bwd_pkts_payload.max")),
    (c("flow_iat.tot"), c("active.tot") + c("idle.tot")),
    (c("flow_iat.tot"), c("flow_iat.avg") * (PACKETS - 1)),
    (c("idle.max"), c("flow_iat.max") * (c("flow_iat.max") > 5e6)),
    (c("flow_pkts_per_sec"), c("fwd_pkts_per_sec") + c("bwd_pkts_per_sec")),
    (c("payload_bytes_per_second"), c("flow_pkts_per_sec") * c("flow_pkts_payload.avg")),
    (c("down_up_ratio") * c("fwd_pkts_tot"), c("bwd_pkts_tot") * (c("fwd_pkts_tot") > 0)),
    (c("fwd_subflow_pkts") * c("bwd_pkts_tot"), c("bwd_subflow_pkts") * c("fwd_pkts_tot")),
    (c("flow_duration"), pl.min_horizontal(c("flow_duration"), c("flow_iat.tot") / 1e6)),
]
for side in ("fwd", "bwd"):
    count, size = c(f"{side}_pkts_tot"), f"{side}_pkts_payload"
    IDENTITIES += [
        (c(f"{size}.tot"), c(f"{size}.avg") * count),
        (c(f"{side}_iat.tot"), c(f"{side}_iat.avg") * (count - 1)),
        (c(f"{side}_subflow_bytes"), c(f"{side}_subflow_pkts") * c(f"{size}.avg")),
        (c(f"{size}.std") * (count == 2), (c(f"{size}.max") - c(f"{size}.min")) / 2**0.5 * (count == 2)),
        (c(f"{side}_bulk_packets") >= 5, c(f"{side}_bulk_bytes") > 0),
        (c(f"{side}_header_size_tot") * (c("proto") != "tcp"), 8 * count * (c("proto") != "tcp")),
    ]


@pytest.fixture(scope="module")
def published(corpus):
    with zipfile.ZipFile(corpus / "flows/rt-iot2022/RT_IOT2022.zip") as archive:
        return pl.read_csv(archive.read(archive.namelist()[0]), infer_schema_length=None)


@pytest.mark.parametrize("profile", ["hikari2021", "rtiot2022"])
def test_the_specifications_vector(profile):
    expected = {
        "flow_duration": 6.0007,
        "fwd_pkts_tot": 6,
        "bwd_pkts_tot": 3,
        "down_up_ratio": 0.5,
        "fwd_data_pkts_tot": 2,
        "bwd_data_pkts_tot": 1,
        "fwd_subflow_pkts": 3,
        "flow_iat.tot": 6_000_800,
        "fwd_header_size_tot": 200,
        "bwd_header_size_tot": 104,
        "flow_FIN_flag_count": 2,
        "flow_SYN_flag_count": 2,
        "flow_ACK_flag_count": 8,
        "fwd_PSH_flag_count": 2,
        "bwd_PSH_flag_count": 1,
        "active.min": 300,
        "active.max": 500,
        "active.tot": 800,
        "active.std": 141.421356,
        "idle.tot": 6e6,
        "fwd_init_window_size": 29200,
        "fwd_bulk_bytes": 0,
        "bwd_init_window_size": 28960,
        "fwd_last_window_size": 237,
    }
    flow = only(VECTOR, profile)
    assert {name: flow[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("profile", ["hikari2021", "rtiot2022"])
def test_the_published_pair(corpus, profile):
    folder = corpus / "reference/zeek-flowmeter"
    lines = [line.split("\t") for line in (folder / "flowmeter.log").read_text().splitlines()]
    theirs = dict(zip(lines[6][2:-1], map(float, lines[8][1:-1]), strict=True))
    (ours,) = table(Extraction(folder / "test.pcap", profile)).to_dicts()
    assert len(theirs) == 79
    assert {name: ours[name] for name in theirs} == pytest.approx(theirs, rel=2e-6)  # Zeek's float times.


def test_the_columns_are_the_datasets_own(corpus, published):
    assert PROFILES["rtiot2022"].names == published.columns[1:-1]
    for feature in PROFILES["rtiot2022"].features:
        assert not feature.categories or set(feature.categories) == set(published[feature.name])
    header = next(corpus.glob("flows/hikari2021/*.csv")).read_text().splitlines()[0].split(",")
    assert PROFILES["hikari2021"].names == [name for name in header[4:-2] if name != "responh"]


def test_what_holds_between_the_real_columns_holds_between_ours(corpus, published):
    ours = pl.concat(table(Extraction(path, "rtiot2022")) for path in corpus.glob("reference/inputs/*"))
    assert ours.height > 1000 and ours["bwd_bulk_bytes"].max() > 0 and ours["idle.tot"].max() > 0
    for rows in (published, ours):
        for left, right in IDENTITIES:
            sides = rows.select(left=left, right=right).cast(pl.Float64)
            np.testing.assert_allclose(*sides, rtol=1e-4, atol=1e-4, err_msg=str(left))


def test_the_last_bulk_of_the_side_that_did_not_speak_last_is_banked_twice():
    sizes = [100] * 5 + [0] + [200] * 6 + [0]
    talk = [(n / 10, tcp("PA", size or 1, back=not size)) for n, size in enumerate(sizes)]
    flow = only(talk, "rtiot2022")
    assert flow["fwd_bulk_bytes"] == pytest.approx((500 + 2 * 1200) / 3)
    assert flow["fwd_bulk_packets"] == pytest.approx(17 / 3)
    assert flow["fwd_bulk_rate"] == pytest.approx(2900 / 1.4)


def test_a_server_that_speaks_first_has_the_gap_since_its_syn_ack_in_its_bulk():
    talk = [(0, tcp("S")), (0.1, tcp("SA", back=True)), *((n / 10, tcp("PA", 10, True)) for n in range(2, 7))]
    assert only(talk, "rtiot2022")["bwd_bulk_rate"] == pytest.approx(50 / 0.5)


def test_zeeks_boundaries_and_roles():
    assert len(flows([(0, tcp("A")), (300, tcp("A")), (600, tcp("A")), (901, tcp("A"))], "rtiot2022")) == 2
    login = [*conversation(ports=(9, 22))[:5], (3000, tcp("A", ports=(9, 22)))]
    assert only(login, "rtiot2022")["service"] == "ssh"
    assert only([(0, tcp("S"))], "rtiot2022")["service"] == "-"
    assert only([(0, udp(ports=(53, 40_000)))], "rtiot2022")["src_ip"] == SERVER
    assert only([(0, tcp("S", ports=(80, 40_000)))], "rtiot2022")["src_ip"] == CLIENT
    assert only([(0, tcp("A", ports=(80, 443)))], "rtiot2022")["src_ip"] == SERVER
    assert only(conversation(hosts=("127.0.0.1",) * 2), "rtiot2022")["fwd_pkts_tot"] == 8
    marked = only([(0, tcp("AE"))], "rtiot2022")
    assert (marked["flow_CWR_flag_count"], marked["flow_ECE_flag_count"]) == (1, 0)
