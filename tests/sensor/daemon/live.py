"""Real packets between two of the lab's hosts, which have no route out."""

import json
import signal
import subprocess
import sys
from contextlib import ExitStack

import psutil

from benchmarks.daemon import Daemon
from benchmarks.live import rotating_tcpdump
from lab.network import Network
from lab.system import inside, wait_until
from tests.sensor.daemon.signals import has_ended
from tests.sensor.daemon.traffic import PATIENCE, query

PORTS = 200
SCAN = ("nmap", "-sT", "-Pn", "-n", "--max-retries=0", f"-p1-{PORTS}")
FLOWCERT = (sys.executable, "-c", "from sensor.cli import main; main()")
BURST = """
import socket, sys
out = socket.socket(type=socket.SOCK_DGRAM)
for number in range(150_000):
    out.sendto(number.to_bytes(200), (sys.argv[1], 9))
"""


def a_scan_is_certified_through_each_engine_and_a_rotating_tcpdump(folder, trees):
    with Network() as network, ExitStack() as stack:
        scanner, target = network.host("10.0.0.1"), network.host("10.0.0.2")
        inputs = {
            "native": {"interface": "eth0"},  # With the packaged model.
            "nfstream": {"interface": "eth0", "engine": "nfstream", "model": trees, "bpf": "tcp"},
            "scapy": {"interface": "eth0", "engine": "scapy", "model": trees, "bpf": "tcp"},
            "tcpdump": {"watch": stack.enter_context(rotating_tcpdump(target, seconds=1)), "model": trees},
        }
        daemons = []
        for name, settings in inputs.items():
            (folder / name).mkdir()
            daemon = Daemon(folder / name, inside=inside(target.namespace), **settings)
            daemons.append(stack.enter_context(daemon))
        for daemon in daemons:
            daemon.wait_for("started")
        assert scanner.run(*SCAN, "--max-rate=80", target.address).returncode == 0

        for daemon in daemons:
            db = daemon.folder / "flowcert.db"
            alerts = "SELECT label, src_ip, count(DISTINCT dst_port) FROM certified_alerts GROUP BY 1, 2"
            found = [("Probe", scanner.address, PORTS)]
            assert wait_until(lambda: query(db, alerts) == found, PATIENCE), (db, query(db, alerts))  # noqa: B023
            daemon.wait_for(f'"src_ip": "{scanner.address}"')
            event = next(each for each in daemon.events() if each["src_ip"] == scanner.address)
            assert event["alert"]["signature"] == "FLOWCERT Probe"
            assert event["alert"]["metadata"]["status"] == ["certified"]
            assert (event["community_id"],) in query(db, "SELECT community_id FROM certified_alerts")
        assert len(list(inputs["tcpdump"]["watch"].iterdir())) > 1
        for daemon in daemons:
            daemon.process.terminate()
        assert [daemon.process.wait(PATIENCE) for daemon in daemons] == [0] * 4


def drops_are_counted_and_capture_outlives_its_engine(folder, trees):
    with Network() as network:
        sender, target = network.host("10.0.0.1"), network.host("10.0.0.2")
        here = inside(target.namespace)
        for wrong, cause in ((["eth7"], "No such device"), (["eth0", "--bpf", "tcp or"], "syntax error")):
            command = [*here, *FLOWCERT, "run", "--model", trees, "--interface", *wrong]
            ran = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=PATIENCE)
            assert (ran.returncode, ran.stderr.count("\n")) == (1, 1)
            assert cause in ran.stderr

        with Daemon(folder, inside=here, interface="eth0", bpf="udp", model=trees) as daemon:
            daemon.wait_for("started")
            [engine] = (
                each for each in psutil.Process(daemon.process.pid).children() if each.name() == "tcpdump"
            )
            engine.send_signal(signal.SIGSTOP)
            sent = sender.run(sys.executable, "-c", BURST, target.address, seconds=PATIENCE)
            engine.send_signal(signal.SIGCONT)
            assert sent.returncode == 0
            dropped = daemon.wait_for("the kernel has dropped")["kernel_drops"]
            engine.kill()
            daemon.wait_for("capture has begun again")
            children = psutil.Process(daemon.process.pid).children()
            assert wait_until(lambda: dropped <= reported_drops(folder) < 150_000, PATIENCE)
        assert wait_until(lambda: all(map(has_ended, children)), PATIENCE)  # The daemon has been killed.
        status = subprocess.run([*FLOWCERT, "status"], cwd=folder, capture_output=True, text=True).stdout
        assert f"{reported_drops(folder):,} packets dropped by the kernel" in status


def reported_drops(folder):
    [(report,)] = query(folder / "flowcert.db", "SELECT value FROM checkpoints WHERE name = 'report'")
    return json.loads(report)["kernel_drops"]
