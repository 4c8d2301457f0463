import json

import numpy as np
import pytest
import torch

from benchmarks.paper_procedure import PaperProcedure
from certifier import paper, training
from certifier.classifiers.recipe import recipe_of
from certifier.classifiers.text.inference import TextClassifier
from certifier.classifiers.text.prompts import number
from certifier.errors import CertifierError
from certifier.flows import FlowCertifier
from certifier.model import Model
from tests.certifier.backbones import tiny_backbone
from tests.certifier.flow_tables import cic_table, sample_of

FEATURES = ["Init Fwd Win Byts", "TotLen Fwd Pkts", "Init Bwd Win Byts"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return sample_of(cic_table(), tmp_path_factory.mktemp("table")).training_set("train")


def trained(data, folder, base, steps=2, **settings):
    threat = paper.paper_threat(data.flows, data.profile, features=FEATURES)
    recipe = recipe_of(classifier="text", base=base, steps=steps, batch=8, **settings)
    training.train(data, threat, recipe, folder / "model")
    return Model.load(folder / "model")


@pytest.fixture(scope="module")
def pythia(data, tmp_path_factory):
    return trained(data, tmp_path_factory.mktemp("pythia"), "EleutherAI/pythia-14m", steps=60)


def test_a_real_backbone_learns_and_shares_its_prefixes(pythia, data):
    assert pythia.classifier.network.shares_prefixes
    assert (pythia.predict(data.flows) == data.flows["truth"]).mean() > 0.9


def test_greedy_generation_gives_the_same_certificates(pythia, data):
    flows = data.flows.head(2)
    ours = FlowCertifier(pythia, samples=200).replay(flows, [1, 2])
    theirs = PaperProcedure(pythia).certify(flows, np.array([1, 2]))
    assert theirs.equals(ours.select(theirs.columns))


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("qwen3", {"chat": True, "precision": "bfloat16", "gradient_checkpointing": True}),
        ("llama", {"adapters": "attention", "gradient_checkpointing": True}),
        ("gpt2", {}),
    ],
)
def test_shared_prefixes_give_the_logits_of_one_prompt_at_a_time(architecture, settings, data, tmp_path):
    model = trained(data, tmp_path, tiny_backbone(tmp_path / "base", architecture), **settings)
    points = model.spec.threat.encode(data.flows.head(2))
    noisy = np.random.default_rng(0).normal(0, 1, (2, 30, 2))
    network = model.classifier.network
    with torch.no_grad():
        words = [network.model(torch.tensor([each])).logits for each in network.prompts.whole(points, noisy)]
    alone = np.reshape([each[0, -1, network.prompts.class_tokens].numpy() for each in words], (2, 30, -1))
    assert model.classifier.network.shares_prefixes
    assert np.ptp(alone, axis=1).min() > 1e-4
    np.testing.assert_allclose(model.classifier.logits(points, noisy), alone, atol=1e-5)
    np.testing.assert_allclose(model.classifier.logits(points, noisy[:, :1]), alone[:, :1], atol=1e-5)
    prompts = network.prompts
    text = prompts.tokenizer.decode(prompts.whole(points, noisy)[0], clean_up_tokenization_spaces=False)
    assert text.startswith("<|im_start|>user\n") == text.endswith("assistant\n") == ("chat" in settings)


def test_a_prefix_is_read_once_for_a_whole_certificate(pythia, data, monkeypatch):
    network, lengths = pythia.classifier.network, []
    read = network.read
    monkeypatch.setattr(
        network, "read", lambda prefix, past=None: lengths.append(len(prefix)) or read(prefix, past)
    )
    flow = data.flows.head(1).with_columns(**{"Init Bwd Win Byts": 555})
    FlowCertifier(Model(pythia.spec, TextClassifier(network)), samples=50).certify(flow)
    assert lengths[2:] == [len(network.prompts.heading), 1]  # after the probe's two


def test_a_backbone_whose_cache_is_wrong_votes_on_whole_prompts(pythia, data, monkeypatch):
    network, expected = pythia.classifier.network, pythia.predict(data.flows.head(9))
    read = network.read
    monkeypatch.setattr(network, "shares_prefixes", True)
    monkeypatch.setattr(network, "read", lambda prefix, past=None: read(prefix[1:], past))
    assert Model(pythia.spec, TextClassifier(network)).predict(data.flows.head(9)).equals(expected)
    assert not network.shares_prefixes


def test_another_tokenizer_is_refused(data, tmp_path):
    trained(data, tmp_path, tiny_backbone(tmp_path / "base"))
    path = tmp_path / "base" / "tokenizer.json"
    tokenizer = json.loads(path.read_text())
    words = tokenizer["model"]["vocab"]
    words["1"], words["2"] = words["2"], words["1"]
    path.write_text(json.dumps(tokenizer))
    with pytest.raises(CertifierError, match="not the one that this model was trained with"):
        Model.load(tmp_path / "model")


def test_numbers_are_short():
    values = [0, -1e-13, -1, 0.6459, 9.96, 24.25, 999.4, 999.6, 26883, 6_192_788]
    assert " ".join(map(number, values)) == "0 0 -1 0.65 10 24 999 10e2 27e3 62e5"
