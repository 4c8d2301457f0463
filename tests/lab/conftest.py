import os
import shutil

import pytest

from lab.network import Network

TOOLS = ("ip", "ss", "nft", "ethtool", "tcpdump", "sysctl", "ping")


@pytest.fixture
def privileged():
    if os.geteuid():
        pytest.skip("network namespaces need root")
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        pytest.skip(f"the test network needs {', '.join(missing)}")


@pytest.fixture
def network(privileged):
    with Network() as network:
        yield network
