import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from certifier.stopping import Plan
from certifier.voting import GENERATOR, tally

RELEASED = sorted(path.parent for path in Path(__file__).with_name("released").glob("*/store.db.gz"))


@pytest.fixture(params=RELEASED, ids=lambda path: path.name)
def release(request, flowcert, tmp_path):
    (tmp_path / "flowcert.db").write_bytes(gzip.decompress((request.param / "store.db.gz").read_bytes()))
    assert flowcert("db", "upgrade").code == 0
    return request.param


def test_there_is_a_fixture_to_open():
    assert RELEASED


def test_a_released_store_opens_whole(release, flowcert):
    for kept in release.glob("*.jsonl"):
        then = [json.loads(line) for line in kept.read_text().splitlines()]
        now = flowcert(kept.stem, "--format", "json").objects
        assert then
        assert [{name: row[name] for name in then[0]} for row in now] == then


def test_a_released_model_gives_the_certificates_that_it_gave(release, flowcert):
    model = max(each / "model" for each in RELEASED if each <= release and (each / "model").is_dir())
    verified = flowcert("verify", "--model", model)
    assert verified.code == 0, verified.out + verified.err
    assert "43" in verified.out + verified.err


def test_a_stored_seed_gives_the_votes_that_it_gave():
    """The stopping plan is part of the format: a certificate's `generator` stands for it as well.

    Another plan, or another way to draw, needs another name, and `verify` must keep this one for this name.
    """
    points = np.array([[3], [1.4], [1.1], [0.9], [0.5], [0.1], [0], [-1.2]])

    def counted(plan):
        result = tally(lambda _, noisy: (noisy[..., 0] > 0) * 1, points, np.array([0.7]), plan, np.arange(8))
        return [each.round(6).tolist() for each in result]

    assert GENERATOR == "numpy.PCG64"
    assert counted(Plan.early(0.7, 0.001, 0.9, 0.05)) == [
        [1, 1, 1, 1, 1, 0, 1, 0],
        [79, 290, 935, 464, 77, 82, 201, 173],
        [79, 297, 1000, 504, 103, 175, 387, 175],
        [0.912943, 0.91916, 0.898088, 0.861617, 0.550162, 0.319496, 0.416317, 0.915315],
    ]
    assert counted(Plan.fixed(0.7, 0.001, 200))[1] == [200, 195, 189, 183, 156, 95, 111, 197]
