import csv
import io
import re
import shutil
import signal
import ssl
import stat
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import httpx
import polars as pl
import pytest

from sensor.console import api, detail_pages, downloads, forms, list_pages, logins
from sensor.console.guard import LARGEST_BODY
from storage import captures, events
from storage.store import Store
from tests.sensor.console.conftest import fill, serving
from tests.sensor.factories import START, add, flows, sql

HOSTILE = "=1+1\"'><img src=x onerror=alert(1)>{{7*7}}');--\x1b[2J\u202e\r\nforged"


def test_no_route_gives_or_changes_anything_without_a_login(start):
    console = start()
    fill(console.store)
    [(flow_id,)] = sql(console.store, "SELECT min(flow_id) FROM flows")
    ids = {"incident_id": 1, "flow_id": flow_id, "action_id": 1, "rule_id": 1, "what": "alerts"}
    parts = {list_pages: "", detail_pages: "", forms: "", api: "/api", downloads: "/api"}
    routes = [
        (method, prefix + route.path.format(**ids))
        for part, prefix in parts.items()
        for route in part.router.routes
        for method in route.methods
    ]
    assert len(routes) > 25
    stranger = console.stranger(cookies={f"flowcert-{httpx.URL(console.url).port}": "made up"})
    for method, path in [*routes, ("GET", "/api"), ("GET", "/docs"), ("GET", "/static/%2e%2e/app.py")]:
        answer = stranger.request(method, path)
        if path.startswith("/api/"):
            assert (answer.status_code, list(answer.json())) == (401, ["detail"]), path
        else:
            assert (answer.status_code, answer.text) == (303, ""), path
            assert answer.headers["location"].startswith("/login")
        assert "default-src 'none'" in answer.headers["content-security-policy"]
    assert stranger.get("/static/console.css").status_code == 200


def test_a_change_needs_the_secret_and_the_right_origin_and_host(start):
    console = start()
    fill(console.store)
    client = console.browser()
    form = {"verb": "false", "what": "incidents", "ids": 1, "back": "/"}
    signed = form | {"csrf": client.csrf}
    for answer, status in [
        (client.post("/triage", data=form), 403),
        (client.post("/triage", data=form | {"csrf": console.browser().csrf}), 403),
        (client.post("/api/triage", json={"action": "false", "ids": [1]}), 403),
        (client.post("/triage", data=signed, headers={"Origin": "http://127.0.0.1:1"}), 403),
        (client.post("/triage", data=signed, headers={"Sec-Fetch-Site": "same-site"}), 403),
        (client.post("/login", data={"token": console.token}, headers={"Origin": "null"}), 403),
        (client.post("/triage", data=signed | {"comment": "x" * LARGEST_BODY}), 413),
        (console.script().get("/api/alerts", headers={"Host": "localhost.example"}), 400),
        (console.script().get("/api/alerts", headers={"Host": "example@localhost"}), 400),
    ]:
        assert answer.status_code == status, answer.request.headers
    assert sql(console.store, "SELECT count(*) FROM actions") == [(0,)]
    for back, goes_to in {
        "/flows?port=1": "/flows?port=1",
        "//a.test": "/",
        "/\\a.test": "/",
        "/\t/a": "/",
    }.items():
        answer = console.stranger().post("/login", data={"token": console.token, "back": back})
        assert answer.headers["location"] == goes_to
        assert "HttpOnly" in answer.headers["set-cookie"]


def test_failed_logins_are_limited(start, monkeypatch, caplog):
    console = start()
    inside, stranger = console.browser(), console.stranger()
    for attempt in range(logins.MOST_FAILURES // 2):
        claimed = {"X-Forwarded-For": f"192.0.2.{attempt}"}  # No proxy is declared, so it counts for nothing.
        assert stranger.post("/login", data={"token": HOSTILE}, headers=claimed).status_code == 401
        assert stranger.get("/api/flows", headers={"Authorization": "Bearer no"}).status_code == 401
    assert set(caplog.messages) == {"failed login from 127.0.0.1"}
    assert stranger.post("/login", data={"token": console.token}).status_code == 429
    assert int(console.script().get("/api/flows").headers["retry-after"]) > 0
    assert inside.get("/api/flows").status_code == 200
    monkeypatch.setattr(logins, "FAILURE_SECONDS", 0)
    assert console.script().get("/api/flows").status_code == 200


def test_a_login_ends(start, sqlite_db, flowcert, monkeypatch):
    console = start()
    leaving, revoked = console.browser(), console.browser()
    copy = console.stranger(cookies=dict(leaving.cookies))
    assert copy.get("/api/flows").status_code == 200
    leaving.submit("/logout")
    assert (copy.get("/api/flows").status_code, revoked.get("/api/flows").status_code) == (401, 200)

    flowcert("analysts", "add", "ana", "--db", sqlite_db).assert_one_line("--renew")
    console.token = flowcert("analysts", "add", "ana", "--renew", "--db", sqlite_db).out.strip()
    assert revoked.get("/api/flows").status_code == 401
    old = console.browser()
    monkeypatch.setattr(logins, "SESSION_SECONDS", 0)
    assert (old.get("/api/flows").status_code, console.script().get("/api/flows").status_code) == (401, 200)
    assert "ana" in flowcert("analysts", "list", "--db", sqlite_db).out
    flowcert("analysts", "remove", "ana", "--db", sqlite_db)
    assert console.script().get("/api/flows").status_code == 401


def test_the_first_start_prints_a_token_that_is_stored_only_as_a_hash(sqlite_db):
    with Store.open(sqlite_db, create=True):
        pass
    command = [Path(sys.executable).with_name("flowcert"), "console", "--port", "0", "--db", sqlite_db]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            url, _, token = (process.stdout.readline().split()[-1] for _ in range(3))
            headers = {"Authorization": f"Bearer {token}"}
            assert url.startswith("http://127.0.0.1:")
            assert (
                "Nothing is stored yet" in httpx.get(url, headers=headers, trust_env=False, timeout=60).text
            )
            for file in Path(sqlite_db).parent.iterdir():
                assert token.encode() not in file.read_bytes()
                assert not file.stat().st_mode & stat.S_IRWXO
        finally:
            process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("", 0)


def test_no_token_is_printed_into_the_journal(start, sqlite_db, flowcert, monkeypatch):
    monkeypatch.setenv("JOURNAL_STREAM", "8:1234")
    monkeypatch.setattr("sensor.console.server.Server.run", lambda _: None)
    assert "flowcert analysts add" in flowcert("console", "--port", 0, "--db", sqlite_db).out
    assert flowcert("analysts", "list", "--format", "json", "--db", sqlite_db).objects == []


def test_settings_that_would_expose_it_are_refused(start, sqlite_db, flowcert):
    taken = httpx.URL(start().url).port
    for options, cause in [
        ("--host 0.0.0.0", "not loopback"),
        ("--host 0.0.0.0 --tls-key key.pem", "needs --tls-cert"),
        ("--proxy 127.0.0.1", "--name"),
        ("--name https://ids.test", "plain host name"),
        ("--tls-cert missing.pem", "cannot be used for TLS"),
        (f"--port {taken}", "already in use"),
    ]:
        flowcert("console", *options.split(), "--db", sqlite_db).assert_one_line(cause)


def test_only_a_declared_proxy_is_believed(start):
    through = {"Host": "ids.test", "X-Forwarded-Proto": "https", "X-Forwarded-For": "192.0.2.1"}
    console = start(console_proxies="127.0.0.1", console_names="IDS.test")
    assert console.script().get("/api/flows").status_code == 403
    for _ in range(logins.MOST_FAILURES):
        console.stranger().post(
            "/login", data={"token": "no"}, headers=through | {"X-Forwarded-For": "192.0.2.2"}
        )
    answer = console.stranger().post("/login", data={"token": console.token}, headers=through)
    assert re.match("__Host-.*; Secure", answer.headers["set-cookie"])
    elsewhere = start(console_proxies="127.0.0.2", console_names="ids.test")
    assert elsewhere.script().get("/api/flows", headers=through).status_code == 403


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_it_serves_tls(start, tmp_path):
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert"
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"{request} {names}".split(), cwd=tmp_path, check=True, capture_output=True)
    console = start(console_tls_cert=tmp_path / "cert", console_tls_key=tmp_path / "key")
    client = console.stranger(
        verify=ssl.create_default_context(cafile=tmp_path / "cert"), follow_redirects=True
    )
    with client:
        page = client.post("/login", data={"token": console.token})
    assert page.url.scheme == "https" and "Nothing is stored yet" in page.text


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.text, self.attributes = "", []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_hostile_text_stays_text(store, db, flowcert):
    with store.write() as writing:
        capture_id = captures.register(writing, captures.Identity("default", "sensor", None), f"/{HOSTILE}")
    add(store, flows(10, capture_id=capture_id, application="TLS", server_name=HOSTILE))
    [(flow_id,)] = sql(store, "SELECT max(flow_id) FROM flows")
    seen = {"flow_id": flow_id, "sensor": "default", "first_seen": START, "last_seen": START}
    with store.write() as writing:
        events.add_for_flows(writing, "suricata", pl.DataFrame([seen | {"signature": f"sig {HOSTILE}"}]))
        events.add_for_flows(writing, "zeek", pl.DataFrame([seen | {"uid": f"uid-{HOSTILE}"}]))
    with serving(store) as console:
        client = console.browser()
        client.submit("/triage", verb="comment", what="incidents", ids=1, comment=f"{HOSTILE}\0")
        client.submit("/mutes", port="9", reason=HOSTILE)
        answers = [client.get(path) for path in ("/incidents/1", f"/flows/{flow_id}", "/alerts", "/activity")]
        answers += [client.get("/mutes"), client.get("/", params={"address": HOSTILE, "class": HOSTILE})]
        answers += [client.get(f"/api/flows/{flow_id}/packets"), client.get("/api/export/alerts")]
    *pages, failure, sheet = answers
    for answer in pages:
        page = Page(answer.text)
        assert HOSTILE.partition("\x1b")[0] + r"\x1b[2J\u202e" in page.text, answer.url
        assert not {"\x1b", "\u202e"} & set(answer.text)
        assert not [name for name, _ in page.attributes if name.startswith("on") or name == "style"]
        assert all(
            value.startswith("/") for name, value in page.attributes if name in ("src", "href", "action")
        )
    assert all("sig =1+1" in each.text and "uid-=1+1" in each.text for each in pages[:2])
    assert failure.status_code == 404 and failure.json()["detail"].isprintable()

    records = list(csv.DictReader(io.StringIO(sheet.text)))
    assert len(records) == 10 == len(sheet.text.splitlines()) - 1
    assert records[0]["server_name"].startswith("'=1+1")
    assert sql(store, "SELECT comment FROM actions WHERE verb = 'comment'") == [
        (HOSTILE.replace("\r", "") + r"\x00",)
    ]
    for command in ("activity", "mutes list", "activity --format csv", "mutes list --format csv"):
        printed = flowcert(*command.split(), "--db", db).out
        assert "onerror" in printed and all(line.isprintable() for line in printed.split("\n"))
        assert ',"=' not in printed
