import random

import polars as pl
import pytest

from sensor.certifying import Backlog, judge
from storage import queue
from storage.store import Store
from tests.sensor.factories import KINDS, add, assert_consistent, certify, flows, rule_model, sql
from tests.sensor.test_incidents import host, stranger


def incidents(store, columns="incident_id, label, status, alerts"):
    assert_consistent(store)
    return sql(store, f"SELECT {columns} FROM incidents ORDER BY incident_id")


def test_each_kind_of_flow_lands_in_its_view(store):
    add(store, *(flows(1, kind, src_ip=host(i), dst_port=i) for i, kind in enumerate(KINDS)))
    assert sql(store, "SELECT DISTINCT reason FROM uncertified_alerts") == [("pending",)]
    certify(store)
    kinds = list(KINDS)
    proved = {
        kinds[port]: label for port, label in sql(store, "SELECT dst_port, label FROM certified_alerts")
    }
    others = {kinds[port]: why for port, why in sql(store, "SELECT dst_port, reason FROM uncertified_alerts")}
    assert proved == {
        "probe": "Probe",
        "dos": "DoS",
        "login": "CredentialAccess",
        "evasive": "Probe",
        "renamed": "Probe",
    }
    assert others == {"weak": "weak", "overturned": "overturned", "torn": "abstained"}
    assert_consistent(store)


def test_flows_that_evade_the_base_model_become_an_incident(store):
    add(store, flows(20, "evasive"))
    assert incidents(store) == []
    certify(store)
    assert incidents(store) == [(1, "Probe", "certified", 20)]
    assert sql(store, "SELECT DISTINCT predicted, label FROM certified_alerts") == [("Normal", "Probe")]


def test_a_flood_of_40000_spoofed_sources_is_one_incident(store):
    add(store, *flows(40_000, "dos", every=0.002, src_ip=stranger).iter_slices(15_000))
    certify(store)
    columns = "label, status, certified, src_ip, dst_ip, direction"
    assert incidents(store, columns) == [("DoS", "certified", 40_000, None, "10.0.0.1", "inbound")]


def test_a_reflected_flood_is_one_incident_against_its_victim(store):
    unasked = {"src_ip": "10.0.0.1", "dst_ip": stranger, "fwd_packets": 0, "bwd_packets": 1}
    add(store, flows(60, "dos", **unasked, outcome="accepted"), flows(20, "dos", src_ip=stranger))
    certify(store)
    found = sql(store, "SELECT alerts, src_ip, dst_ip, targets, direction, severity FROM incidents")
    assert found == [(80, None, "10.0.0.1", 1, "inbound", "medium")]


@pytest.mark.parametrize("batch", [3, 500])
def test_a_sweep_is_one_incident_however_it_arrives(store, batch):
    sweep = flows(500, dst_ip=host).sample(fraction=1, shuffle=True, seed=1)
    add(store, *sweep.head(12).iter_slices(batch), sweep.tail(-12))
    assert incidents(store) == [(1, "Probe", "pending", 500)]
    certify(store)
    assert incidents(store, "incident_id, status, src_ip, targets") == [(1, "certified", "10.0.0.9", 500)]


def test_a_flood_that_trickles_in_is_one_incident(store):
    add(store, *flows(24, "dos", src_ip=stranger).iter_slices(4))
    assert incidents(store) == [(1, "DoS", "pending", 24)]


def test_an_id_survives_late_flows_and_a_restart_and_the_revision_rises(store, db):
    add(store, flows(20, at=600))
    certify(store)
    [(first,)] = incidents(store, "revision")
    with Store.open(db) as restarted:
        add(restarted, flows(1, at=0), flows(1, at=1400), flows(15, at=2400))
    assert incidents(store) == [(1, "Probe", "certified", 22), (2, "Probe", "pending", 15)]
    assert first < incidents(store, "revision")[0][0] < incidents(store, "revision")[1][0]


def test_an_id_survives_a_change_of_class(store):
    add(store, flows(200, "renamed"))
    certify(store)
    assert incidents(store) == [(1, "Probe", "certified", 200)]


def test_an_overturned_incident_is_withdrawn_and_a_poller_can_see_it(store):
    add(store, flows(30, lambda i: "probe" if i < 2 else "overturned"))
    [(seen,)] = incidents(store, "revision")
    certify(store)
    assert incidents(store) == []
    assert sql(store, f"SELECT incident_id FROM withdrawn_incidents WHERE revision > {seen}") == [(1,)]
    add(store, flows(8, at=60))
    assert incidents(store) == [(2, "Probe", "pending", 10)]


def test_an_incident_keeps_its_id_while_certificates_can_still_bear_it_out(store):
    add(store, flows(10, lambda i: "overturned" if i < 3 else "probe"))
    model = rule_model()
    backlog = Backlog(store, model.settings, model.spec.id, queue.ALERTS)
    backlog.record(judge(model.certifier, backlog.claim(3)))
    assert incidents(store) == [(1, "Probe", "pending", 7)]
    certify(store)
    assert incidents(store) == [(1, "Probe", "certified", 7)]


def test_five_certified_alerts_open_what_five_pending_ones_do_not(store):
    add(store, flows(5))
    assert incidents(store) == []
    certify(store)
    assert incidents(store) == [(1, "Probe", "certified", 5)]


def test_one_inside_sweep_outranks_the_internets_scanning(store):
    add(
        store,
        flows(20, src_ip="198.51.100.1", dst_ip=host),
        flows(19, src_ip="198.51.100.2", dst_ip=host, outcome=lambda i: "refused" if i else "accepted"),
        flows(18, src_ip="192.168.1.7", dst_ip=host),
        flows(17, "login", src_ip="fd00::7", dst_ip="2001:db8::1", outcome="answered"),
    )
    assert incidents(store, "direction, severity") == [
        ("inbound", "low"),
        ("inbound", "medium"),
        ("internal", "high"),
        ("outbound", "critical"),
    ]


def test_sensors_keep_their_own_flows_incidents_and_homes(store):
    scan = flows(20, "evasive", src_ip="198.51.100.1")
    add(store, scan, model=rule_model(sensor="edge"))
    add(store, scan, model=rule_model(sensor="campus", home_networks="198.51.100.0/24"))
    assert certify(store) == 40
    found = sorted(incidents(store, "sensor, direction, alerts"))
    assert found == [("campus", "outbound", 20), ("edge", "inbound", 20)]


def test_flows_without_addresses_continue_their_incident(store):
    blind = flows(40).with_columns(pl.lit(None, pl.String).alias(name) for name in ("src_ip", "dst_ip"))
    add(store, *blind.iter_slices(15))
    assert incidents(store, "alerts, src_ip, direction") == [(40, None, None)]


def test_any_mix_in_any_order_leaves_the_store_consistent(store):
    pick = random.Random(7)
    for _ in range(8):
        batch = flows(
            pick.randint(1, 60),
            lambda _: pick.choice(list(KINDS)),
            at=pick.uniform(0, 3000),
            every=pick.choice([0.01, 20]),
            src_ip=lambda _: host(pick.randrange(14)),
            dst_ip=lambda _: host(100 + pick.randrange(2)),
            dst_port=lambda _: pick.randrange(3),
        )
        add(store, batch)
        if pick.random() < 0.6:
            certify(store)
        assert_consistent(store)
    assert incidents(store)
