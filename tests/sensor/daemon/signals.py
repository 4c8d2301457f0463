"""SIGTERM, SIGHUP, and the daemon's neighbours."""

import signal

import psutil

from benchmarks.daemon import Daemon
from benchmarks.ring import Ring
from lab.system import wait_until
from sensor.daemon.monitor import METRICS
from tests.sensor.daemon.traffic import (
    PATIENCE,
    assert_stored_once,
    query,
    slices,
    undisturbed,
    wait_for_packets,
)


def a_stop_flushes_and_a_restart_makes_the_flows_whole(folder, trees):
    parts, ring, db = slices(2), Ring(folder / "ring"), folder / "flowcert.db"
    ring.write(parts[0])
    with Daemon(folder, watch="ring", model=trees, watch_wait=3600) as daemon:
        daemon.wait_for("started")
        (folder / "eve.json").rename(folder / "eve.json.1")
        daemon.process.send_signal(signal.SIGHUP)
        assert wait_until((folder / "eve.json").exists, PATIENCE)
        assert daemon.get("/health").json() == {"healthy": True, "problems": {}}
        assert {name.split()[0] for name in daemon.metrics()} & METRICS.keys() >= {
            "store_bytes",
            "stored_flows",
        }
        [certifier] = psutil.Process(daemon.process.pid).children()
        assert daemon.stop() == 0
        assert not certifier.is_running()
        assert daemon.wait_for("stopped")["pending"] == 0
        assert [event["src_ip"] for event in daemon.events() if event["src_ip"] == "0.0.0.9"] == ["0.0.0.9"]
    assert_stored_once(db, cut_short := undisturbed(folder, parts[:1]))

    ring.write(parts[1])
    with Daemon(folder, watch="ring", model=trees, watch_wait=0) as daemon:
        wait_for_packets(daemon, parts)
        assert daemon.stop() == 0
        assert [event["src_ip"] for event in daemon.events()].count("0.0.0.9") == 1
    whole = undisturbed(folder, parts)
    assert len(cut_short.join(whole, on="flow_id", how="anti")) > 10
    assert_stored_once(db, whole)
    assert query(db, "SELECT count(*), sum(packets) FROM captures") == [(4, sum(map(len, parts)))]


def it_outlives_its_certifier_and_yields_to_a_second_daemon(folder, trees):
    (other := folder / "other").mkdir()
    ring = Ring(folder / "ring")
    with Daemon(folder, watch="ring", model=trees, watch_wait=0) as daemon:
        daemon.wait_for("started")
        psutil.Process(daemon.process.pid).children()[0].kill()
        assert daemon.wait_for("is being started again")["level"] == "error"
        ring.write(slices(1)[0])
        daemon.wait_for("told eve")
        assert daemon.metrics()["certifier_restarts_total"] == 1

        with Daemon(other, watch="../ring", model=trees, db="../flowcert.db") as second:
            second.wait_for("started")
            assert daemon.process.wait(PATIENCE) == 1
            assert "another daemon now runs as sensor default" in (folder / "log").read_text()
            [certifier] = psutil.Process(second.process.pid).children()
    assert wait_until(lambda: has_ended(certifier), PATIENCE)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
