"""Traffic in slices, and what an undisturbed reading of it stores."""

import numpy as np
import polars as pl

from benchmarks.traffic import FILE_HEADER, conversations, scan, times_of
from extractors.extraction import Extraction
from lab.system import wait_until
from storage import flows
from storage.flow_ids import FlowIds
from storage.store import Store
from tests.sensor.factories import assert_consistent, sql

PATIENCE = 180


def slices(count, flows_in_each=100):
    """Flows run on from each slice into the next. A pause between them is longer than a daemon's sleep."""
    records = conversations(12 * count * flows_in_each, count * flows_in_each, flows_a_second=flows_in_each)
    records = np.concatenate([records, scan(9, 100, int(times_of(records)[0]))], dtype=records.dtype)
    parts = np.array_split(records[times_of(records).argsort(kind="stable")], count)
    for number, part in enumerate(parts):
        part["seconds"] += 100 * number
    return parts


def undisturbed(folder, parts):
    path = folder / "whole.pcap"
    path.write_bytes(FILE_HEADER + b"".join(part.tobytes() for part in parts))
    batch = pl.concat(Extraction(path))
    return batch.with_columns(FlowIds("default", "sensor")(batch)).sort("flow_id")


def query(db, statement):
    with Store.open(str(db)) as store:
        return sql(store, statement)


def wait_for_packets(daemon, parts):
    assert wait_until(lambda: daemon.metrics()["packets_total"] == sum(map(len, parts)), PATIENCE)


def assert_stored_once(db, expected, *, with_features=True):
    """None lost, none twice, one certificate each."""
    with Store.open(str(db)) as store:
        for table in ("flows", "certificates"):
            assert [row[0] for row in sql(store, f"SELECT flow_id FROM {table} ORDER BY 1")] == list(
                expected["flow_id"]
            )
        assert_consistent(store)
        with store.read() as snapshot:
            stored = flows.features(snapshot, expected["flow_id"]).sort("flow_id")
    if with_features:
        assert stored.rows() == expected.select(stored.columns).rows()
