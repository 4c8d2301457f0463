"""Packets that are ingested again, in other files or other company, leave the store as one reading would."""

import gzip
import random
import struct
from itertools import pairwise
from pathlib import Path

import pytest

from certifier.folder import ModelSpec
from certifier.model import Model
from sensor import readings
from sensor.certifying import Backlog, judge
from sensor.filing import remove_flows
from storage import captures, queue
from storage.store import Store
from tests.sensor.factories import RuleClassifier, assert_consistent, rule_model, sql

HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 101)
FLOWS = "SELECT flow_id, features, predicted, label FROM flows JOIN certificates USING (flow_id) ORDER BY 1"


@pytest.fixture(autouse=True)
def rules(flowcert, tmp_path, monkeypatch):
    monkeypatch.setattr(Model, "load", lambda folder, _: Model(ModelSpec.read(folder), RuleClassifier()))
    (tmp_path / "rules").mkdir()
    rule_model(tmp_path / "rules")
    monkeypatch.setenv("FLOWCERT_MODEL", "rules")


def talk(host, port, times, first_payload=0):
    """UDP packets that take turns between a host and 10.0.0.1. Two bytes of payload make a Probe."""
    for number, time in enumerate(times):
        ends = [(bytes([10, 0, 0, host]), port), (bytes([10, 0, 0, 1]), 4000)][:: -1 if number % 2 else 1]
        (source, source_port), (target, target_port) = ends
        size = 0 if number else first_payload
        packet = struct.pack(">BBHHHBBH4s4s", 0x45, 0, 28 + size, number, 0, 64, 17, 0, source, target)
        packet += struct.pack(">HHHH", source_port, target_port, 8 + size, 0) + bytes(size)
        seconds, microseconds = divmod(round((1_772_366_400 + time) * 1e6), 10**6)
        yield time, struct.pack("<IIII", seconds, microseconds, len(packet), len(packet)) + packet


def day():
    """Fifteen minutes of short and middling talks, and six probes that are under way at 300 s."""
    draw, packets = random.Random(1), []
    for port in range(20_000, 20_150):
        start, pace = draw.uniform(0, 880), draw.choice([0.01, 1, 9])
        packets += talk(draw.randrange(2, 5), port, [start + pace * i for i in range(draw.randrange(1, 20))])
    packets += [*talk(2, 29_000, [298]), *talk(2, 29_001, [301])]  # The second is context for the first.
    for port in range(6):
        packets += talk(9, 30_000 + port, [280 + port + 7.3 * i for i in range(6)], first_payload=2)
    return packets


DAY = day()
ALL_DAY = list(talk(7, 9999, [0.5 + 11.1 * i for i in range(80)]))


def write(name, since=0, until=9999, packets=DAY + ALL_DAY):
    Path(name).write_bytes(HEADER + b"".join(data for time, data in sorted(packets) if since <= time < until))
    return name


def rotate(**more):
    return [write(f"{n}.pcap", 300 * n, 300 * n + 300 if n < 2 else 9999, **more) for n in range(3)]


def read(query, db="flowcert.db"):
    with Store.open(db) as store:
        assert_consistent(store)
        return sql(store, query)


def ingest(flowcert, *commands, db="flowcert.db"):
    for inputs in commands:
        ran = flowcert("ingest", *inputs, "--db", db)
        assert ran.code == 0, ran.err
    return read(FLOWS, db)


def test_a_grown_capture_takes_the_place_of_what_it_was_and_keeps_its_triage(flowcert, db):
    cut = ingest(flowcert, [write("a.pcap", until=300)], db=db)
    [(judged,)] = read("SELECT flow_id FROM certified_alerts WHERE src_port = 30000", db)
    flowcert("triage", "escalate", 1, "-m", "Look", "--db", db)
    flowcert("triage", "false", judged, "-m", "Not this one", "--db", db)

    assert "Replaced" in flowcert("ingest", write("a.pcap"), "--db", db).out
    whole = ingest(flowcert, ["a.pcap"], db="fresh.db")
    assert read(FLOWS, db) == whole
    gone = set(cut) - set(whole)
    assert {flow[0] for flow in gone} & {flow[0] for flow in whole}  # The same flow, in another context.
    captures = "SELECT path, sha256, packets FROM captures"
    assert read(captures, db) == read(captures, "fresh.db")
    assert read("SELECT incident_id, status, alerts, triage FROM incidents", db) == [
        (1, "certified", 6, "escalated")
    ]
    states = "SELECT triage, flow_id FROM certified_alerts WHERE src_port = 30000"
    [(state, heir)] = read(states, db)
    assert (state, heir != judged) == ("false", True)
    assert len(read("SELECT flow_id FROM flow_actions JOIN flows USING (flow_id)", db)) == 7
    flowcert("undo", "--db", db)
    assert read(states, db) == [("escalated", heir)]


def test_a_certificate_of_features_that_have_been_replaced_meanwhile_is_not_stored(flowcert):
    flowcert("ingest", write("a.pcap", until=300), "--no-certify")
    with Store.open("flowcert.db") as store:
        model = rule_model()
        backlog = Backlog(store, model.settings, model.spec.id, queue.OTHERS)
        late = judge(model.certifier, backlog.claim(1000))
        flowcert("ingest", write("a.pcap"), "--no-certify")
        assert backlog.record(late) == 0
        assert backlog.work_off(model.certifier) > 0


@pytest.mark.parametrize(
    "commands",
    [
        ["0", "1", "2", "012"],
        ["2", "0", "01", "012"],
        ["02", "1", "012"],
        ["01", "12", "012"],
        ["0", "1", "2", "m"],
        ["012", "z", "c"],
        ["c", "c012mz"],
    ],
    ids=" ".join,
)
def test_files_in_any_company_end_as_one_reading_of_them_all(flowcert, commands):
    files = dict(zip("012", rotate(), strict=True)) | {
        "m": write("merged.pcap"),
        "c": write("cut.pcap", until=450),
    }
    Path(files.setdefault("z", "1.pcap.gz")).write_bytes(gzip.compress(Path("1.pcap").read_bytes()))
    stored = ingest(flowcert, *([files[each] for each in command] for command in commands))
    assert stored == ingest(flowcert, ["merged.pcap"], db="fresh.db")
    assert read("SELECT alerts FROM incidents") == [(6,)]


@pytest.mark.parametrize("order", [1, -1])
def test_overlapping_sets_of_files_join_up(flowcert, order):
    cuts = pairwise([0, 100, 830, 9999])  # The shared file is longer than host context looks back.
    files = [write(f"{since}.pcap", since, until, DAY) for since, until in cuts]
    assert ingest(flowcert, *[files[:2], files[1:]][::order]) == ingest(flowcert, files, db="fresh.db")


def test_a_connection_that_outlasts_the_shared_file_loses_no_packet(flowcert):
    files = rotate(packets=ALL_DAY)
    ingest(flowcert, files[:2], files[1:])
    [(packets,)] = read("SELECT sum(fwd_packets + bwd_packets) FROM flows")
    assert len(ALL_DAY) <= packets < len(ALL_DAY) + 120 / 11


@pytest.mark.parametrize("commands", [["az", "m"], ["a", "z", "b"], ["az", "b"], ["b", "az"]], ids=" ".join)
def test_a_reading_with_a_gap_does_not_displace_the_packets_in_that_gap(flowcert, commands):
    steady = list(talk(7, 9999, [0.5 + 1.1 * i for i in range(700)]))
    periods = {"a": (0, 345), "z": (385, 9999), "m": (0, 9999), "b": (300, 430)}
    files = {name: write(f"{name}.pcap", *period, steady) for name, period in periods.items()}
    ingest(flowcert, *([files[each] for each in command] for command in commands))
    [(packets,)] = read("SELECT sum(fwd_packets + bwd_packets) FROM flows")
    assert packets >= len(steady) if "b" in commands else packets == len(steady)


def test_no_flow_yields_to_one_that_another_writer_has_removed_meanwhile(flowcert, monkeypatch):
    def then_the_heirs_go(new, old, losers=readings.losers):
        lost = losers(new, old)
        with Store.open("flowcert.db") as store, store.write() as db:
            remove_flows(db, lost["heir"].unique().to_list())
        return lost

    ingest(flowcert, [write("a.pcap")])
    monkeypatch.setattr(readings, "losers", then_the_heirs_go)
    stored = ingest(flowcert, [write("cut.pcap", until=300)])
    cut = ingest(flowcert, ["cut.pcap"], db="fresh.db")
    assert {flow[0] for flow in cut} <= {flow[0] for flow in stored}


@pytest.mark.parametrize("name, pack", [("b.pcap", bytes), ("b.pcap.gz", gzip.compress)])
def test_a_capture_in_a_place_that_cannot_be_looked_at_counts_as_gone(flowcert, tmp_path, name, pack):
    ingest(flowcert, [write("a.pcap")])
    with Store.open("flowcert.db") as store, store.write() as db:
        captures.relocate(db, 1, "/" + "x" * 300)  # Like another user's home, but root cannot look either.
    Path(name).write_bytes(pack(Path("a.pcap").read_bytes()))
    ingest(flowcert, [name])
    assert read("SELECT DISTINCT capture FROM verdicts") == [(str(tmp_path / name),)]


def test_files_that_were_read_together_are_not_read_again(flowcert):
    files = rotate()
    ingest(flowcert, files)
    assert "Passed over 1.pcap and 1 more capture" in flowcert("ingest", *files[1:]).out
    later = write(
        "later.pcap", until=10**6, packets=talk(2, 5000, [1000 + readings.REACH.total_seconds() * 2])
    )
    assert "Passed over 0.pcap and 2 more" in flowcert("ingest", *files, later).out


def test_a_folder_that_keeps_growing_is_read_only_from_a_few_hours_before_its_news(flowcert):
    Path("folder").mkdir()

    def hour(n):
        times = [3600 * n + 30 + 60 * minute for minute in range(60)]
        packets = [each for port, time in enumerate(times) for each in talk(2, 9000 + port, [time, time + 1])]
        write(f"folder/{n}.pcap", until=10**6, packets=packets)

    for n in range(8):
        hour(n)
        said = flowcert("ingest", "folder").out
    assert "Passed over folder/0.pcap and 3 more" in said
    assert "Read " not in flowcert("ingest", "folder").out
    assert read(FLOWS) == ingest(flowcert, ["folder"], db="fresh.db")


def test_other_packets_of_the_same_time_replace_nothing(flowcert):
    one_way, other_way = ALL_DAY[::2], ALL_DAY[1::2]
    taps = [[write(f"{n}.pcap", packets=each)] for n, each in enumerate((one_way, other_way, DAY))]
    ingest(flowcert, *taps)
    assert read("SELECT sum(fwd_packets + bwd_packets) FROM flows") == [(len(DAY + ALL_DAY),)]


def test_an_excerpt_spoils_nothing(flowcert):
    before = ingest(flowcert, [write("a.pcap")])
    assert flowcert("packets", 1, "-o", "incident.pcap").code == 0
    assert ingest(flowcert, ["incident.pcap"]) == before
    flowcert("mutes", "add", "--src", "10.0.0.9", "--reason", "Known")
    assert "Incidents: none, and 1 muted." in flowcert("ingest", "a.pcap").out


def test_flows_follow_a_capture_that_is_renamed_or_compressed(flowcert, tmp_path):
    before = ingest(flowcert, [write("a.pcap")])
    Path("a.pcap").rename("b.pcap")
    write("a.pcap", until=0)
    ingest(flowcert, ["b.pcap"])
    assert read("SELECT DISTINCT capture FROM verdicts") == [(str(tmp_path / "b.pcap"),)]
    Path("b.pcap.gz").write_bytes(gzip.compress(Path("b.pcap").read_bytes()))
    Path("b.pcap").unlink()
    assert ingest(flowcert, ["b.pcap.gz"]) == before
    assert read("SELECT DISTINCT capture FROM verdicts") == read("SELECT path FROM captures")
    assert read("SELECT path FROM captures") == [(str(tmp_path / "b.pcap.gz"),)]
