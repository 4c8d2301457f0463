import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def corpus():
    """The folder of public captures, flow tables and reference outputs."""
    if "FLOWCERT_CORPUS" not in os.environ:
        pytest.skip("FLOWCERT_CORPUS does not name the public test corpus")
    return Path(os.environ["FLOWCERT_CORPUS"])
