import html
import re

import polars as pl

from sensor.console import pictures
from tests.sensor.factories import START, add, certify, flows, sql


def rows(page):
    assert page.status_code == 200, page.text
    return re.findall(r'id="row-(\w+)"', page.text)


def test_the_inbox_puts_the_certified_first_and_filters(console):
    client = console.browser()
    inbox = client.get("/")
    assert rows(inbox) == ["2", "1", "3", "4"]
    assert inbox.text.index("row-1") < inbox.text.index("Not certified.") < inbox.text.index("row-3")
    assert re.search(r">60</a> waiting", inbox.text)
    for query, expected in {
        "address=fd00::/8": ["2"],
        "address=203.0.113.8/30": ["4"],
        "src=10.0.0.0/8&dst=10.0.0.1": ["3"],
        "port=3,22": ["2", "1"],
        "class=probe&status=weak": ["3"],
        "severity=critical": ["2"],
        "since=2026-03-01T12:01:30&until=2026-03-01T13:00": ["3"],
        "sensor=a'%00": [],
    }.items():
        assert rows(client.get(f"/?{query}")) == expected, query
    assert client.get("/?port=&class=DoS").url.query == b"class=DoS"
    wrong = client.get("/?address=10.0.0.300")
    assert wrong.status_code == 400 and "10.0.0.300 is not an address" in wrong.text

    first_column = re.search(r'class="columns">\s*<a[^>]* href="(.*?)"', client.get("/?class=Probe").text)[1]
    assert rows(client.get(html.unescape(first_column))) == ["1"]

    pages = [rows(client.get("/alerts", params={"page": page})) for page in (1, 2)]
    assert (len(pages[0]), len({*pages[0], *pages[1]})) == (50, 94)
    for query, count in {
        "address=10.0.0.16/28": 12,
        "src=fd00::9": 12,
        "class=Normal": 2,
        "status=weak": 10,
    }.items():
        assert len(rows(client.get(f"/alerts?{query}"))) == count, query
    for incident_id in "1234":
        assert rows(client.get(f"/incidents/{incident_id}"))
    for status, words in {
        "certified": "The verdict stays",
        "weak": "not certified",
        "abstained": "No class has a provable majority",
        "pending": "nothing is guaranteed yet",
    }.items():
        assert words in client.get(f"/flows/{rows(client.get(f'/flows?status={status}'))[0]}").text
    missing = ["/incidents/9", "/flows/x%00", "/nowhere"]
    assert [client.get(path).status_code for path in missing] == [404] * 3


def test_forms_act_on_the_selection_or_on_all_that_the_list_holds(console):
    client = console.browser()
    triage = {"verb": "acknowledge", "what": "incidents"}
    assert "No incidents are chosen." in client.submit("/triage", **triage).text
    assert rows(client.submit("/triage", **triage | {"verb": "escalate"}, ids=[1, 2])) == ["2", "1", "3", "4"]
    add(console.store, flows(10, at=40_000))
    page = client.submit("/triage", **triage, everything=True, newest=4, back="/?class=Probe")
    assert "Acknowledged incident 3." in page.text and rows(page) == ["1", "5"]

    drawn = {
        "back": "/alerts?class=DoS",
        "latest": re.search(r'"latest" value="(.*?)"', client.get("/alerts").text)[1],
    }
    add(console.store, flows(3, "dos", at=50_000))
    page = client.submit("/triage", verb="false", what="alerts", everything=True, **drawn)
    assert "Marked false 60 alerts." in page.text
    assert len(rows(client.get("/alerts?triage=false&page=2"))) == 10
    assert (
        "Undid"
        in client.submit(
            "/actions/{}/undo".format(*sql(console.store, "SELECT max(action_id) FROM actions")[0])
        ).text
    )
    assert not rows(client.get("/alerts?triage=false"))

    refused = client.submit("/mutes", src="10.0.0.0/8", reason="kept for me", expires="2020-01-01")
    assert refused.status_code == 400 and "has passed" in refused.text and "kept for me" in refused.text


def test_many_incidents_share_an_address(start):
    console = start()
    hosts = {
        "src_ip": lambda i: f"10.1.{i // 2500}.{i // 10 % 250}",
        "dst_ip": lambda i: f"10.2.0.{i // 10 % 250}",
    }
    add(console.store, flows(3100, every=1, **hosts))
    client = console.browser()
    assert "latest 300 incidents" in client.get("/?src=10.1.0.0/16").text
    assert "310 incidents" in client.get("/?src=10.1.0.0/16&overview=all").text
    assert "250 incidents" in client.get("/?src=10.1.0.0/24").text


def test_pages_bear_flows_without_addresses_and_times_far_apart(start):
    console = start()
    unknown = dict.fromkeys(("src_ip", "dst_ip", "community_id"), pl.lit(None, pl.String))
    add(console.store, flows(10).with_columns(**unknown, src_port=None, dst_port=None, bwd_packets=None))
    add(console.store, flows(10, at=-START.timestamp()), flows(10, at=251_000_000_000))
    certify(console.store)
    client = console.browser()
    assert len(rows(client.get("/"))) == 3
    for incident_id in "123":
        flow_id = rows(client.get(f"/incidents/{incident_id}"))[0]
        assert ("Wireshark filter" in client.get(f"/flows/{flow_id}").raise_for_status().text) == (
            incident_id != "1"
        )


def test_a_bar_is_to_scale_and_its_numbers_are_whole():
    bar = pictures.bar({"low": 50, "value": 100, "high": 200})
    lengths = [place - bar.start for place in (bar.low, bar.value, bar.high)]
    assert [round(length / lengths[0], 2) for length in lengths] == [1, 2, 4]
    for low, value, high in ((0, 0, 0), (-5, -4, -3), (-1, 0, 1e12)):
        places = pictures.bar({"low": low, "value": value, "high": high})
        assert list(places) == sorted(places)
    assert [pictures.number(each) for each in (1200, 0, 0.058, 1234567.001)] == [
        "1,200",
        "0",
        "0.058",
        "1,234,567.001",
    ]
    assert pictures.at_least(1.2499, 2) == "1.24"
