import numpy as np
import polars as pl
import pytest
import torch

from certifier.classifiers import Recipe, backbone
from certifier.classifiers.packed.inference import load, open_network
from certifier.classifiers.packed.network import Packer
from certifier.flows import FlowCertifier
from certifier.folder import DEFAULT_MODEL
from certifier.model import Model
from certifier.threat import Axis
from certifier.training import TrainingSet, train
from certifier.wire import wire_threat
from extractors.extraction import Extraction
from sensor.cli.ingest import DEMO_CAPTURE
from tests.certifier.backbones import tiny_backbone
from tests.certifier.traffic import default_model


@pytest.fixture(scope="module")
def flows():
    (batch,) = Extraction([DEMO_CAPTURE])
    return batch.sample(24, seed=0)


def assert_equals_peft_one_at_a_time(model, folder, flows):
    """The plain way: adapters unmerged, and each noisy copy in a sequence of its own."""
    threat = model.spec.threat
    points, noised = threat.encode(flows), threat.noise > 0
    noisy = points[:, None, noised] + np.random.default_rng(0).normal(size=(len(points), 3, noised.sum()))
    plain, weights = open_network(model.spec, folder)
    backbone.add_adapters(plain.decoder.model)
    plain.load_state_dict(plain.state_dict() | weights)
    with torch.no_grad():
        expected = [[plain.eval()(points[[i]], noisy[[i]][:, [k]])[0, 0] for k in range(3)] for i in range(8)]
    assert not plain.decoder.shares_prefixes
    assert model.classifier.logits(points, noisy)[:8] == pytest.approx(np.array(expected), abs=2e-3)


def test_the_fast_path_gives_the_logits_of_the_plain_one(flows):
    in_torch = Model(default_model().spec, load(default_model().spec, DEFAULT_MODEL, "cpu"))
    assert in_torch.classifier.network.decoder.shares_prefixes
    assert_equals_peft_one_at_a_time(in_torch, DEFAULT_MODEL, flows)
    assert_equals_peft_one_at_a_time(default_model(), DEFAULT_MODEL, flows)


@pytest.mark.parametrize("architecture", ["gpt2", "llama", "qwen3"])
def test_so_it_does_on_other_backbones(architecture, flows, tmp_path):
    labelled = flows.with_columns(truth=np.resize(["Normal", "DoS"], len(flows)), weight=1)
    recipe = Recipe(base=tiny_backbone(tmp_path / "base", architecture), steps=5, batch=8, learning_rate=0.05)
    train(TrainingSet("sensor", labelled), wire_threat(), recipe, tmp_path / "model")
    assert_equals_peft_one_at_a_time(Model.load(tmp_path / "model"), tmp_path / "model", flows)


def test_a_common_value_leaves_bins_for_the_rare_ones():
    sample = torch.cat([torch.zeros(9800), torch.logspace(0, 6, 200)])[:, None]
    packer = Packer([Axis(name="bytes")], width=4)
    packer.place_bins(sample)
    assert (packer.slopes > 0).sum() > packer.slopes.numel() / 2


def test_a_certificate_is_replayed_from_its_seed_in_any_batch(flows):
    first = FlowCertifier(default_model()).certify(flows)
    again = FlowCertifier(default_model()).replay(flows.reverse().head(5), first["seed"].reverse().head(5))
    assert again.equals(first.reverse().head(5))
    assert not set(first["seed"]) & set(FlowCertifier(default_model()).certify(flows)["seed"])


def test_a_flow_seen_again_is_not_retried(flows):
    certifier = FlowCertifier(default_model())
    assert certifier.certify(flows).equals(certifier.certify(flows))


def test_every_corner_of_the_shown_range_lies_within_the_radius(flows):
    threat = wire_threat()
    for flow, radius in zip(flows.to_dicts(), np.linspace(0.01, 3, len(flows)), strict=True):
        ranges = threat.ranges(flow, radius)
        corners = [flow | {each.name: getattr(each, end) for each in ranges} for end in ("low", "high")]
        centre, *ends = threat.encode(pl.DataFrame([flow, *corners]))
        assert np.linalg.norm(np.abs(ends - centre).max(axis=0)) < radius
