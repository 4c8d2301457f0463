import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from sensor.certifying import Backlog, judge
from sensor.filing import remove_flows
from sensor.models import adopt, queue_again, with_work
from storage import flows as stored_flows
from storage import queue
from tests.sensor.factories import add, assert_consistent, certify, flows, rule_model, sql

# Certifies one batch, takes another, says so and hangs.
DOOMED = """
import sys, time
from sensor.certifying import Backlog, judge
from storage.store import Store
from tests.sensor.factories import rule_model

model = rule_model(lease_seconds=1)
with Store.open(sys.stdin.readline().strip()) as store:
    backlog = Backlog(store, model.settings, model.spec.id, 0)
    backlog.record(judge(model.certifier, backlog.claim(50)))
    print(len(backlog.claim(100).flows), flush=True)
    time.sleep(60)
"""


def backlog_of(store, model, priority=queue.ALERTS):
    return Backlog(store, model.settings, model.spec.id, priority)


def assert_one_certificate_each(store, count):
    assert sql(store, "SELECT count(*), count(DISTINCT flow_id) FROM certificates") == [(count, count)]
    assert sql(store, "SELECT count(*) FROM verdicts WHERE status IN ('pending', 'skipped')") == [(0,)]
    assert_consistent(store)


def test_the_same_flows_are_stored_once_however_they_are_cut(store):
    batch = flows(30)
    assert add(store, batch.head(20)) == 20
    assert add(store, *batch.iter_slices(7)) == 10
    assert certify(store) == 30
    assert add(store, batch) == certify(store) == 0
    assert_one_certificate_each(store, 30)


def test_alerts_are_certified_apart_from_normal_flows(store):
    model = rule_model()
    add(store, flows(7, "normal"), flows(3, at=5))
    assert backlog_of(store, model).work_off(model.certifier) == 3
    assert sql(store, "SELECT DISTINCT predicted FROM verdicts WHERE status = 'pending'") == [("Normal",)]


def test_a_run_ends_though_flows_keep_coming(store):
    model = rule_model()
    add(store, flows(40))
    assert (
        backlog_of(store, model).work_off(model.certifier, lambda done: add(store, flows(5, at=done))) == 40
    )


def test_a_stored_certificate_replays_from_its_seed_and_features(store):
    add(store, flows(1, "weak"))
    certify(store)
    [(flow_id, seed, *proof)] = sql(store, "SELECT flow_id, seed, votes, samples, radius FROM certificates")
    with store.read() as db:
        again = rule_model().certifier.replay(stored_flows.features(db, [flow_id]), [seed])
    assert again.select("votes", "samples", "radius").row(0) == tuple(proof)


def test_leased_flows_go_to_no_one_else(store):
    add(store, flows(10))
    backlog = backlog_of(store, rule_model())
    first, second = (set(backlog.claim(6).flows["flow_id"]) for _ in range(2))
    assert (len(first), len(second), first & second) == (6, 4, set())
    assert backlog.claim(6) is None
    assert not backlog.is_done()


def test_a_certifier_goes_on_when_the_flows_that_it_has_just_leased_are_removed(store, monkeypatch):
    def claim_and_lose(db, *which, claim=queue.claim):
        monkeypatch.undo()
        remove_flows(db, flow_ids := claim(db, *which))
        return flow_ids

    add(store, flows(20))
    monkeypatch.setattr(queue, "claim", claim_and_lose)
    assert certify(store) == 4


def test_a_certificate_that_comes_after_a_takeover_is_dropped(store):
    slow = rule_model(lease_seconds=1e-6)
    add(store, flows(10, "weak"))
    backlog = backlog_of(store, slow)
    late = judge(slow.certifier, backlog.claim(10))
    assert certify(store) == 10
    kept = sql(store, "SELECT * FROM certificates ORDER BY flow_id")
    assert backlog.record(late) == 0
    assert sql(store, "SELECT * FROM certificates ORDER BY flow_id") == kept
    assert_consistent(store)


def test_an_interrupted_certifier_gives_its_work_back(store, monkeypatch):
    model = rule_model(lease_seconds=3600)
    add(store, flows(10))
    monkeypatch.setattr(model.certifier, "certify", lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        certify(store, model)
    assert len(backlog_of(store, model).claim(10).flows) == 10


def test_a_killed_certifiers_work_is_taken_over(store, db):
    add(store, flows(400))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", DOOMED], env=os.environ | {"PYTHONPATH": "."}, **pipes
    ) as doomed:
        try:
            print(db, file=doomed.stdin, flush=True)
            assert doomed.stdout.readline() == "100\n"
        finally:
            doomed.kill()
    assert certify(store) == 350
    assert_one_certificate_each(store, 400)


def test_sensors_and_certifiers_share_a_store(store):
    def sensor(name):
        for batch in flows(300, lambda i: ("probe", "normal")[i % 2]).iter_slices(100):
            add(store, batch, model=rule_model(sensor=name))
            yield certify(store)

    with ThreadPoolExecutor() as pool:
        assert sum(pool.map(sum, map(sensor, "abc"))) == 900
    assert_one_certificate_each(store, 900)
    assert sorted(sql(store, "SELECT sensor, certified FROM incidents")) == [(name, 150) for name in "abc"]


def test_a_new_model_certifies_again_and_the_old_certificates_stay(store):
    old, new = rule_model(), rule_model(version=1)
    add(store, flows(20), flows(5, "normal", at=1))
    certify(store)
    for model in (new, old):
        adopt(store, model)
        queue_again(store, model)
        assert certify(store, model) == 25
        assert sql(store, "SELECT DISTINCT model_id FROM verdicts") == [(model.spec.id,)]
        assert sql(store, "SELECT count(*) FROM certificates") == [(50,)]
        assert sql(store, "SELECT incident_id, certified FROM incidents") == [(1, 20)]
        assert_consistent(store)


def test_a_model_replaced_on_disk_inherits_only_its_own_sensors_work(store, tmp_path):
    add(store, flows(4), model=rule_model(tmp_path, sensor="here"))
    add(store, flows(3), model=rule_model(tmp_path, sensor="there"))
    new = rule_model(tmp_path, version=1, sensor="here")
    adopt(store, new)
    found, missing = with_work(store, new)
    assert (found, [each.model_id for each in missing]) == ([new], [rule_model().spec.id])
    assert certify(store, new) == 4
    adopt(store, new, take_over=True)
    assert certify(store, new) == 3
    assert_one_certificate_each(store, 7)


def test_a_model_is_given_no_flow_that_lacks_its_inputs(store):
    add(store, flows(3))
    certify(store)
    add(store, flows(2, at=5))
    newer = rule_model(fixed="a feature of a later release")
    adopt(store, newer, take_over=True)
    queue_again(store, newer)
    assert (certify(store, newer), certify(store)) == (0, 2)
