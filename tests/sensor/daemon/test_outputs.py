import json
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest

from sensor import muting
from sensor.errors import SensorError
from sensor.models import adopt, queue_again
from sensor.outputs import herald
from sensor.outputs.eve import SIGNATURES, EveFile
from sensor.outputs.herald import Herald
from sensor.outputs.webhook import Webhook
from sensor.settings import Settings
from storage.errors import StoreError
from tests.sensor.factories import KINDS, add, certify, collected, flows, rule_model


@pytest.fixture
def later(monkeypatch):
    """Moves the heralds' clock on."""

    class Clock:
        ahead, monotonic = 0, time.monotonic

        def time(self):
            return time.time() + self.ahead

        def __call__(self, seconds):
            self.ahead += seconds

    monkeypatch.setattr(herald, "time", clock := Clock())
    return clock


@pytest.fixture
def eve(store, tmp_path):
    """Runs a herald, restarted each time, and returns the events that it wrote."""
    path = tmp_path / "eve.json"

    def run():
        path.write_text("")
        Herald(store, Settings(), EveFile(path)).run()
        return [json.loads(line) for line in path.read_text().splitlines()]

    run()
    return run


@pytest.fixture
def receiver():
    """A webhook on loopback. It gives its `answers` in turn, None being silence, and then 204."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.posts.append(
                (self.headers, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            )
            if status := server.answers.pop(0) if server.answers else 204:
                self.send_response(status)
                self.end_headers()
            else:
                time.sleep(0.6)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.posts, server.answers = [], []
        url = f"http://127.0.0.1:{server.server_port}/hooks/s3cret"
        server.settings = Settings(webhook=url, webhook_token="t0ken", webhook_timeout=0.5)
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def said(events, *names):
    return [tuple(event["alert"]["metadata"][name][0] for name in names) for event in events]


def test_one_event_when_an_incident_is_proved_and_then_updates_at_a_limited_rate(store, eve, later):
    add(store, collected(30))
    assert eve() == []
    certify(store)
    assert said(eve(), "incident_id", "count", "sequence", "status") == [("1", "30", "1", "certified")]
    for second in (1, 2):
        add(store, collected(10, at=second))
        certify(store)
        assert eve() == []
    later(61)
    assert said(eve(), "incident_id", "count", "sequence") == [("1", "50", "2")]
    later(61)
    assert eve() == []


def test_a_weak_incident_is_told_at_a_lower_severity_and_again_once_certified(store, eve):
    add(store, collected(40, "weak"))
    certify(store)
    [weak] = eve()
    add(store, collected(1, at=1))
    certify(store)
    [certified] = eve()
    assert said([weak, certified], "status", "incident_id") == [("weak", "1"), ("certified", "1")]
    assert (weak["alert"]["severity"], certified["alert"]["severity"]) == (2, 1)


def test_triage_ingested_flows_and_another_model_send_nothing(store, db, eve, later, flowcert):
    add(store, collected(30))
    certify(store)
    assert len(eve()) == 1
    later(61)
    assert flowcert("triage", "acknowledge", 1, "--db", db).code == 0
    add(store, flows(30, src_ip="10.0.0.7"))
    certify(store)
    assert eve() == []
    adopt(store, newer := rule_model(version=1))
    queue_again(store, newer)
    assert certify(store, newer) == 60
    assert flowcert("triage", "escalate", 1, "--db", db).code == 0
    assert eve() == []
    add(store, collected(1, at=5), model=newer)
    certify(store, newer)
    assert said(eve(), "count", "model_id") == [("31", newer.spec.id)]


def test_a_new_output_does_not_send_the_past(store, db, tmp_path, flowcert):
    add(store, collected(30))
    certify(store)
    new = Herald(store, Settings(), EveFile(tmp_path / "eve.json"))
    assert flowcert("triage", "acknowledge", 1, "--db", db).code == 0
    new.run()
    assert new.sent == 0


def test_a_mute_rule_silences_both_outputs_and_a_retry(store, eve, receiver, later):
    hook = Herald(store, receiver.settings, Webhook(receiver.settings))
    with store.write() as db:
        muting.add(db, "ada", {"src": "10.0.0.9", "reason": "our scanner"})
    add(store, collected(30), collected(30, src_ip="10.0.0.7"))
    certify(store)
    assert [event["src_ip"] for event in eve()] == ["10.0.0.7"]
    receiver.answers = [500]
    with pytest.raises(SensorError):
        hook.run()
    with store.write() as db:
        muting.add(db, "ada", {"src": "10.0.0.7", "reason": "ours too"})
    later(10)
    hook.run()
    assert [body["incident"]["src_ip"] for _, body in receiver.posts] == ["10.0.0.7"]


def test_the_webhook_is_retried_across_restarts_and_told_once(store, receiver, later):
    def restarted():
        return Herald(store, receiver.settings, Webhook(receiver.settings))

    restarted()
    add(store, collected(30), collected(40, "weak", src_ip="10.0.0.7"))
    certify(store)
    receiver.answers = [None, 503, 302]
    for cause in ("no answer in time", "status 503", "status 302"):
        with pytest.raises(SensorError, match=cause) as failure:
            restarted().run()
        assert "s3cret" not in str(failure.value)
        tries = len(receiver.posts)
        restarted().run()
        assert len(receiver.posts) == tries
        later(10)
    restarted().run()
    add(store, collected(30, at=5))
    certify(store)
    later(1000)
    restarted().run()
    assert len(receiver.posts) == 4
    assert len({headers["Idempotency-Key"] for headers, _ in receiver.posts}) == 1
    headers, body = receiver.posts[-1]
    assert headers["Authorization"] == "Bearer t0ken"
    assert "Probe from 10.0.0.9 to 10.0.0.1 (80/tcp), 30 certified alerts" in body["text"]
    assert body["alert"]["radius"] >= body["alert"]["target"]


def test_nothing_is_repeated_while_the_store_cannot_be_written(store, tmp_path, monkeypatch):
    def full(*_):
        raise StoreError("the disk is full")

    output = EveFile(tmp_path / "eve.json")
    told, send = Herald(store, Settings(), output), output.send
    add(store, collected(30))
    certify(store)
    with monkeypatch.context() as patch:
        patch.setattr(output, "send", lambda *event: (send(*event), patch.setattr(store, "write", full)))
        for _ in range(3):
            with pytest.raises(StoreError):
                told.run()
    told.run()
    assert len(output.path.read_text().splitlines()) == 1


def test_a_line_that_was_cut_short_does_not_spoil_the_next(store, tmp_path):
    (path := tmp_path / "eve.json").write_text('{"timest')
    told = Herald(store, Settings(), EveFile(path))
    add(store, collected(30))
    certify(store)
    told.run()
    assert json.loads(path.read_text().splitlines()[1])["event_type"] == "alert"


def test_every_kind_of_alert_is_valid_eve(store, db, eve, flowcert, validate_eve):
    add(store, *(collected(20, kind, src_ip=f"10.0.1.{number}") for number, kind in enumerate(KINDS)))
    add(store, collected(20, src_ip="fd00::1", dst_ip="fd00::2", protocol=58))
    add(store, flows(3, src_ip=None, dst_ip=None, src_port=None, community_id=None))
    certify(store)
    add(store, flows(2, at=9))
    listed, written = flowcert("alerts", "--format", "eve", "--db", db).objects, eve()
    assert len(listed) == len(flowcert("alerts", "--format", "json", "--db", db).objects) > len(written) > 4
    for event in listed + written:
        validate_eve(event)
        metadata = event["alert"]["metadata"]
        assert event["timestamp"].endswith("+0000")
        assert event["alert"]["signature_id"] == SIGNATURES[metadata["class"][0]][0]
        assert all(isinstance(value, str) for values in metadata.values() for value in values)
        assert ("votes" in metadata) == (metadata["status"] != ["pending"])
    assert {event["community_id"] for event in written} == {"1:x"}
    assert [event.get("dest_port") for event in written if event["proto"] == "IPv6-ICMP"] == [None]
