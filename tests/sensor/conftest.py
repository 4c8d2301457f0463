import json
import os
from typing import NamedTuple

import pytest

from sensor.cli import main


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def objects(self):
        assert self.code == 0, self.err
        return [json.loads(line) for line in self.out.splitlines()]

    def assert_one_line(self, cause):
        assert (self.code, self.out, self.err.count("\n")) == (1, "", 1)
        assert cause in self.err


@pytest.fixture
def flowcert(capsys, monkeypatch, tmp_path):
    """Runs a command in this process, in an empty folder, with no settings."""
    monkeypatch.chdir(tmp_path)
    kept = {name: value for name, value in os.environ.items() if not name.startswith("FLOWCERT_")}
    monkeypatch.setattr(os, "environ", kept)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as end:
            main([str(argument) for argument in arguments])
        return Ran(end.value.code, *capsys.readouterr())

    return run
