"""Chromium, against the demo capture as the packaged model judges it."""

import csv
import os
import shutil

import polars as pl
import pytest

from extractors.extraction import Extraction
from sensor.cli import main
from sensor.cli.ingest import DEMO_CAPTURE
from storage.store import Store
from tests.sensor.console.conftest import serving
from tests.sensor.factories import add, flows, sql

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

SCANNER = "192.168.20.66"
QUIET = (
    "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
)


@pytest.fixture(scope="module")
def chromium():
    if not (program := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    expect.set_options(timeout=30_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=QUIET.split())


@pytest.fixture
def page(chromium):
    """A tab that fails its test on any script error, or any refusal by the content security policy."""
    complaints = []
    with chromium.new_context() as context:
        tab = context.new_page()
        tab.on("pageerror", complaints.append)
        tab.on(
            "console", lambda message: "Content Security" in message.text and complaints.append(message.text)
        )
        yield tab
    assert not complaints


def log_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def press(page, key):
    """Press a key that leads to another page."""
    page.wait_for_load_state()
    with page.expect_navigation():
        page.keyboard.press(key)


def test_an_analyst_logs_in_filters_reads_mutes_undoes_and_exports(page, sqlite_db, tmp_path):
    with pytest.raises(SystemExit):
        main(["ingest", str(DEMO_CAPTURE), "--db", sqlite_db])
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    rows, notice = page.locator("[data-row]"), page.locator(".notice")
    with Store.open(sqlite_db) as store, serving(store) as console:
        [(incidents,)] = sql(store, "SELECT count(*) FROM incidents")
        [(scan, alerts)] = sql(store, f"SELECT incident_id, alerts FROM incidents WHERE src_ip = '{SCANNER}'")
        page.goto(console.url)
        log_in(page, "wrong")
        expect(page.get_by_role("alert")).to_contain_text("not valid")
        log_in(page, console.token)
        expect(rows).to_have_count(incidents)

        page.wait_for_load_state()
        page.keyboard.type("/192.168.20.64/28")
        press(page, "Enter")
        expect(rows).to_have_count(1)
        assert page.url == f"{console.url}/?address=192.168.20.64/28"

        page.keyboard.press("j")
        press(page, "Enter")
        assert page.url.endswith(f"/incidents/{scan}")
        page.locator("#certificate h2 a").click()
        expect(page.locator("#features")).to_have_attribute("open", "")
        flow = console.script().get(f"/api/flows/{page.url.rpartition('/')[2]}").json()
        bars = page.locator("#certificate").get_by_role("img")
        assert len(flow["ranges"]) == bars.count() > 0
        for bar, proved in zip(bars.all(), flow["ranges"], strict=True):
            _, low, _, high, *_ = bar.get_attribute("aria-label").replace(",", "").split()
            assert (float(low), float(high)) == pytest.approx((proved["low"], proved["high"]), abs=1e-6)
        expect(page.locator("#certificate")).to_contain_text("not that it is correct")
        expect(page.locator("#features .tag")).to_have_count(len(flow["features"]))

        page.go_back()
        with page.expect_download(timeout=120_000) as download:
            page.get_by_role("link", name="Export pcap").click()
        assert download.value.suggested_filename == f"incident-{scan}.pcap"
        exported = pl.concat(Extraction(download.value.path()))
        assert (len(exported), set(exported["src_ip"])) == (alerts, {SCANNER})

        press(page, "m")
        page.get_by_label("Reason").fill("Our scanner")
        press(page, "Enter")
        expect(notice).to_contain_text(f"covers {alerts} stored alerts")
        page.get_by_role("link", name="Inbox").click()
        expect(rows).to_have_count(incidents - 1)
        page.get_by_role("link", name="Activity").click()
        page.get_by_role("button", name="Undo").click()
        expect(notice).to_contain_text("Undid")
        press(page, "1")
        expect(rows).to_have_count(incidents)

        page.keyboard.press("j")
        press(page, "a")
        expect(rows).to_have_count(incidents - 1)
        expect(rows.first).to_have_class("current")
        press(page, "u")
        expect(rows).to_have_count(incidents)

        with page.expect_download() as download:
            page.get_by_role("link", name="Export CSV").click()
        with download.value.path().open() as file:
            assert SCANNER in [row["src_ip"] for row in csv.DictReader(file)]
    assert all(url.startswith(console.url) for url in asked)


def test_the_inbox_refreshes_but_keeps_a_selection(page, start):
    console = start()
    page.clock.install()
    page.goto(f"{console.url}/?class=Probe")
    log_in(page, console.token)
    expect(page.get_by_text("Nothing is stored yet")).to_be_visible()
    page.wait_for_load_state()
    assert page.url.endswith("/?class=Probe")
    rows = page.locator("[data-row]")
    add(console.store, flows(10))
    page.clock.fast_forward(10_000)
    expect(rows).to_have_count(1)

    page.keyboard.type("jx")
    add(console.store, flows(10, at=9000))
    page.clock.fast_forward(10_000)
    page.keyboard.type("cseen it")
    press(page, "Enter")  # In the comment's field, this must not press Acknowledge.
    expect(page.locator(".notice")).to_contain_text("Commented on incident 1.")
    expect(rows).to_have_count(2)

    page.keyboard.press("t")
    page.reload()
    assert page.evaluate("getComputedStyle(document.documentElement).colorScheme") == "dark"
