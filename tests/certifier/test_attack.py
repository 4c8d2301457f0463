import numpy as np
import polars as pl
import pytest

from certifier import smoothing
from certifier.attack.edits import Edit, Traffic
from certifier.attack.search import Attack, summarise
from certifier.model import Model
from certifier.wire import wire_threat
from extractors.captures.outline import read_outline
from extractors.errors import ExtractionError
from extractors.extraction import Extraction
from sensor.cli.ingest import DEMO_CAPTURE
from tests.certifier.traffic import SCANNER, browsing, default_model, save, scan, udp_scan
from tests.extractors.factories import conversation


def extracted(path):
    return pl.concat(Extraction([path])).sort("first_seen", maintain_order=True)


def before_and_after(packets, edit, folder):
    before = extracted(save(folder / "plain.pcap", packets))
    traffic = Traffic.of(
        folder / "plain.pcap", read_outline(folder / "plain.pcap", 10_000), before.filter(src_ip=SCANNER)
    )
    traffic.write(edit, np.random.default_rng(0), folder / "edited.pcap")
    return before, extracted(folder / "edited.pcap")


@pytest.mark.parametrize("packets", [scan, udp_scan, conversation])
def test_hidden_features_change_nothing(packets, tmp_path):
    before, after = before_and_after(packets() + browsing(), Edit(disguise=True), tmp_path)
    assert (wire_threat().encode(before) == wire_threat().encode(after)).all()
    assert ((before["src_port"] != after["src_port"]) == (before["src_ip"] == SCANNER)).all()


@pytest.mark.parametrize(
    ("edit", "grown"),
    [
        (Edit(pad=2), {"fwd_bytes"}),
        (Edit(level=2), {"fwd_bytes"}),
        (Edit(delay=2), {"duration"}),
        (Edit(add=2), {"fwd_packets", "bwd_packets", "fwd_bytes"}),
    ],
)
def test_an_edit_moves_what_it_names_in_the_attackers_flows_alone(edit, grown, tmp_path):
    before, after = before_and_after(conversation(0.5) + browsing(1), edit, tmp_path)
    measures = ("fwd_packets", "bwd_packets", "fwd_bytes", "bwd_bytes", "duration")
    growth = after.select(measures) - before.select(measures)
    assert growth.row(0) == (0,) * len(measures)
    assert {name for name in measures if growth[name][1] > 0} == grown
    assert growth["fwd_packets"][1] == growth["bwd_packets"][1]


def test_slowing_a_campaign_thins_its_context(tmp_path):
    before, after = before_and_after(udp_scan(), Edit(slow=1000), tmp_path)
    scans = [flows.filter(src_ip=SCANNER) for flows in (before, after)]
    assert [flows["ports_tried"].max() for flows in scans] == [60, 7]
    assert set(scans[1]["outcome"]) == {"refused"}


def test_no_edit_inside_a_range_changes_the_verdict():
    shares = summarise(Attack(default_model(), flows=8, mixes=1).run(DEMO_CAPTURE))
    assert min(shares[place].hits for place in ("inside", "beyond", "outside")) > 0
    assert shares["inside_changed"].hits == 0
    assert shares["inside"].hits > 40


class CountsPorts:
    """Calls a flow a probe if its source tried more than 15 ports within a minute."""

    device, dtype = "cpu", "float64"

    def logits(self, points, noisy):
        ports = noisy[..., [axis.name for axis in wire_threat().moved].index("ports_tried")]
        return np.eye(5)[(ports > np.log(16)).astype(int)]


@pytest.mark.parametrize(("boast", "is_caught"), [(1, False), (3, True)])
def test_a_radius_that_claims_too_much_would_be_caught(boast, is_caught, monkeypatch, tmp_path):
    radius = smoothing.radius
    monkeypatch.setattr(smoothing, "radius", lambda bound, sigma: radius(bound, sigma) * boast)
    capture = save(tmp_path / "scan.pcap", [(at * 50, packet) for at, packet in scan(300)])
    trials = Attack(Model(default_model().spec, CountsPorts()), mixes=0).run(capture)
    shares = summarise(trials)
    assert (shares["inside_changed"].hits > 0) == is_caught
    assert shares["inside_changed"].hits + shares["beyond_evaded"].hits > 0


def test_too_large_a_capture_is_refused_before_it_is_extracted(monkeypatch):
    monkeypatch.setattr("certifier.attack.search.MOST_PACKETS", 100)
    monkeypatch.delattr("certifier.attack.search.Extraction")
    with pytest.raises(ExtractionError, match="more than 100 packets"):
        Attack(default_model()).run(DEMO_CAPTURE)
