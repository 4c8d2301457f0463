"""What the first pages and a claim cost in a small and in a large store, on both databases.

2,000 recorded flows go through the real pipeline. SQL then copies their rows, a day later each time.
"""

import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from ipaddress import ip_network
from pathlib import Path

import polars as pl
import typer
from sqlalchemy import Table, text

from extractors.extraction import Extraction
from lab import postgres
from sensor.certifying import Backlog, judge
from sensor.cli.ingest import DEMO_CAPTURE
from sensor.cli.lists import PAGE
from sensor.cli.output import print_whole, remark, table
from sensor.intake import Intake
from sensor.models import ChosenModel, adopt
from sensor.settings import load_settings
from storage import counters, details, queries, queue, schema
from storage.filter import Filter
from storage.flows import BLOCK
from storage.store import Store

ORDINARY = [
    Path(postgres.__file__).with_name("captures") / f"{name}.pcap.xz"
    for name in ("busy-sites", "browsing", "back-ends")
]
SEED_FLOWS, FROM_DEMO, LEFT_PENDING = 2000, 280, 200
CLAIM = 1000
ROUNDS = 41
COPIED = (
    schema.flows,
    schema.certificates,
    schema.queue,
    schema.alerts,
    schema.incident_records,
    schema.tallies,
)
LATER = {"sqlite": "date({0}, :n || ' days') || substr({0}, 11)", "postgresql": "{0} + :n * interval '1 day'"}


def seed(store: Store, chosen: ChosenModel) -> None:
    attacks = pl.concat(Extraction(DEMO_CAPTURE)).sample(FROM_DEMO, seed=0)
    ordinary = pl.concat(Extraction(ORDINARY)).sample(SEED_FLOWS - FROM_DEMO, seed=0)
    adopt(store, chosen)
    Intake(store, chosen.model, chosen.settings).add(pl.concat([attacks, ordinary]))
    done = Backlog(store, chosen.settings, chosen.spec.id, queue.ALERTS).work_off(chosen.certifier)
    others = Backlog(store, chosen.settings, chosen.spec.id, queue.OTHERS)
    if work := others.claim(SEED_FLOWS - LEFT_PENDING - done):
        others.record(judge(chosen.certifier, work))


def copy_statement(target: Table, dialect: str) -> str:
    """Copy number :n of a table's seed rows, with later times and with ids that sort after all before."""
    changed = {
        "flow_id": ":prefix || substr(flow_id, 5)",
        "incident_id": "incident_id + :offset",
        "block": ":block",
        "revision": "revision + :offset",
        "tally_id": "CAST(incident_id + :offset AS TEXT) || ' ' || field || ' ' || value",
        **{name: LATER[dialect].format(name) for name in ("first_seen", "last_seen")},
    }
    names = target.c.keys()
    values = ", ".join(changed.get(name, name) for name in names)
    return f"INSERT INTO {target.name} ({', '.join(names)}) SELECT {values} FROM seed_{target.name}"


def multiply(store: Store, times: int) -> None:
    with store.write() as db:
        dialect, totals = db.dialect.name, counters.read(db)
        for each in COPIED:
            db.execute(text(f"CREATE TABLE seed_{each.name} AS SELECT * FROM {each.name} ORDER BY 1"))
    for n in range(1, times):
        with store.write() as db:
            for each in COPIED:
                numbers = {"n": n, "prefix": f"{4000 + n}", "offset": n * totals["revision"]}
                numbers["block"] = n * totals["stored"] // BLOCK
                db.execute(text(copy_statement(each, dialect)), numbers)
            counters.add(db, totals)
    with store.write() as db:
        for each in COPIED:
            db.execute(text(f"DROP TABLE seed_{each.name}"))
        if dialect == "postgresql":
            db.execute(text("ANALYZE"))  # As autovacuum would have, had the store grown at a link's pace.


def jobs(store: Store, chosen: ChosenModel) -> dict[str, Callable[[], object]]:
    backlog = Backlog(store, chosen.settings, chosen.spec.id, queue.OTHERS)

    def page(query: Callable[..., Iterator[queries.Row]]) -> None:
        with store.read() as db:
            assert len([*query(db, Filter(), PAGE)]) == PAGE

    def search() -> None:
        with store.read() as db:
            assert not [*queries.flows(db, Filter(networks=[ip_network("192.0.2.1")]), PAGE)]

    def claim() -> None:
        work = backlog.claim(CLAIM)
        assert work is not None
        backlog.release(work)

    return {
        "first page of alerts": lambda: page(queries.alerts),
        "first page of incidents": lambda: page(queries.incidents),
        "first page of flows": lambda: page(queries.flows),
        "flows of an absent address": search,
        f"claim {CLAIM:,} flows, and give them back": claim,
    }


def compare(small: Store, large: Store, chosen: ChosenModel) -> list[list[object]]:
    """The fewest milliseconds. The stores take turns, so that a busy machine slows both alike."""
    pairs = [jobs(store, chosen) for store in (small, large)]
    rows: list[list[object]] = []
    for name in pairs[0]:
        taken: tuple[list[float], ...] = ([], [])
        for size in random.Random(0).sample([0, 1] * ROUNDS, 2 * ROUNDS):
            started = time.perf_counter()
            pairs[size][name]()
            taken[size].append(1000 * (time.perf_counter() - started))
        few, many = map(min, taken)
        rows.append([f"{name} (ms)", few, many, many / few])
    with small.read() as one, large.read() as other:
        states = [details.overview(one), details.overview(other)]
    rows += (
        [name, *(state[name] for state in states), None]
        for name in ("certified_alerts", "incidents", "pending")
    )
    return [*rows, ["bytes a flow", *(round(state["bytes"] / state["flows"]) for state in states), None]]


def main(small: int = 100_000, large: int = 1_000_000) -> None:
    """The large stores take about 1 GB each, one after the other."""
    chosen = ChosenModel.of(load_settings())
    for name in ("SQLite", "PostgreSQL"):
        with ExitStack() as stack:
            if name == "SQLite":
                folder = stack.enter_context(tempfile.TemporaryDirectory())
                places = [f"{folder}/small.db", f"{folder}/large.db"]
            else:
                server = stack.enter_context(postgres.running())
                places = [server.new_database(), server.new_database()]
            stores = [stack.enter_context(Store.open(place, create=True)) for place in places]
            for store, flows in zip(stores, (small, large), strict=True):
                remark(f"Filling {name} with {flows:,} flows")
                seed(store, chosen)
                multiply(store, flows // SEED_FLOWS)
            headers = ("", f"{small:,} flows", f"{large:,} flows", "ratio")
            print_whole(table(headers, compare(stores[0], stores[1], chosen), name))


if __name__ == "__main__":
    typer.run(main)
