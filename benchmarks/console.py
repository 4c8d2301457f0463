"""What each of the console's pages costs with 10,000 alerts stored, and with a million, on both databases.

The demo capture goes through the real pipeline, with its last flows left pending. SQL then copies its
rows, a day later each time. Pages are fetched over HTTP from a real server, with a login.
"""

import random
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Annotated

import httpx
import polars as pl
import typer
from sqlalchemy import func, select

from benchmarks.store import multiply
from extractors.extraction import Extraction
from lab import postgres
from sensor import muting, triage
from sensor.certifying import Backlog
from sensor.cli.ingest import DEMO_CAPTURE
from sensor.cli.output import print_whole, remark, table
from sensor.console.server import Server
from sensor.intake import Intake
from sensor.models import ChosenModel, adopt
from sensor.settings import load_settings
from storage import analysts, queue, schema
from storage.filter import Filter
from storage.store import Store

ROUNDS = 21
LEFT_PENDING = 100
PAGES = {
    "inbox": "/",
    "inbox, by a common range": "/?src=192.168.20.0/24",
    "inbox, by an absent address": "/?address=192.0.2.1",
    "inbox, escalated": "/?triage=escalated",
    "alerts": "/alerts",
    "alerts of an incident": "/alerts?incident=1",
    "alerts, by an absent address": "/alerts?address=192.0.2.1",
    "alerts, by an absent class": "/alerts?class=Exploitation",
    "alerts, by an absent port": "/alerts?port=12346",
    "alerts, by an absent sensor": "/alerts?sensor=dmz",
    "alerts, by an absent severity": "/alerts?severity=low",
    "alerts on which Suricata alerted": "/alerts?suricata=alerted",
    "alerts, escalated": "/alerts?triage=escalated",
    "alerts, muted": "/alerts?muted=only",
    "alerts, pending": "/alerts?status=pending",
    "flows": "/flows",
    "flows, by an absent address": "/flows?address=192.0.2.1",
    "flows, by a common address": "/flows?address=192.168.20.66",
    "flows, by an absent port": "/flows?port=12346",
    "incident": "/incidents/1",
    "flow": "/flows/{flow_id}",
    "mutes": "/mutes",
    "activity": "/activity",
    "API: incidents": "/api/incidents?limit=15",
    "API: alerts": "/api/alerts",
}


def fill(store: Store, chosen: ChosenModel, alerts: int) -> int:
    """Store at least this many alerts, and return how many."""
    flows = pl.concat(Extraction(DEMO_CAPTURE)).sort("first_seen")
    adopt(store, chosen)
    intake = Intake(store, chosen.model, chosen.settings)
    intake.add(flows.head(-LEFT_PENDING))
    Backlog(store, chosen.settings, chosen.spec.id, queue.ALERTS).work_off(chosen.certifier)
    intake.add(flows.tail(LEFT_PENDING))
    with store.write() as db:
        muting.add(db, "benchmark", {"port": "22", "reason": "A rule for every page to consult"})
        each = db.execute(select(func.count()).select_from(schema.alerts)).scalar_one()
    multiply(store, copies := -(-alerts // each))
    with store.write() as db:
        triage.act(db, "benchmark", "escalate", "incidents", Filter(incident_ids=[1]))
    return each * copies


@contextmanager
def logged_in(store: Store) -> Iterator[httpx.Client]:
    with store.write() as db:
        token = analysts.issue_token(db, "benchmark")
    server = Server(store, load_settings(console_port=0))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        with httpx.Client(base_url=server.url, trust_env=False, timeout=600) as client:
            client.post("/login", data={"token": token})
            yield client
    finally:
        server.stop()
        thread.join()


def compare(small: Store, large: Store) -> Iterator[list[object]]:
    """The fewest milliseconds. The stores take turns, so that a busy machine slows both alike."""
    with logged_in(small) as one, logged_in(large) as other:
        clients = (one, other)
        oldest = [each.get("/api/alerts?incident=1&limit=1").json()["rows"][0] for each in clients]
        for name, path in PAGES.items():
            taken: tuple[list[float], ...] = ([], [])
            for size in random.Random(0).sample([0, 1] * ROUNDS, 2 * ROUNDS):
                if sum(taken[size]) < 2000:  # A slow page needs fewer rounds.
                    started = time.perf_counter()
                    clients[size].get(path.format(**oldest[size])).raise_for_status()
                    taken[size].append(1000 * (time.perf_counter() - started))
            few, many = map(min, taken)
            yield [name, round(few, 1), round(many, 1), round(many / few, 2)]
    few, many = (min(mute_and_undo(store) for _ in range(5)) for store in (small, large))
    yield ["adding a rule that mutes nothing yet", round(few, 1), round(many, 1), round(many / few, 2)]


def mute_and_undo(store: Store) -> float:
    """For how many milliseconds a new rule keeps other writers out."""
    started = time.perf_counter()
    with store.write() as db:
        muting.add(db, "benchmark", {"src": "192.0.2.1", "reason": "A new scanner"})
    taken = 1000 * (time.perf_counter() - started)
    with store.write() as db:
        triage.undo(db, "benchmark")
    return taken


def main(
    small: int = 10_000,
    large: int = 1_000_000,
    db: Annotated[list[str] | None, typer.Option(help="Twice: a small and a large store to keep.")] = None,
) -> None:
    """The large stores take about 1 GB each, one after the other."""
    chosen = ChosenModel.of(load_settings())
    for name in ["The given stores"] if db else ["SQLite", "PostgreSQL"]:
        with ExitStack() as stack:
            if name == "PostgreSQL":
                server = stack.enter_context(postgres.running())
                places = [server.new_database(), server.new_database()]
            else:
                folder = stack.enter_context(tempfile.TemporaryDirectory())
                places = db or [f"{folder}/small.db", f"{folder}/large.db"]
            stores = [stack.enter_context(Store.open(place, create=True)) for place in places]
            for store, alerts in zip(stores, (small, large), strict=True):
                with store.read() as snapshot:
                    is_empty = not snapshot.scalar(select(schema.alerts.c.flow_id).limit(1))
                if is_empty:
                    remark(f"Stored {fill(store, chosen, alerts):,} alerts in {store.location.name}")
            headers = ("page", f"{small:,} alerts (ms)", f"{large:,} alerts (ms)", "ratio")
            print_whole(table(headers, compare(*stores), name))


if __name__ == "__main__":
    typer.run(main)
