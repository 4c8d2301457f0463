"""Real daemons. The scenarios mostly wait, so all that are selected run side by side."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from extractors.extraction import Extraction
from lab import postgres
from sensor.cli.ingest import DEMO_CAPTURE
from tests.sensor.daemon import kills, live, outages, signals

NETWORK = ("root", "ip", "ethtool", "tcpdump", "nmap")
SCENARIOS = {
    outages.a_database_that_is_away_for_a_minute: ("postgres",),
    outages.a_full_disk: ("root", "unshare", "mount"),
    live.a_scan_is_certified_through_each_engine_and_a_rotating_tcpdump: NETWORK,
    live.drops_are_counted_and_capture_outlives_its_engine: NETWORK,
    signals.a_stop_flushes_and_a_restart_makes_the_flows_whole: (),
    signals.it_outlives_its_certifier_and_yields_to_a_second_daemon: (),
    kills.ingest_killed_twenty_times: (),
    kills.certify_killed_twenty_times: (),
    kills.watch_killed_twenty_times: (),
}


def lacking(scenario):
    def has(need):
        return {"root": lambda: not os.geteuid(), "postgres": postgres.programs}.get(
            need, lambda: shutil.which(need)
        )()

    return [need for need in SCENARIOS[scenario] if not has(need)]


@pytest.fixture(scope="module")
def running(request, trees, tmp_path_factory):
    selected = [
        item.callspec.params["scenario"] for item in request.session.items if item.module is request.module
    ]
    list(Extraction(DEMO_CAPTURE))  # Or each daemon would compile the meter for itself.
    with ThreadPoolExecutor(len(selected)) as pool:
        yield {
            each: pool.submit(each, tmp_path_factory.mktemp("run"), trees)
            for each in selected
            if not lacking(each)
        }


@pytest.mark.parametrize("scenario", SCENARIOS)
def test(scenario, running):
    if missing := lacking(scenario):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"this needs {', '.join(missing)}")
    running[scenario].result()
