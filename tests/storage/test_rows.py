import ipaddress

import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from extractors.profiles import PROFILES
from storage import captures, packing
from storage import flows as stored_flows
from storage.addresses import address_key, key_range
from storage.flow_ids import FlowIds
from tests.sensor.factories import START, add, flows, sql

quick = settings(max_examples=60, derandomize=True, deadline=None)


@quick
@given(st.ip_addresses(), st.ip_addresses(), st.integers(0, 32))
def test_a_range_of_keys_is_exactly_a_network(inside, other, prefix):
    network = ipaddress.ip_network((inside, prefix), strict=False)
    low, high = key_range(network)
    for address in (inside, other, network.network_address, network.broadcast_address):
        assert (low <= address_key(str(address)) <= high) == (address in network)


@quick
@given(st.lists(st.tuples(st.floats(), st.integers(0, 2**63 - 1), st.sampled_from("ab")), min_size=1))
def test_features_unpack_exactly(rows):
    features = pl.DataFrame(rows, {"x": pl.Float64, "n": pl.Int64, "kind": pl.Enum(["a", "b"])}, orient="row")
    assert_frame_equal(packing.unpack(*packing.pack(features)), features, check_exact=True)


def test_flow_ids_never_change():
    assert FlowIds("default", "sensor")(flows(1)).to_list() == ["1kjmma2g015cp2nxsg"]


def test_flow_ids_sort_by_time_and_tell_twins_sensors_and_origins_apart():
    assert FlowIds("a", "sensor")(flows(50)).is_sorted()
    twins = flows(4, every=0, src_port=1)
    whole, cut = FlowIds("a", "sensor")(twins), FlowIds("a", "sensor")
    assert whole.to_list() == [*cut(twins.head(1)), *cut(twins.tail(3))]
    others = [*FlowIds("b", "sensor")(twins), *FlowIds("a", "sensor")(twins.with_columns(origin=pl.lit("x")))]
    assert len({*whole, *others}) == 12


def test_stored_features_come_back_exactly(store):
    batch = flows(3, duration=lambda i: i / 3, outcome="answered")
    add(store, batch)
    with store.read() as db:
        ids = FlowIds("default", "sensor")(batch)
        back = stored_flows.features(db, ids).sort("flow_id").drop("flow_id")
    assert back.rows() == batch.select(PROFILES["sensor"].names).rows()


def test_a_capture_is_known_by_its_content(store):
    with store.write() as db:
        identity = captures.Identity("a", "sensor", "hash")
        first = captures.register(db, identity, "/x/caf\udce9.pcap")
        assert captures.register(db, identity, "/y/copy.pcap") == first
        assert captures.finished(db, identity) is None
        piped = captures.register(db, identity._replace(sha256=None), "standard input")
        assert captures.finish(db, piped, identity, 1, START, START) == first
        assert captures.finished(db, identity).capture_id == first
        assert captures.find(db, identity._replace(sensor="b")) is None
    assert sql(store, "SELECT path FROM captures") == [("/x/caf\\xe9.pcap",)]


def test_text_from_the_wire_is_stored_as_text(store):
    names = ["'); DROP TABLE flows; --", 'a,"b"\r\n\\.\n', "", "\\N", "nul\0", "é\x1b[2J"]
    add(store, flows(len(names), application="TLS", server_name=lambda i: names[i]))
    stored = sql(store, "SELECT server_name FROM events ORDER BY first_seen")
    assert stored == [(name.replace("\0", r"\x00"),) for name in names]
