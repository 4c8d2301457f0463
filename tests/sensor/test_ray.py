import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest

from benchmarks.traffic import write_capture
from certifier.flows import FlowCertifier
from lab.system import wait_until
from sensor import models
from sensor.cli.ingest import DEMO_CAPTURE
from storage import flows as stored_flows
from storage.store import Store
from tests.certifier.traffic import default_model
from tests.sensor import ray_cluster
from tests.sensor.factories import assert_consistent, sql

pytest.importorskip("ray", reason="Ray is an extra")

FLOWCERT = Path(sys.executable).with_name("flowcert")
FLOWS = 2000
LOST = "flowcert: a Ray worker was lost, and its share is done again\n"


@pytest.fixture(scope="module")
def cluster():
    if sys.platform != "linux":
        pytest.skip("the cluster's processes are found in /proc")
    with ray_cluster.running() as running:
        yield running


@pytest.fixture
def start(cluster, flowcert, tmp_path):
    assert flowcert("models", "export", "-o", "exported").code == 0
    started = []

    def start(*arguments, **environment):
        command = [FLOWCERT, *arguments, "--model", "exported", "--ray", cluster.address]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(
            subprocess.Popen(command, cwd=tmp_path, env=cluster.environment | environment, **pipes)
        )
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def empty(tmp_path):
    write_capture(tmp_path / "traffic.pcap", 10 * FLOWS, FLOWS)
    with Store.open(str(tmp_path / "flowcert.db"), create=True) as store:
        yield store


def workers(cluster, nodes=(0, 1), doing=""):
    return {pid for node in nodes for pid in cluster.processes(node, f"ray::Worker{doing}")}


def caught_counting(cluster, nodes=(0, 1)):
    """A worker that is stopped in the middle of a job."""
    for _ in range(12_000):
        for pid in workers(cluster, nodes, ".tally"):
            os.kill(pid, signal.SIGSTOP)
            time.sleep(0.05)
            if pid in workers(cluster, nodes, ".tally"):
                return pid
            os.kill(pid, signal.SIGCONT)
        time.sleep(0.01)
    pytest.fail("no worker was given a job")


def assert_certified_as_they_would_be_here(store):
    assert sql(store, "SELECT count(*), count(DISTINCT flow_id) FROM certificates") == [(FLOWS, FLOWS)]
    assert_consistent(store)
    proof = ["flow_id", "seed", "status", "votes", "samples", "radius", "device", "dtype"]
    stored = pl.DataFrame(sql(store, f"SELECT {', '.join(proof)} FROM certificates"), proof, orient="row")
    with store.read() as db:
        flows = stored_flows.features(db, stored["flow_id"].sample(200, seed=0).to_list())
    stored = flows.select("flow_id").join(stored, on="flow_id", maintain_order="left").drop("flow_id")
    assert FlowCertifier(default_model()).replay(flows, stored["seed"]).select(stored.columns).equals(stored)


def test_a_wrong_token_is_refused(start, empty, flowcert):
    flowcert("ingest", DEMO_CAPTURE, "--no-certify")
    certify = start("certify", RAY_AUTH_TOKEN="0" * 32)
    assert "token is missing or incorrect" in certify.communicate(timeout=120)[1].splitlines()[-1]
    assert (certify.returncode, sql(empty, "SELECT count(*) FROM certificates")) == (1, [(0,)])


def test_a_killed_worker_is_restarted_and_every_flow_gets_one_certificate(cluster, start, empty, flowcert):
    flowcert("ingest", "traffic.pcap", "--no-certify")
    certify = start("certify")
    doomed = caught_counting(cluster)
    assert wait_until(lambda: len(workers(cluster)) == 2, 120)
    (held,) = workers(cluster) - {doomed}
    os.kill(held, signal.SIGSTOP)  # so that the run lasts as long as the restart does
    os.kill(doomed, signal.SIGKILL)
    assert wait_until(lambda: workers(cluster) - {doomed, held}, 120)
    os.kill(held, signal.SIGCONT)
    assert certify.communicate(timeout=120) == (f"Gave certificates to {FLOWS:,} flows.\n", LOST)
    assert_certified_as_they_would_be_here(empty)


def test_the_scheduled_certifier_carries_on_when_a_whole_node_dies(cluster, start, empty, flowcert, tmp_path):
    (tmp_path / "watched").mkdir()
    assert wait_until(lambda: not workers(cluster), 120)
    daemon = start("run", "--watch", "watched", "--listen", "off")
    assert wait_until(lambda: len(workers(cluster)) == 2, 120)
    flowcert("ingest", "traffic.pcap", "--no-certify")
    caught_counting(cluster, [1])
    cluster.kill_node(1)
    assert wait_until(lambda: not sql(empty, "SELECT 1 FROM queue LIMIT 1"), 120)
    daemon.terminate()
    assert "a Ray worker was lost" in daemon.communicate(timeout=60)[1]
    assert_certified_as_they_would_be_here(empty)


def test_without_a_cluster_there_is_one_line_and_nothing_is_lost(flowcert, monkeypatch):
    flowcert("ingest", DEMO_CAPTURE, "--no-certify")
    with socket.create_server(("127.0.0.1", 0)) as closed:
        address = f"127.0.0.1:{closed.getsockname()[1]}"
    flowcert("certify", "--ray", address).assert_one_line(f"cannot join the Ray cluster at {address}")
    flowcert("certify", "--ray", "local").assert_one_line("setting ray")
    monkeypatch.setattr(models, "find_spec", lambda _: None)
    flowcert("certify", "--ray", address).assert_one_line("flowcert[ray]")
    assert "Gave certificates" in flowcert("certify").out
