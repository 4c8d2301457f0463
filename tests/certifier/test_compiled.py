"""The compiled path must be the very classifier that was trained, and a function of one input."""

import ctypes
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import stats

from certifier import smoothing
from certifier.classifiers import Recipe, base_files, packed
from certifier.classifiers.compiled import classifier, weights
from certifier.classifiers.packed import inference
from certifier.errors import CertifierError
from certifier.flows import FlowCertifier
from certifier.folder import DEFAULT_MODEL
from certifier.model import Model
from certifier.paper import paper_threat, traffic_aware
from certifier.training import TrainingSet, train
from extractors.extraction import Extraction
from sensor.cli.ingest import DEMO_CAPTURE
from tests.certifier.traffic import default_model

ELSEWHERE = """
import sys, numpy
from certifier import folder, model
from certifier.classifiers.compiled.lanes import LANES

logits = model.Model.load(folder.DEFAULT_MODEL, "cpu").classifier.logits(**numpy.load("inputs.npz"))
numpy.save("logits.npy", logits)
assert LANES == 16 and "torch" not in sys.modules
"""


@pytest.fixture(scope="module")
def flows():
    (batch,) = Extraction([DEMO_CAPTURE])
    return batch.sample(150, seed=0)


def copies(threat, flows, count):
    points, noised = threat.encode(flows), threat.noise > 0
    noise = np.random.default_rng(0).normal(size=(len(points), count, noised.sum()))
    return points, points[:, None, noised] + noise * threat.noise[noised]


def one_sequence_each(spec, folder):
    """Transformers' own attention, with no prefix shared."""
    network, learned = inference.open_network(spec, folder)
    network.load_state_dict(network.state_dict() | inference.backbone.merge_adapters(network, learned))
    return lambda points, noisy: network.eval()(points, noisy).detach().numpy()


def test_the_default_model_is_compiled_and_gives_transformers_logits(flows):
    model = default_model()
    points, noisy = copies(model.spec.threat, flows, 9)
    points[:, :3] = np.random.default_rng(1).integers(5, size=(len(points), 3))
    assert isinstance(model.classifier, classifier.CompiledClassifier)
    expected = one_sequence_each(model.spec, DEFAULT_MODEL)(points, noisy)
    assert model.classifier.logits(points, noisy) == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("elsewhere", [0.0, 0.25])
def test_so_does_a_model_with_numbers_in_its_prefix_or_with_no_fixed_feature(elsewhere, flows, tmp_path):
    labelled = flows.with_columns(truth=np.resize(["Normal", "DoS"], len(flows)), weight=1)
    threat = traffic_aware(paper_threat(flows, "sensor"), 0.25, elsewhere)
    recipe = Recipe(steps=3, batch=8, learning_rate=0.05, adapters="attention")
    spec = train(TrainingSet("sensor", labelled), threat, recipe, tmp_path / "model")
    inputs = threat.legal(*copies(threat, flows, 2))
    compiled = Model.load(tmp_path / "model", "cpu").classifier
    assert isinstance(compiled, classifier.CompiledClassifier)
    expected = one_sequence_each(spec, tmp_path / "model")(*inputs)
    assert compiled.logits(*inputs) == pytest.approx(expected, abs=2e-3)


def test_no_bit_of_a_logit_depends_on_the_batch(flows, monkeypatch):
    logits = default_model().classifier.logits
    points, noisy = copies(default_model().spec.threat, flows, 11)
    together = logits(points, noisy)
    for row in range(0, len(points), 13):
        assert np.array_equal(logits(points[[row]], noisy[[row], 7:8])[0, 0], together[row, 7])
    monkeypatch.setattr(classifier, "_PREFIXES_AT_ONCE", 2)
    monkeypatch.setattr(classifier, "_TILES_A_TASK", 3)
    assert np.array_equal(logits(points[::-1], noisy[::-1, ::-1]), together[::-1, ::-1])
    assert logits(points[:0], noisy[:0]).shape == (0, 11, 5)


def test_bounds_on_the_real_model_hold_against_a_far_larger_sample(flows):
    """At the flow's own anchor, where the vote is closest."""
    model, alpha, runs = default_model(), 0.2, 150
    first = FlowCertifier(model, samples=40).replay(flows, np.arange(len(flows)))
    flow = flows[int((first["votes"] - 32).abs().arg_min())]
    truth = FlowCertifier(model, 1e-6, samples=20_000).replay(flow, [0]).row(0, named=True)
    most = 1 - smoothing.lower_bound(20_000 - truth["votes"], 20_000, 1e-6)
    again = FlowCertifier(model, alpha).replay(flow.sample(runs, with_replacement=True), np.arange(runs))
    false = (again["radius"] > float(smoothing.radius(most, model.spec.threat.sigma))).sum()
    assert (again["radius"] > 0).mean() > 0.9
    assert false <= stats.binom.ppf(1 - 1e-6, runs, alpha)


@pytest.mark.parametrize(
    "change",
    [
        {"use_parallel_residual": False},
        {"hidden_act": "gelu_fast"},
        {"attention_bias": False},
        {"rope_scaling": {"type": "linear", "factor": 2}},
        {"torch_dtype": "bfloat16"},
        {"hidden_size": 2048},
        {"architectures": ["LlamaForCausalLM"]},
    ],
)
def test_any_other_architecture_is_left_to_torch(change, tmp_path):
    files = base_files.locate(default_model().spec.base, DEFAULT_MODEL)
    (tmp_path / "model.safetensors").symlink_to(files / "model.safetensors")
    config = json.loads((files / "config.json").read_text())
    for changed, fits in ((config, True), (config | change, False)):
        (tmp_path / "config.json").write_text(json.dumps(changed))
        assert weights.fits(tmp_path) == fits


def test_the_plainest_processor_gives_the_same_logits_and_needs_no_torch(flows, tmp_path):
    points, noisy = copies(default_model().spec.threat, flows, 3)
    np.savez(tmp_path / "inputs.npz", points=points, noisy=noisy)
    plainest = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", ELSEWHERE], check=True, cwd=tmp_path, env=plainest)
    here = default_model().classifier.logits(points, noisy)
    assert np.load(tmp_path / "logits.npy") == pytest.approx(here, abs=2e-3)


@pytest.mark.parametrize("usable", [True, False])
def test_auto_takes_a_gpu_that_torch_can_use(usable, monkeypatch):
    monkeypatch.setattr(ctypes, "CDLL", lambda name: name)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: usable)
    monkeypatch.setattr(inference, "load", lambda spec, _, name: inference.backbone.choose_device(name))
    loaded = packed.load(default_model().spec, DEFAULT_MODEL, "auto")
    assert loaded == torch.device("cuda") if usable else isinstance(loaded, classifier.CompiledClassifier)


def test_a_device_that_is_not_there_is_named(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for device, cause in (("cuda", "no CUDA device"), ("gpu", "not a device")):
        with pytest.raises(CertifierError, match=cause):
            Model.load(DEFAULT_MODEL, device)
