from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
import transformers

from certifier import paper, training
from certifier.classifiers import Recipe, backbone, base_files, checkpoint
from certifier.classifiers.draws import Draws
from certifier.classifiers.recipe import recipe_of
from certifier.errors import CertifierError
from certifier.measuring import measure
from certifier.model import Model
from tests.certifier.backbones import tiny_backbone
from tests.certifier.flow_tables import cic_table, sample_of


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return sample_of(cic_table(), tmp_path_factory.mktemp("table")).training_set("train")


@pytest.fixture(scope="module")
def threat(data):
    return paper.paper_threat(data.flows, data.profile)


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return tiny_backbone(tmp_path_factory.mktemp("base"), "qwen3")


@pytest.mark.parametrize(
    "settings",
    [
        {"classifier": "lightgbm"},
        {"classifier": "xgboost"},
        {"classifier": "packed"},
        {"classifier": "packed", "precision": "bfloat16", "gradient_checkpointing": True},
    ],
    ids=str,
)
def test_a_saved_model_certifies_flows_that_it_never_saw(settings, data, threat, base, tmp_path):
    training.train(data, threat, Recipe(base=base, steps=40, batch=32, **settings), tmp_path / "model")
    unseen = sample_of(cic_table(30, seed=1), tmp_path).flows
    assert measure(Model.load(tmp_path / "model"), unseen, seed=0).certified(threat.target) > 0.9


@pytest.mark.parametrize(
    "baseline", [paper.without_dc, lambda threat: paper.traffic_aware(threat, 0.25, 0.25)]
)
def test_packed_learns_with_no_noised_or_no_fixed_feature(baseline, data, threat, tmp_path):
    recipe = Recipe(steps=40, batch=32, precision="bfloat16")
    training.train(data, baseline(threat), recipe, tmp_path / "model")
    assert measure(Model.load(tmp_path / "model"), data.flows, seed=0).certified(threat.target) > 0.9


@pytest.mark.parametrize("classifier", ["packed", "text"])
def test_an_interrupted_run_ends_as_an_unbroken_one(classifier, data, threat, base, tmp_path, monkeypatch):
    recipe = Recipe(classifier, base, steps=6, batch=4, dropout=0.1)
    unbroken = training.train(data, threat, recipe, tmp_path / "unbroken")
    monkeypatch.setattr(checkpoint, "_EVERY_S", 0)

    def interrupt(done, steps):
        if done == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        training.train(data, threat, recipe, tmp_path / "model", interrupt)
    steps = []
    training.train(
        data, threat, replace(recipe, seed=1), tmp_path / "model", lambda done, _: steps.append(done)
    )
    (tmp_path / "model").rename(tmp_path / "other")
    resumed = training.train(data, threat, recipe, tmp_path / "model", lambda done, _: steps.append(done))
    assert steps == [1, 2, 3, 4, 5, 6, 5, 6]
    assert resumed.id == unbroken.id
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "other", "unbroken"]


@pytest.mark.parametrize(("stored", "distinct"), [(0, 1), (2, 3), (None, 200)])
def test_stored_copies_are_the_clean_flow_and_that_many_noisy_ones(stored, distinct, data, threat):
    examples = training.examples_of(data.flows.head(1), threat, data.classes)
    draws = Draws(examples, threat, Recipe(stored_copies=stored))
    copies = np.concatenate([draws.batch(step, 50, 2).noisy for step in (1, 2)]).reshape(200, -1)
    assert len(np.unique(copies, axis=0)) == distinct
    assert np.isclose(copies, examples.points[:, threat.noise > 0]).all(axis=1).any() == (stored is not None)


def test_bfloat16_is_chosen_only_for_a_backbone_that_survives_it(base, monkeypatch):
    sturdy, pythia = (backbone.load_decoder(base_files.identify(name)[1]) for name in (base, Recipe.base))
    assert not backbone.trains_in_bfloat16(sturdy, Recipe(device="cpu"))
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    assert backbone.trains_in_bfloat16(sturdy, Recipe())
    assert not backbone.trains_in_bfloat16(pythia, Recipe())
    assert backbone.trains_in_bfloat16(pythia, Recipe(precision="bfloat16"))


def test_a_base_that_is_no_causal_lm_is_named(data, threat, tmp_path):
    config = transformers.T5Config(vocab_size=8, d_model=8, d_kv=4, d_ff=8, num_layers=1, num_heads=2)
    transformers.T5Model(config).save_pretrained(tmp_path / "base")
    with pytest.raises(CertifierError, match="is a t5, not a causal LM"):
        training.train(data, threat, Recipe(base=str(tmp_path / "base")), tmp_path / "model")


def test_the_papers_preset_tunes_only_attention(data, threat, base, tmp_path):
    assert recipe_of("paper").steps_for(320) == 5 * 320 * 3 // 32
    training.train(data, threat, recipe_of("paper", base=base, steps=3, batch=2), tmp_path / "model")
    weights = safetensors.numpy.load_file(tmp_path / "model" / "weights.safetensors")
    tuned = {name.split(".")[-4] for name, values in weights.items() if values.any()}
    assert tuned == {"q_proj", "k_proj", "v_proj", "o_proj"}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"classifier": "svm"}, "classifier: Input should be 'packed'"),
        ({"batch": "0"}, "batch must be a finite number above 0"),
        ({"learning_rate": "fast"}, "learning_rate: Input should be a valid number"),
        ({"colour": 1}, "no setting 'colour'"),
    ],
)
def test_a_bad_setting_is_named(settings, cause):
    with pytest.raises(CertifierError, match=cause):
        recipe_of(**settings)
