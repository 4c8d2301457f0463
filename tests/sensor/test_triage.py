import os
import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from sensor import models, triage
from sensor.errors import SensorError
from storage import labels, queries
from storage.filter import Filter
from tests.sensor.factories import add, certify, flows, rule_model, sql

SCAN, LOGINS = Filter(incident_ids=[1]), Filter(incident_ids=[2])


@pytest.fixture
def filled(store):
    add(store, flows(10, "probe", src_ip="198.51.100.7"), flows(12, "login", at=60, dst_port=22))
    add(store, flows(2, "overturned", at=9000, src_ip="10.0.0.20"), flows(3, "normal", at=9100))
    certify(store)
    return store


def act(store, verb, wanted, what="incidents", **more):
    with store.write() as db:
        return triage.act(db, "ana", verb, what, wanted, **more)["action_id"]


def undo(store, action_id=None):
    with store.write() as db:
        triage.undo(db, "ana", action_id)


def states(store):
    return [state for (state,) in sql(store, "SELECT triage FROM incidents ORDER BY incident_id")]


def truths(store):
    with store.read() as db:
        return Counter(labels.labelled_flows(db, "sensor")["truth"])


def test_the_commands_record_who_and_when(filled, db, flowcert, monkeypatch):
    monkeypatch.setitem(os.environ, "FLOWCERT_ANALYST", "ana")
    [(revision,)] = sql(filled, "SELECT max(revision) FROM incidents")
    said = flowcert("triage", "escalate", "2", "-m", "\x1b[2Jcall 'them'", "--db", db).out
    assert said.startswith("Escalated incident 2.")
    assert sql(filled, f"SELECT incident_id FROM incidents WHERE revision > {revision}") == [(2,)]
    assert "Acknowledged incident 1." in flowcert("triage", "acknowledge", "--all", "--db", db).out
    assert states(filled) == ["acknowledged", "escalated"]
    escalated = flowcert("alerts", "--triage", "escalated", "--format", "json", "--db", db).objects
    assert {row["incident_id"] for row in escalated} == {2}

    [action] = flowcert("activity", "2", "--format", "json", "--db", db).objects
    assert (action["analyst"], action["comment"]) == ("ana", "\x1b[2Jcall 'them'")
    assert datetime.now(UTC) - datetime.fromisoformat(action["done_at"]) < timedelta(minutes=5)
    assert r"\x1b[2Jcall 'them'" in flowcert("activity", "--db", db).out
    assert "Undid action 2" in flowcert("undo", "--db", db).out
    assert states(filled) == ["new", "escalated"]

    for arguments, cause in [
        ("triage false", "say what to act on"),
        ("triage false --src , --class probe", "src is empty"),
        ("triage false 1 --class dos", "say what to act on"),
        ("triage false 1 9", "no incident 9"),
        ("triage false 1 0123456789abcdefgh", "not of both"),
        ("triage close 1", "that are escalated"),
        ("triage comment 1", "a comment is needed"),
        ("undo 2", "undone already"),
        ("undo 3", "cannot be undone"),
        ("undo 99999999999999999999", "no action"),
    ]:
        flowcert(*arguments.split(), "--db", db).assert_one_line(cause)
    assert states(filled) == ["new", "escalated"]
    assert sql(filled, "SELECT count(*) FROM actions") == [(3,)]


def test_a_filter_reaches_past_any_page_but_not_what_opened_since(store):
    add(store, flows(700, src_ip=lambda i: f"198.51.100.{i // 10}", dst_ip=lambda i: f"10.0.0.{i // 10}"))
    act(store, "acknowledge", Filter(labels=["Probe"]), newest=60)
    assert states(store) == ["acknowledged"] * 60 + ["new"] * 10


def test_undoing_in_any_order_leaves_the_latest_action_that_stands(filled):
    dice, standing = random.Random(0), {}
    for _ in range(40):
        if standing and dice.random() < 0.4:
            action_id = dice.choice(list(standing))
            undo(filled, action_id)
            del standing[action_id]
        else:
            name, verb = dice.choice(list(triage.TRIAGE_VERBS.items()))
            if states(filled)[0] in verb.applies_to:
                standing[act(filled, name, SCAN, comment="why")] = verb.state
            else:
                with pytest.raises(SensorError, match="nothing was changed"):
                    act(filled, name, SCAN)
        assert states(filled) == [["new", *filter(None, standing.values())][-1], "new"]


def test_labels_follow_triage(filled):
    assert not truths(filled)
    act(filled, "false", SCAN)
    act(filled, "escalate", LOGINS)
    assert truths(filled) == {"Normal": 10, "CredentialAccess": 12}

    add(filled, flows(5, "probe", at=30, src_ip="198.51.100.7"))  # No one has looked at these.
    act(filled, "close", LOGINS)
    assert truths(filled) == {"Normal": 10, "CredentialAccess": 12}

    with filled.read() as db:
        [one] = queries.alerts(db, LOGINS, 1)
    own = act(filled, "false", Filter(flow_ids=[one["flow_id"]]), "alerts")
    act(filled, "escalate", Filter(statuses=["overturned"]), "alerts")
    assert truths(filled) == {"Normal": 11, "CredentialAccess": 11, "Probe": 2}
    by_state = "SELECT triage, count(*) FROM certified_alerts WHERE incident_id = 2 GROUP BY 1 ORDER BY 1"
    assert sql(filled, by_state) == [("closed", 11), ("false", 1)]

    undo(filled, own)
    act(filled, "reopen", SCAN)
    assert truths(filled) == {"CredentialAccess": 12, "Probe": 2}
    with filled.read() as db:
        assert {"first_seen", *rule_model().spec.threat.inputs} <= {
            *labels.labelled_flows(db, "sensor").columns
        }
        assert labels.labelled_flows(db, "cic2018").is_empty()


def test_labels_outlast_the_alerts_that_a_better_model_takes_away(filled):
    act(filled, "false", SCAN)
    quiet = rule_model(version=1)
    logits = quiet.model.classifier.logits
    quiet.model.classifier.logits = lambda points, noisy: logits(points, noisy * 0)
    models.adopt(filled, quiet)
    models.queue_again(filled, quiet)
    certify(filled, quiet)
    assert states(filled) == []
    assert truths(filled) == {"Normal": 10}
