"""The scheduled certifier: its order, its overload and its timetable."""

import time
from datetime import UTC, datetime
from threading import Event
from unittest.mock import Mock

import pytest
from apscheduler.triggers.interval import IntervalTrigger

from sensor.daemon.rounds import Rounds
from sensor.daemon.schedule import run_on, trigger
from sensor.errors import SensorError
from sensor.models import adopt, queue_again
from sensor.settings import Settings
from storage import overload
from storage.errors import StoreError
from tests.sensor.factories import add, assert_consistent, certify, collected, flows, rule_model, sql

PENDING = "SELECT predicted, count(*) FROM verdicts WHERE status = 'pending' GROUP BY 1"


def test_an_alert_that_comes_during_a_run_goes_before_the_waiting_normal_flows(store):
    add(store, collected(500, "normal"))
    waiting = []

    def on_batch():
        if not waiting:
            add(store, collected(10, at=60))
        waiting.append(dict(sql(store, PENDING)))

    assert Rounds(store, rule_model()).run(on_batch) == 510
    assert waiting[:2] == [{"Normal": 484, "Probe": 10}, {"Normal": 484}]
    assert_consistent(store)


def test_a_flood_does_not_delay_the_proof_of_a_later_incident(store):
    add(store, collected(2000, "dos", src_ip="10.0.0.7"), collected(100, at=60))
    seen = []
    Rounds(store, rule_model()).run(
        lambda: seen.append(sql(store, "SELECT status, certified FROM incidents"))
    )
    assert [status for status, _ in seen[0]] == ["certified", "certified"]
    assert sum(certified for _, certified in seen[0]) < 100


def test_a_batch_that_the_store_refused_does_not_wait_out_its_lease(store, monkeypatch):
    add(store, collected(20, "normal"))
    rounds = Rounds(store, rule_model())
    with monkeypatch.context() as full_disk, pytest.raises(StoreError):
        full_disk.setattr("storage.certificates.add", Mock(side_effect=StoreError("the disk is full")))
        rounds.run()
    assert rounds.run() == 20
    assert_consistent(store)


def test_flows_whose_model_is_gone_are_taken_over(store):
    add(store, collected(20))
    adopt(store, newer := rule_model(folder=rule_model().folder / "newer", version=1))
    rounds = Rounds(store, newer)
    assert rounds.run() + rounds.run() == 20
    assert sql(store, "SELECT DISTINCT model_id FROM verdicts") == [(newer.spec.id,)]


def test_overload_skips_a_random_share_of_the_daemons_normal_flows_and_nothing_else(store):
    add(store, collected(30, "normal", src_ip="10.0.0.5"))
    certify(store)
    adopt(store, newer := rule_model(version=1))
    queue_again(store, newer)
    add(store, collected(50), flows(40, "normal", src_ip="10.0.0.6"), model=newer)
    add(store, collected(1000, "normal", src_ip=lambda i: f"10.0.1.{i // 250}"), model=newer)
    with store.write() as db:
        assert overload.shed(db, "default", 400) == 600
    assert certify(store, newer) == 30 + 50 + 40 + 400
    skipped = dict(sql(store, "SELECT src_ip, count(*) FROM verdicts WHERE status = 'skipped' GROUP BY 1"))
    assert skipped.keys() == {f"10.0.1.{quarter}" for quarter in range(4)}
    assert all(100 < count < 200 for count in skipped.values())  # Seven deviations.
    assert_consistent(store)


def test_runs_never_overlap_and_a_turn_that_came_during_one_is_made_up_once():
    start = datetime.fromtimestamp(time.time() + 0.3, UTC)
    turns = IntervalTrigger(
        seconds=0.1, start_date=start, end_date=datetime.fromtimestamp(time.time() + 0.75, UTC)
    )
    due, steps = Event(), []

    def run():
        steps.append("begin")
        time.sleep(0.8 if len(steps) == 1 else 0)
        steps.append("end")
        return len(steps) == 2 and due.is_set()

    run_on(turns, run, due)
    assert steps == ["begin", "end"] * 2
    assert not due.is_set()


@pytest.mark.parametrize(
    ("line", "first"),
    [
        ("*/5 * * * *", "2026-03-04 12:05"),
        ("0 3 * * 0", "2026-03-08 03:00"),
        ("0 3 * * 7", "2026-03-08 03:00"),
        ("0 3 * * 1-5", "2026-03-05 03:00"),
        ("0 3 * * SAT-SUN", "2026-03-07 03:00"),
        ("0 3 20 * 5", "2026-03-06 03:00"),
    ],
)
def test_a_cron_line_means_what_it_means_to_cron(line, first):
    wednesday = datetime(2026, 3, 4, 12, 1, tzinfo=UTC)
    assert f"{trigger(Settings(certify_cron=line)).get_next_fire_time(None, wednesday):%F %R}" == first


@pytest.mark.parametrize("line", ["often", "61 * * * *", "* * * * 8", "* * * * */0", "* * * * * *"])
def test_a_wrong_cron_line_is_refused(line):
    with pytest.raises(SensorError, match="is not a cron line"):
        trigger(Settings(certify_cron=line))
