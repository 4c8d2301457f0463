import json

import jsonschema
import pytest

from certifier.classifiers import Recipe
from certifier.threat import Axis, ThreatModel
from certifier.training import TrainingSet, train
from tests.sensor.factories import flows

pytest.register_assert_rewrite(
    *(f"{__package__}.{name}" for name in ("kills", "live", "outages", "signals", "traffic"))
)


@pytest.fixture(scope="session")
def trees(tmp_path_factory):
    """A model folder that loads without torch. It takes any flow without payload for a probe."""
    sizes = [
        Axis(name=name, unit="bytes", log=True, low=0, noise=0.2, moved=True)
        for name in ("fwd_bytes", "bwd_bytes")
    ]
    examples = flows(
        300,
        fwd_bytes=lambda i: i % 3 // 2 * 900,
        bwd_bytes=lambda i: i % 3 % 2 * 900,
        truth=lambda i: "Normal" if i % 3 else "Probe",
        weight=1 / 300,
    )
    folder = tmp_path_factory.mktemp("models") / "trees"
    threat = ThreatModel(name="wire", axes=tuple(sizes), target=0.1, cell=0.1)
    train(TrainingSet("sensor", examples), threat, Recipe(classifier="lightgbm", steps=2), folder)
    return folder


@pytest.fixture(scope="session")
def validate_eve(corpus):
    schema = json.loads((corpus / "sensors/suricata/schema.json").read_text())
    return jsonschema.Draft202012Validator(schema).validate
