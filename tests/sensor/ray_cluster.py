"""A real Ray cluster of two nodes on loopback, with a token, and a home folder of its own."""

import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

# Says where the cluster is and which processes its nodes are, and ends it when its input ends.
_KEEPER = """
import json, sys
from ray.cluster_utils import Cluster

cluster, each = Cluster(), {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 10**8}
nodes = [cluster.add_node(include_dashboard=False, **each), cluster.add_node(**each)]
raylets = [node.all_processes["raylet"][0].process.pid for node in nodes]
print(json.dumps([cluster.address, raylets]), flush=True)
sys.stdin.read()
"""


class Cluster(NamedTuple):
    address: str
    nodes: list[int]
    environment: dict[str, str]

    def processes(self, node, title=""):
        """The ids of the processes that a node started, and whose title holds this text."""
        return [each.pid for each in _processes() if each.parent == self.nodes[node] and title in each.title]

    def kill_node(self, node):
        _kill([self.nodes[node], *self.processes(node)])


@contextmanager
def running():
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as home:
        # Without this file a head asks the clouds' metadata services where it runs, even with statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = {name: value for name, value in os.environ.items() if "FLOWCERT_" not in name} | {
            "HOME": home,
            "HF_HUB_CACHE": home,
            "HF_HUB_OFFLINE": "1",  # Workers have no model but what they are sent.
            "RAY_TMPDIR": home,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_health_check_period_ms": "400",  # so that a dead node is noticed sooner
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps Ray on loopback.
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [sys.executable, "-c", _KEEPER]
        with subprocess.Popen(command, env=environment, start_new_session=True, **pipes) as keeper:
            try:
                yield Cluster(*json.loads(keeper.stdout.readline()), environment)
            finally:
                _kill([each.pid for each in _processes() if each.session == keeper.pid])


class _Process(NamedTuple):
    pid: int
    parent: int
    session: int
    title: str


def _processes():
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            _, parent, _, session, *_ = (
                (folder / "stat").read_text(errors="replace").rpartition(")")[2].split()
            )
            title = (folder / "cmdline").read_text(errors="replace")
            yield _Process(int(folder.name), int(parent), int(session), title)


def _kill(pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
