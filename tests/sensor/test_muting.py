import random
import re
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address, ip_network
from pathlib import Path

import pytest
from sqlalchemy import update

from sensor import muting, triage
from storage import mute_rules, schema
from storage.store import Store
from tests.sensor.factories import add, assert_consistent, certify, flows, sql

ALERTS = "(SELECT {0} FROM certified_alerts UNION ALL SELECT {0} FROM uncertified_alerts) AS a"


def mute(store, **fields):
    with store.write() as db:
        return muting.add(db, "ana", {"reason": "ours", **fields})


def muted(store):
    """How many alerts are muted, and which incidents."""
    [(alerts,)] = sql(store, f"SELECT count(*) FROM {ALERTS.format('muted')} WHERE muted")
    return alerts, [
        each for (each,) in sql(store, "SELECT incident_id FROM incidents WHERE muted ORDER BY 1")
    ]


def hits(store):
    with store.read() as db:
        return {rule["rule_id"]: rule["hits"] for rule in mute_rules.rules(db)}


def test_a_rule_hides_stored_and_later_alerts_and_deletes_none(store, db, flowcert):
    def listed(what, *more):
        return len(flowcert(what, *more, "--format", "json", "--db", db).objects)

    add(store, flows(10, "probe"), flows(12, "login", at=60, src_ip="10.0.1.9"))
    rule = ("--class", "probe", "--src", "10.0.0.0/24", "--reason", "our scanner", "--expires", "7d")
    assert "covers 10 stored alerts" in flowcert("mutes", "add", *rule, "--db", db).out
    add(store, flows(5, "probe", at=5), flows(10, "probe", at=9000))
    certify(store)
    assert muted(store) == (25, [1, 3])
    assert (listed("incidents"), listed("alerts"), listed("flows")) == (1, 12, 37)
    assert (listed("incidents", "--muted", "only"), listed("alerts", "--muted", "show")) == (2, 37)
    [stored] = flowcert("mutes", "list", "--format", "json", "--db", db).objects
    assert (stored["hits"], stored["reason"], stored["expired"]) == (25, "our scanner", False)
    assert "Probe from 10.0.0.0/24" in flowcert("mutes", "list", "--db", db).out

    flowcert("mutes", "remove", 1, "--db", db)
    assert muted(store) == (0, [])
    flowcert("undo", "--db", db)
    assert (muted(store), hits(store)) == ((25, [1, 3]), {1: 25})
    flowcert("undo", "--db", db)
    assert (muted(store), hits(store)) == ((0, []), {})
    assert_consistent(store)


def test_an_incident_comes_back_when_it_outgrows_its_rule(store):
    mute(store, port="80")
    add(store, flows(10, "probe"))
    assert muted(store) == (10, [1])
    add(store, flows(1, "probe", at=1, dst_port=22))
    assert muted(store) == (10, [])


def test_a_rule_follows_the_class_that_the_certificate_gives(store):
    mute(store, **{"class": "DoS"})
    add(store, flows(10, "renamed"))
    assert muted(store) == (10, [1])
    certify(store)
    assert muted(store) == (0, [])


def test_a_rule_expires_with_no_writer_at_work(store):
    add(store, flows(10, "probe", dst_port=lambda i: 80 + i % 2))
    mute(store, src="10.0.0.9", expires="1h")
    mute(store, port="80")
    assert muted(store) == (10, [1])
    with store.write() as db:  # As if the hour had passed.
        past = datetime.now(UTC) - timedelta(seconds=1)
        db.execute(update(schema.mute_rules).filter_by(rule_id=1).values(expires_at=past))
    assert muted(store) == (5, [])
    add(store, flows(2, "probe", at=1, dst_port=81))
    assert muted(store) == (5, [])


def test_random_rules_mute_exactly_what_they_match(store):
    dice, rules = random.Random(1), {}
    sources, targets = ["10.0.0.9", "10.0.1.9", "fd00::9"], ["10.9.0.1", "10.9.0.2"]
    options = {
        "class": ["Probe", "CredentialAccess"],
        "src": ["10.0.0.0/24", "10.0.0.0/8", "fd00::/8"],
        "port": ["0", "22", "80"],
    }

    def covers(rule, label, src, port):
        in_range = "src" not in rule or ip_address(src) in ip_network(rule["src"])
        return in_range and rule.get("class", label) == label and int(rule.get("port", port)) == port

    for step in range(12):
        ends = {"src_ip": dice.choice(sources), "dst_ip": dice.choice(targets)}
        kind = dice.choice(["probe", "login"])
        add(store, flows(10, kind, at=400 * step, dst_port=lambda _: dice.choice([0, 22, 22, 22]), **ends))
        if len(rules) > 1:
            action_id = dice.choice(list(rules))
            with store.write() as db:
                triage.undo(db, "ana", action_id)
            del rules[action_id]
        else:
            rule = {
                name: dice.choice(options[name]) for name in dice.sample(list(options), dice.randint(1, 2))
            }
            rules[mute(store, **rule)["action_id"]] = rule
        rows = sql(store, f"SELECT * FROM {ALERTS.format('incident_id, muted, label, src_ip, dst_port')}")
        assert all(row[1] == any(covers(rule, *row[2:]) for rule in rules.values()) for row in rows)
        assert set(muted(store)[1]) == {row[0] for row in rows} - {row[0] for row in rows if not row[1]}


def test_the_file_in_the_docs_loads_and_is_kept_in_step(store, db, flowcert):
    page = (Path(__file__).parents[2] / "docs/console.md").read_text()
    [text] = re.findall(r"```toml\n(\[\[mute]].*?)```", page, re.DOTALL)
    add(store, flows(10, "probe", src_ip="10.0.5.20"))
    mute(store, port="9")
    for content, said in [
        (text, "Added 2 rules, removed 0 and kept 0."),
        ("\ufeff" + text.replace("\n", "\r\n").replace("Probe", "probe"), "removed 0 and kept 2."),
        (text.rpartition("[[mute]]")[0], "Added 0 rules, removed 1 and kept 1."),
    ]:
        Path("rules.toml").write_text(content)
        assert said in flowcert("mutes", "load", "rules.toml", "--db", db).out
    assert (muted(store), hits(store)) == ((10, [1]), {1: 0, 2: 10})


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ('reason = "x"', "rule 2: a mute rule needs"),
        ("port = 22", "a reason is needed"),
        ('source = "10.0.0.1"\nport = 22\nreason = "x"', "no field source"),
        ('src = ""\nport = 22\nreason = "x"', "src takes one value"),
        ('port = [22, 23]\nreason = "x"', "port takes one value"),
        ('src = "10.0.0.0/33"\nreason = "x"', "not an address"),
        ('src = "10.0.0.1"\ndst = "::1"\nreason = "x"', "IPv6"),
        ('class = "Normal"\nreason = "x"', "not a class of attack"),
        ('port = 22\nreason = "x"\nexpires = "7d"', "as a date"),
        ('port = 22\nreason = "x"\nexpires = "01/02/2031"', "not a time"),
        ('port = 22\nreason = "x"\n[[mutes]]', "only rules"),
        ("port 22", "not valid TOML"),
    ],
)
def test_a_bad_file_changes_nothing(sqlite_db, flowcert, rule, cause):
    Path("rules.toml").write_text(f'[[mute]]\nport = 1\nreason = "fine"\n[[mute]]\n{rule}')
    with Store.open(sqlite_db, create=True) as store:
        flowcert("mutes", "load", "rules.toml", "--db", sqlite_db).assert_one_line(cause)
        assert hits(store) == {}
