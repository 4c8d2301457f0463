import math
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from certifier import paper
from certifier.accuracy import Accuracy
from certifier.errors import CertifierError
from certifier.measuring import measure
from certifier.model import Model
from tests.certifier.flow_tables import cic_table, iot_table

FLOWS = cic_table().with_columns(truth=pl.lit("Normal"))
THREAT = paper.paper_threat(FLOWS, "cic2018")


def rule_model(threat, is_attack):
    """A model whose classifier applies a rule to the values that it is shown, in real units."""

    def logits(points, noisy):
        rows = threat.whole_copies(points, noisy)
        attack = is_attack({axis.name: axis.decode(rows[:, at]) for at, axis in enumerate(threat.axes)})
        return np.eye(2, dtype=np.float32)[attack.astype(int)].reshape(*noisy.shape[:2], 2)

    spec = SimpleNamespace(threat=threat, classes=("Normal", "DoS"), bias=(0, 0))
    return Model(spec, SimpleNamespace(logits=logits))


def test_only_dc_features_get_noise_and_all_are_standardised():
    noise = dict(zip(THREAT.inputs, THREAT.noise, strict=True))
    assert (noise["Init Fwd Win Byts"], noise["Init Bwd Win Byts"], noise["Flow Duration"]) == (0.25, 0, 0)
    assert THREAT.target == pytest.approx(0.05 * math.sqrt(np.count_nonzero(THREAT.noise)))
    points = THREAT.encode(FLOWS)
    np.testing.assert_allclose([points.mean(axis=0), points.std(axis=0) - 1], 0, atol=1e-9)


def test_the_source_port_and_constants_are_hidden():
    inputs = paper.paper_threat(iot_table(), "rtiot2022").inputs
    assert inputs == ["proto", "service", "flow_duration", "fwd_pkts_tot", "bwd_pkts_tot"]
    with pytest.raises(CertifierError, match="no feature Colour"):
        paper.paper_threat(FLOWS, "cic2018", features=["Colour"])


def test_a_classifier_sees_only_legal_values():
    seen = []
    model = rule_model(paper.traffic_aware(THREAT, 3.0), lambda row: seen.append(row) or row["Dst Port"] < 0)
    measure(model, FLOWS.head(3))
    flags, ports = (seen[-1][name].round(6) for name in ("ACK Flag Cnt", "Dst Port"))
    assert set(flags) == {0, 1}
    assert (ports.min(), ports.max(), (ports % 1).max()) == (0, 65535, 0)


def test_an_undefined_rate_is_zero_but_a_missing_count_is_an_error():
    rates = [FLOWS.with_columns(pl.lit(value).alias("Flow Byts/s")) for value in (math.inf, math.nan, 0.0)]
    assert len({THREAT.encode(flows).tobytes() for flows in rates}) == 1
    with pytest.raises(CertifierError, match="Tot Fwd Pkts"):
        THREAT.encode(FLOWS.with_columns(pl.lit(math.nan).alias("Tot Fwd Pkts")))


def test_no_radius_reaches_past_the_boundary():
    scale = next(axis.scale for axis in THREAT.axes if axis.name == "Dst Port")
    model = rule_model(THREAT, lambda row: row["Dst Port"] > 30_000.5)
    radius = measure(model, FLOWS, samples=1000, seed=0).verdicts["radius"].to_numpy()
    distance = np.abs(FLOWS["Dst Port"].to_numpy() - 30_000.5) / scale
    assert (radius <= distance).all()
    assert (radius > np.minimum(distance, 0.5) - 0.1).all()


def test_baselines_put_noise_where_they_say():
    model = rule_model(THREAT, lambda row: row["Init Bwd Win Byts"].round() % 2 == 1)
    isotropic = paper.traffic_aware(THREAT, 0.25, elsewhere=0.25)
    abstention = [measure(model, FLOWS, each, seed=0).to_json()["abstention"] for each in (THREAT, isotropic)]
    assert abstention == [0, pytest.approx(1, abs=0.02)]
    subspace = paper.random_subspace(THREAT, 0.25, seed=99)
    assert len(subspace.moved) == np.count_nonzero(subspace.noise) == len(THREAT.moved)
    assert {axis.name for axis in subspace.moved} != {axis.name for axis in THREAT.moved}


def test_a_model_without_dc_features_is_certified_at_any_budget():
    model = rule_model(paper.without_dc(THREAT), lambda row: row["Init Bwd Win Byts"] > 500)
    figures = measure(model, FLOWS).to_json()
    assert list(figures["macro_certified_accuracy"].values()) == pytest.approx([2 / 3] * 3)
    assert figures["unreachable"] == []


def test_figures_weigh_classes_equally():
    verdicts = pl.DataFrame(
        [("Normal", "Normal", "Normal", 0.4)] * 6
        + [("Normal", "Normal", "Normal", 0.0), ("Normal", "Normal", "DoS", 0.4)]
        + [("DoS", "Normal", "DoS", 0.12), ("DoS", "DoS", "DoS", 0.25)],
        schema=["truth", "predicted", "chosen", "radius"],
        orient="row",
    )
    figures = Accuracy(verdicts, moved=16, reach=0.45).to_json()
    assert figures["macro_certified_accuracy"] == {"0.05": (6 / 8 + 1 / 2) / 2, "0.15": 0, "0.3": 0}
    assert figures["unreachable"] == ["0.15", "0.3"]
    assert figures["at_radius"] == {"0.05": 7 / 8, "0.1": 7 / 8, "0.15": 5 / 8}
    assert (figures["accuracy"], figures["smooth_accuracy"], figures["abstention"]) == (
        3 / 4,
        15 / 16,
        1 / 16,
    )
    assert figures["median_radius"] == 0.4


def test_the_interval_is_the_papers_for_its_own_headline():
    truth = ["Normal", "DoS", "CredentialAccess", "Exploitation"] * 40
    verdicts = pl.DataFrame(
        {"truth": truth, "predicted": truth, "chosen": truth, "radius": [1.0] * 122 + [0.0] * 38}
    )
    low, high = Accuracy(verdicts, moved=14, reach=1).to_json()["intervals"]["0.05"]
    assert (round(100 * low), round(100 * high)) == (69, 82)
