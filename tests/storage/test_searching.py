"""However a search is cut into stages, it finds what one plain query finds, and reads few rows to do so."""

import random
from datetime import UTC, datetime, timedelta
from ipaddress import ip_network

import polars as pl
from sqlalchemy import text

from sensor import muting, triage
from storage import flows as stored_flows
from storage import matching, mutes, queries, searching
from storage.filter import SEVERITIES, Filter
from storage.store import Store
from tests.sensor.factories import KINDS, START, add, certify, flows, rule_model, sql

NETWORKS = [ip_network(each) for each in ("10.0.0.1", "10.0.0.9", "10.0.0.0/30", "10.0.1.0/24", "::/0")]
CHOICES = {
    **dict.fromkeys(("networks", "sources", "targets"), NETWORKS),
    "ports": [22, 80, 1030, 7],
    "labels": ["Normal", "Probe", "DoS", "Exploitation"],
    "statuses": ["certified", "weak", "pending", "abstained", "overturned"],
    "sensors": ["default", "dmz", "none"],
}
FOR_ALERTS = {"severities": SEVERITIES, "triage": ["new", "escalated", "false"]}


def fill(store):
    mixed = {"src_ip": lambda i: f"10.0.{i % 2}.{i % 11}", "dst_port": lambda i: (22, 80, 443)[i % 7 % 3]}
    add(store, flows(120, lambda i: list(KINDS)[i % 9], every=0.0004, **mixed))
    add(store, flows(12, "dos", at=5, every=0, fwd_packets=0, bwd_packets=1))  # Reflected, all at once.
    add(store, flows(15, "login", at=-50, src_ip="198.51.100.7"), model=rule_model(sensor="dmz"))
    certify(store)
    add(store, flows(9, lambda i: list(KINDS)[i % 2], at=9, src_ip="10.0.1.77"))
    with store.write() as db:
        muting.add(db, "me", {"port": "22", "reason": "Stands"})
        muting.add(db, "me", {"src": "10.0.0.0/30", "reason": "Expires", "expires": "1h"})
        db.execute(text(f"UPDATE mute_rules SET expires_at = '{datetime.now(UTC):%F}' WHERE rule_id = 2"))
        triage.act(db, "me", "escalate", "incidents", Filter(incident_ids=[1]))
        triage.act(db, "me", "false", "alerts", Filter(ports=[1030, 1031]))
        records = flows(
            4, at=5, every=0, event_id=str, sensor="default", source="suricata", signature="Flood"
        )
        matching.add_records(db, records := records.with_columns(community_id=pl.lit("1:y")))
        matching.add_links(db, matching.links_of(db, "default", records))


def any_filter(draw, choices):
    given = {name: draw.sample(choices[name], draw.randint(1, 2)) for name in draw.sample(list(choices), 2)}
    del given[draw.choice([*given])]
    extras = {
        "signed": draw.choice([None, None, None, True, False]),
        "since": draw.choice([None, None, START + timedelta(seconds=0.02)]),
        "ports": given.get("ports", draw.choice([(), (), [80]])),
        "muted": draw.choice([None, True, False]) if "triage" in choices else None,
    }
    return Filter(**given | extras)


def test_stages_give_the_rows_of_one_query_in_its_order(store, monkeypatch):
    monkeypatch.setattr(stored_flows, "BLOCK", 50)
    monkeypatch.setattr(searching, "_FIRST_CHUNK", 8)
    fill(store)
    draw, found = random.Random(0), 0
    with store.read() as db:
        for listed, choices in [(queries.flows, CHOICES), *[(queries.alerts, CHOICES | FOR_ALERTS)] * 2] * 25:
            wanted, results = any_filter(draw, choices), []
            for budgets in ((), draw.choice([(3, 20, 60), (1000,)])):
                monkeypatch.setattr(searching, "BUDGETS", budgets)
                results.append([row["flow_id"] for row in listed(db, wanted)])
            assert results[0] == results[1], wanted
            found += bool(results[0])
    assert found > 25


def test_a_mute_rule_covers_the_same_alerts_whether_or_not_they_are_listed(store, monkeypatch):
    def muted_exactly(condition):
        return sql(store, f"SELECT DISTINCT ({condition}) = muted FROM certified_alerts") == [(True,)]

    fill(store)
    for most in (0, 40, 1000):
        monkeypatch.setattr(mutes, "_MOST_LISTED", most)
        with store.write() as db:
            added = muting.add(db, "me", {"src": "10.0.0.9", "reason": "Also the reflected flood"})
        assert muted_exactly("dst_port = 22 OR src_ip = '10.0.0.9'")
        with store.write() as db:
            muting.remove(db, "me", added["rule_id"])
        assert muted_exactly("dst_port = 22")


def test_the_many_alerts_of_a_removed_rule_pass_to_a_rule_for_their_class(store, monkeypatch):
    monkeypatch.setattr(mutes, "_MOST_LISTED", 10)
    add(store, flows(20))
    with store.write() as db:
        muting.add(db, "me", {"src": "10.0.0.9", "reason": "Has them"})
        muting.add(db, "me", {"class": "Probe", "reason": "Covers them too"})
        muting.remove(db, "me", 1)
    assert sql(store, "SELECT DISTINCT muted_by FROM alerts") == [(2,)]


def test_a_search_for_what_is_absent_takes_fewer_steps_than_there_are_flows(sqlite_db):
    absent = [
        Filter(networks=[ip_network("192.0.2.0/24")]),
        Filter(ports=[7]),
        Filter(sensors=["dmz"]),
        Filter(labels=["DoS"]),
        Filter(statuses=["weak"]),
        Filter(signed=True),
        Filter(signed=False),
    ]
    searches = [(listed, wanted) for listed in (queries.flows, queries.alerts) for wanted in absent]
    searches += [(queries.alerts, each) for each in (Filter(severities=["low"]), Filter(muted=True))]
    with Store.open(sqlite_db, create=True) as store:
        add(store, flows(3000))
        with store.write() as db:
            steps = []
            db.connection.driver_connection.set_progress_handler(lambda: steps.append(1), 10)
            for listed, wanted in searches:
                assert not list(listed(db, wanted))
                assert len(steps) < 300, wanted
                steps.clear()
            muting.add(db, "me", {"src": "192.0.2.1", "reason": "Absent"})
            assert len(steps) < 300
