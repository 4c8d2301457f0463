import re
from pathlib import Path

import polars as pl

from sensor import muting, triage
from storage import events
from storage.filter import Filter
from tests.sensor.factories import START, add, certify, flows, sql

PAGE = Path(__file__).parents[2] / "docs/sql.md"

# Each recipe's rows. None stands for a value that is not compared.
EXPECTED = {
    "What needs attention": [(2, "high", "CredentialAccess", "10.0.0.9", "10.0.0.1", 12)],
    "Inside hosts that attack": [("10.0.0.9", 1, 22)],
    "Sources that scanned, and then did more": [("10.0.0.9", "CredentialAccess", "10.0.0.1")],
    "Ports that answered a scan with data": [("10.0.0.1", 3, 6)],
    "A long session after guessed logins": [(None, "10.0.0.9", "10.0.0.1", 5000)],
    "Flows that slipped past the model, but not past its noise": [("198.51.100.7", "Probe", 2)],
    "The alerts that are easiest to evade": [("Probe", None, 3)],
    "Why alerts are not certified": [("overturned", 1), ("weak", 3)],
    "Alerts by the hour": [("2026-03-01 12", 22), ("2026-03-01 14", 2)],
    "Where Suricata agrees": [("ET SCAN", "Probe", 1)],
    "How often each class is marked false": [("CredentialAccess", 1, 0), ("Probe", 1, 1)],
    "Who did what to an incident": [("ana", "false", "ours", None)],
    "Mute rules that hide nothing": [(1, "unused")],
}


def test_each_recipe_finds_what_it_says(store):
    add(store, flows(10, "probe", dst_port=lambda i: i + 1, bwd_bytes=lambda i: 20 * (i == 2)))
    add(store, flows(12, "login", at=60, dst_port=22, bwd_bytes=100))
    add(store, flows(1, "normal", at=70, dst_port=22, bwd_bytes=5000))
    kinds = ["evasive"] * 2 + ["weak"] * 3 + ["overturned"]
    add(store, flows(6, kinds.__getitem__, at=7200, src_ip="198.51.100.7"))
    certify(store)
    [(flow_id,)] = sql(store, "SELECT min(flow_id) FROM verdicts")
    with store.write() as db:
        seen = {"flow_id": flow_id, "sensor": "default", "first_seen": START, "last_seen": START}
        events.add_for_flows(db, "suricata", pl.DataFrame([seen | {"signature": "ET SCAN"}]))
        triage.act(db, "ana", "false", "incidents", Filter(incident_ids=[1]), "ours")
        muting.add(db, "ana", {"port": "999", "reason": "unused"})

    recipes = dict(re.findall(r"^## (.*?)\n.*?```sql\n(.*?)```", PAGE.read_text(), re.DOTALL | re.MULTILINE))
    assert recipes.keys() == EXPECTED.keys()
    for title, query in recipes.items():
        for row, expected in zip(sql(store, query), EXPECTED[title], strict=True):
            assert all(wanted in (None, value) for value, wanted in zip(row, expected, strict=True)), (
                title,
                row,
            )
