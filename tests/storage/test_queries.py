import os
import re
import shutil
import subprocess
from datetime import timedelta, timezone
from ipaddress import ip_network
from pathlib import Path

import pytest

from storage import details, queries
from storage.filter import Filter
from tests.sensor.factories import START, add, certify, flows

NOON_IN_DELHI = START.astimezone(timezone(timedelta(hours=5.5)))


@pytest.fixture
def filled(store):
    add(
        store,
        flows(10, "probe", src_ip="198.51.100.7", dst_port=lambda i: i + 1),
        flows(11, "login", at=60, src_ip="10.0.0.200", dst_ip="10.0.1.5", dst_port=22, outcome="answered"),
        flows(
            3,
            "normal",
            at=120,
            src_ip="fd00::1",
            dst_ip="2001:db8::5",
            application="TLS",
            server_name="a.test",
        ),
        flows(2, "overturned", at=180, src_ip="10.0.0.20", dst_ip="100.0.0.1"),
    )
    certify(store)
    return store


def networks(*texts):
    return [ip_network(text) for text in texts]


def test_filters(filled):
    # The flows, alerts and incidents that each filter finds.
    cases = [
        (Filter(), (26, 23, 2)),
        (Filter(since=NOON_IN_DELHI + timedelta(seconds=60)), (16, 13, 1)),
        (Filter(until=NOON_IN_DELHI + timedelta(seconds=60)), (10, 10, 1)),
        (Filter(networks=networks("10.0.0.0/25")), (12, 12, 1)),
        (Filter(networks=networks("10.0.0.20", "2001:db8::/32")), (5, 2, 0)),
        (Filter(networks=networks("::/0")), (3, 0, 0)),
        (Filter(sources=networks("10.0.0.0/8"), targets=networks("10.0.0.0/8")), (11, 11, 1)),
        (Filter(ports=[22, 3]), (12, 12, 2)),
        (Filter(labels=["Probe"]), (10, 10, 1)),
        (Filter(statuses=["overturned"]), (0, 2, 0)),
        (Filter(statuses=["certified"]), (26, 21, 2)),
        (Filter(sensors=["other'"]), (0, 0, 0)),
    ]
    with filled.read() as db:
        for wanted, expected in cases:
            lists = (queries.flows, queries.alerts, queries.incidents)
            assert tuple(len(list(each(db, wanted))) for each in lists) == expected, wanted


def test_order_and_limits(filled):
    with filled.read() as db:
        assert [row["severity"] for row in queries.incidents(db, Filter())] == ["critical", "low"]
        alerts = list(queries.alerts(db, Filter(), 22))
        assert [row["label"] for row in alerts] == ["CredentialAccess"] * 11 + ["Probe"] * 10 + ["Normal"]
        assert alerts[20]["first_seen"] == START
        assert len(list(queries.alerts(db, Filter(), certified=False))) == 2
        assert len(list(queries.alerts(db, Filter(incident_ids=[1])))) == 10


def test_outside_events_reach_the_lists_and_the_details(filled):
    with filled.read() as db:
        [flow] = queries.flows(db, Filter(networks=networks("fd00::1")), 1)
        [event] = details.flow(db, flow["flow_id"])["events"]
    assert (flow["application"], flow["server_name"]) == ("TLS", "a.test")
    assert (event["source"], event["server_name"]) == ("ndpi", "a.test")


def test_the_overview_counts(filled):
    with filled.read() as db:
        state = details.overview(db)
    expected = {"flows": 26, "certified": 26, "certified_alerts": 21, "uncertified_alerts": 2, "incidents": 2}
    assert {name: state[name] for name in expected} == expected
    assert state["first_seen"] == START


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="the sqlite3 client is not installed")
def test_the_sql_in_the_docs_runs_in_a_plain_client(filled, db):
    page = (Path(__file__).parents[2] / "docs/store.md").read_text()
    client = ["sqlite3", db] if filled.location.path else ["psql", "--no-psqlrc", "-At", db, "--command"]
    period, network, ipv6, poll = (
        subprocess.check_output([*client, query], text=True, env=os.environ | {"PGTZ": "UTC"}).split()
        for query in re.findall(r"```sql\n(.*?)```", page, re.DOTALL)
    )
    assert sorted(period) == ["CredentialAccess|11", "Probe|10"]
    assert network == ["10.0.0.20|2"]
    assert [row.partition("|")[2] for row in ipv6] == ["2001:db8::5"] * 3
    assert [row.partition("|")[2] for row in poll] == ["1|certified", "2|certified"]
