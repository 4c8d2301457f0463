"""The commands that only read."""

import csv
import io
import math
import subprocess
import sys

import pytest
from rich.console import Console

from sensor.cli import listings
from storage.store import Store
from tests.sensor.factories import add, certify, flows

HOSTILE = "=cmd|\x1b[2J[red]\nx"


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("filled") / "filled.db")
    with Store.open(path, create=True) as store:
        add(
            store,
            flows(60, "probe", src_ip="198.51.100.7", dst_port=lambda i: i + 100),
            flows(12, "login", at=60, dst_port=22, outcome="answered"),
            flows(
                1,
                "normal",
                at=120,
                src_ip="fd00::1",
                dst_ip="fd00::2",
                application="TLS",
                server_name=HOSTILE,
            ),
            flows(1, "overturned", at=180, dst_port=1),
            flows(1, "torn", at=190, dst_port=2),
        )
        certify(store)
        add(store, flows(1, "normal", at=200, dst_port=3))
    return path


@pytest.fixture
def ask(flowcert, filled):
    return lambda line: flowcert(*line.split(), "--db", filled)


@pytest.mark.parametrize(
    ("line", "count"),
    [
        ("flows", 76),
        ("flows --limit 3", 3),
        ("flows --status Pending,abstained", 2),
        ("flows --address fd00::/8 --address 198.51.100.9/24", 61),
        ("flows --since 2026-03-01T13:01+01:00 --until 2026-03-01t12:02z", 12),
        ("flows --since 99999w", 76),
        ("alerts", 74),
        ("alerts --certified", 72),
        ("alerts --uncertified --status overturned", 1),
        ("alerts --class credentialaccess --port 22 --src 10.0.0.9 --dst 10.0.0.0/8", 12),
        ("alerts --incident 1", 60),
        ("incidents", 2),
        ("incidents --port 130 --status certified --sensor default", 1),
    ],
)
def test_lists_filter(ask, line, count):
    assert len(ask(f"{line} --format json").objects) == count


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("flows --since 3/1/2026", "is not a time"),
        ("flows --since 1h --until 2h", "earlier than"),
        ("flows --address 10.0.0", "is not an address"),
        ("flows --port 70000", "is not a port"),
        ("alerts --class scan", "choose from Normal, Probe"),
        ("incidents --status skipped", "choose from certified"),
        ("show 0';--", "there is no flow"),
        ("show 99", "there is no incident 99"),
        ("triage close 1", "close applies only to incidents that are escalated"),
        ("triage reopen 1", "is new already"),
        ("triage false --port 9", "no incident matches"),
    ],
)
def test_a_slip_is_one_line(ask, line, cause):
    ask(line).assert_one_line(cause)


def test_a_table_is_one_page_and_says_so(ask, monkeypatch):
    page = ask("alerts")
    assert (len(page.out.splitlines()), "--limit 0" in page.err) == (51, True)
    assert len(ask("alerts --limit 0").out.splitlines()) == 75
    assert ask("alerts --port 9") == (0, "", "No alerts.\n")
    _, logins, scan = (" ".join(line.split()) for line in ask("incidents").out.splitlines())
    assert logins.startswith("2 critical CredentialAccess certified 10.0.0.9 10.0.0.1 22/tcp 12 12 internal")
    assert scan.startswith("1 low Probe certified 198.51.100.7 10.0.0.1 60 tcp ports 60 60 inbound")
    monkeypatch.setattr("sensor.cli.lists._LONGEST_TABLE", 30)
    assert len(ask("alerts --limit 0").out.splitlines()) == 74 + 3


def test_an_incident_is_shown_with_its_comments_and_an_empty_list_says_why(flowcert):
    with Store.open("flowcert.db", create=True) as store:
        add(store, flows(12, dst_ip=lambda i: f"10.0.1.{i % 7}"))
    flowcert("triage", "escalate", 1, "-m", "Not ours")
    page = " ".join(flowcert("show", 1).out.split())
    for words in ("Probe, pending", "Triage escalated", "12 pending", "(2) and 2 more", "80/tcp", "Not ours"):
        assert words in page
    assert flowcert("show", page.split("flowcert show ")[1][:18]).code == 0
    assert flowcert("show", "#1", "--format", "json").objects[0]["actions"][0]["comment"] == "Not ours"
    assert "began from 2026-03-01 12:00:00 to" in flowcert("incidents", "--since", "2026-03-02").err
    flowcert("mutes", "add", "--port", 80, "--reason", "Known")
    assert "--muted show" in flowcert("incidents", "--incident", 1).err


def test_a_narrow_terminal_gets_one_line_a_row(ask, monkeypatch):
    screen = io.StringIO()
    monkeypatch.setattr(
        listings, "stdout", Console(file=screen, force_terminal=True, color_system=None, width=80)
    )
    ask("incidents"), ask("alerts")
    assert max(map(len, screen.getvalue().splitlines())) <= 80
    assert "198.51.100.7" in screen.getvalue()


def test_text_from_the_wire_stays_text(ask):
    [flow] = ask("flows --address fd00::1 --format json").objects
    assert flow["server_name"] == HOSTILE
    for line in ("flows --address fd00::1", f"show {flow['flow_id']}"):
        assert r"=cmd|\x1b[2J[red]\nx" in ask(line).out
    [row] = csv.DictReader(io.StringIO(ask("flows --address fd00::1 --format csv").out))
    assert row["server_name"].startswith("'=cmd")


def test_show_gives_the_range_that_the_radius_proves_and_what_it_assumes(ask):
    [alert] = ask("alerts --port 22 --limit 1 --format json").objects
    [shown] = ask(f"show {alert['flow_id']} --format json").objects
    [size], k = shown["ranges"], math.exp(alert["radius"])
    assert size["low"] - 1 <= (size["value"] + 1) / k - 1 < size["low"]
    assert size["high"] < (size["value"] + 1) * k - 1 <= size["high"] + 1
    page = " ".join(ask(f"show {alert['flow_id'].upper()}").out.split())
    assert f"fwd_bytes {size['value']} {size['low']:g} {size['high']:g} bytes" in page
    for words in ("at least", "not that it is correct", "at most 0.001", "does not cover", "incident 2"):
        assert words in page


@pytest.mark.parametrize(
    ("port", "words"), [(1, "the model said Probe"), (2, "No class has"), (3, "no certificate")]
)
def test_show_explains_the_other_verdicts(ask, port, words):
    [flow] = ask(f"flows --port {port} --format json").objects
    assert words in ask(f"show {flow['flow_id']}").out


def test_queries_import_nothing_heavy(ask, filled):
    [flow] = ask("alerts --limit 1 --format json").objects
    script = f"""
import sys
from sensor.cli import app
for line in ("alerts", "incidents", "flows", "status", "show {flow["flow_id"]}"):
    app([*line.split(), "--db", {filled!r}], standalone_mode=False)
sys.exit(" ".join({{"torch", "transformers", "numba", "scipy", "alembic"}} & set(sys.modules)) or 0)"""
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


def test_status_and_the_db_commands_show_no_password(flowcert, postgres_db, postgres_server):
    with Store.open(postgres_db, create=True):
        pass
    for line in ("status", "status --format json", "db upgrade", "db backup copy"):
        ran = flowcert(*line.split(), "--db", postgres_db)
        assert (ran.code, "flowcert@127.0.0.1" in ran.out) == (0, True)
        assert postgres_server.password not in ran.out + ran.err


def test_flags_beat_variables_and_variables_beat_the_file(flowcert, tmp_path, monkeypatch):
    (tmp_path / "flowcert.toml").write_text('db = "file.db"\nhome_networks = ["192.0.2.0/24"]')
    flowcert("status").assert_one_line("no flowcert store at file.db")
    monkeypatch.setenv("FLOWCERT_DB", "variable.db")
    flowcert("status").assert_one_line("variable.db")
    flowcert("status", "--db", "flag.db").assert_one_line("flag.db")
    (tmp_path / "other.toml").write_text("home = 1")
    flowcert("--config", "other.toml", "status").assert_one_line("setting home: there is no such setting")
