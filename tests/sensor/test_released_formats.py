import gzip
import json
from pathlib import Path

import pytest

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
    verified = flowcert("verify", "--model", release / "model")
    assert verified.code == 0, verified.out + verified.err
    assert "43" in verified.out + verified.err
