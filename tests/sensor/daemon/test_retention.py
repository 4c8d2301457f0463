import sqlite3
from contextlib import closing

import pytest

from sensor.daemon.retention import Retention
from sensor.errors import SensorError
from sensor.settings import Settings
from storage import checkpoints, space
from storage.errors import StoreError
from storage.store import Store
from tests.sensor.factories import add, assert_consistent, certify, collected, flows, rule_model, sql

DAY = 86_400


@pytest.fixture
def sqlite(sqlite_db):
    with Store.open(sqlite_db, create=True) as store:
        yield store


def sweep(store, **settings):
    Retention(store, Settings(**settings)).run()
    assert_consistent(store)
    return dict(sql(store, "SELECT src_ip, count(*) FROM verdicts GROUP BY 1"))


def test_ordinary_flows_go_soon_and_alerts_late(store):
    add(
        store,
        collected(5, "normal", src_ip="10.0.0.2", ago=2 * DAY),
        collected(6, "normal", src_ip="10.0.0.3"),
    )
    add(store, collected(20, src_ip="10.0.0.4", ago=91 * DAY), collected(21, src_ip="10.0.0.5", ago=89 * DAY))
    certify(store)
    add(store, collected(7, "normal", src_ip="10.0.0.6", ago=2 * DAY))
    assert sweep(store) == {"10.0.0.3": 6, "10.0.0.5": 21}
    assert sql(store, "SELECT src_ip, certified FROM incident_records") == [("10.0.0.5", 21)]
    assert sql(store, "SELECT count(*) FROM certificates") == [(27,)]
    assert sql(store, "SELECT count(DISTINCT incident_id) FROM tallies") == [(1,)]


def test_a_long_incident_loses_only_its_old_alerts(store):
    add(store, collected(30, ago=91 * DAY), collected(12, at=60))
    certify(store)
    assert sweep(store) == {"10.0.0.9": 12}
    assert sql(store, "SELECT incident_id, status, alerts FROM incidents") == [(1, "certified", 12)]


def test_what_is_escalated_stays_until_it_is_closed(store, db, flowcert):
    add(
        store, collected(20, ago=400 * DAY), collected(2, src_ip="10.0.0.7", dst_ip="10.0.0.8", ago=400 * DAY)
    )
    certify(store)
    lone = sql(store, "SELECT flow_id FROM certified_alerts WHERE incident_id IS NULL")[0][0]
    for name in (1, lone):
        assert flowcert("triage", "escalate", name, "--db", db).code == 0
    add(store, collected(5, at=1, ago=400 * DAY))
    assert sweep(store) == {"10.0.0.9": 25, "10.0.0.7": 1}
    for name in (1, lone):
        assert flowcert("triage", "close", name, "--db", db).code == 0
    assert sweep(store) == {}


def test_what_a_user_ingested_or_another_sensor_collected_is_never_removed(store):
    add(store, flows(4, "normal", src_ip="10.0.0.2"))
    add(store, collected(5, "normal", src_ip="10.0.0.3", ago=400 * DAY), model=rule_model(sensor="other"))
    add(store, collected(9, "normal", src_ip="10.0.0.4", ago=400 * DAY))
    assert add(store, flows(6, "normal", src_ip="10.0.0.4")) == 0
    assert sweep(store) == {"10.0.0.2": 4, "10.0.0.3": 5, "10.0.0.4": 6}


def test_the_size_is_held_at_the_cost_of_the_oldest_ordinary_flows(store):
    add(store, collected(50, src_ip="10.0.0.2", ago=3000))
    add(store, *(collected(3000, "normal", src_ip=f"10.0.1.{age}", ago=100 * age) for age in (3, 2, 1)))
    certify(store)
    left = sweep(store, max_size="2.5MB")
    assert left["10.0.0.2"] == 50
    assert "10.0.1.3" not in left
    assert left["10.0.1.1"] > 1000
    with store.read() as db:
        assert space.used(db) < 2_500_000
    if store.location.path:
        assert sum(space.on_disk(store.location.path)) < 2_500_000


def test_alerts_go_for_size_only_when_they_are_what_fills_the_store(sqlite, caplog):
    add(sqlite, *(collected(2000, "dos", at=age, src_ip=f"10.0.1.{age}", ago=100 * age) for age in (3, 2, 1)))
    left = sweep(sqlite, max_size="2.5MB")
    assert "10.0.1.3" not in left
    assert "alerts are being removed" in caplog.text
    add(sqlite, flows(9000, "normal"))
    with pytest.raises(SensorError, match="over max_size"):
        sweep(sqlite, max_size="2.5MB")
    assert sql(sqlite, "SELECT count(*) FROM alerts") == [(sum(left.values()),)]


def test_a_client_that_pins_the_log_makes_flows_wait_instead_of_filling_the_disk(sqlite, sqlite_db):
    retention = Retention(sqlite, Settings(max_size="1MB"))
    with closing(sqlite3.connect(sqlite_db)) as client:
        client.execute("BEGIN").execute("SELECT count(*) FROM flows").fetchall()
        add(sqlite, collected(4000, "normal", ago=100))
        with pytest.raises(StoreError, match="a client has left a query or a transaction open"):
            retention.run()
        client.rollback()
        retention.run()
        retention.require_room()
        assert sum(space.on_disk(sqlite.location.path)) < 1_000_000


def test_replacing_a_checkpoint_takes_room_for_only_one(sqlite):
    for size in (1_000_000, 1_000_001):
        space.empty_log(sqlite)
        with sqlite.write() as db:
            checkpoints.save(db, "default", "meter", b"x" * size)
    assert max(space.on_disk(sqlite.location.path)) < 1_500_000
