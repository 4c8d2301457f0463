"""Suricata's and Zeek's logs, joined to flows."""

import gzip
import json
import re
import shutil
from contextlib import closing
from datetime import timedelta

import polars as pl
import pytest

from extractors.extraction import Extraction
from sensor.daemon.retention import Retention
from sensor.outside.joining import Follower, join_log
from sensor.outside.tail import Tail
from sensor.settings import Settings
from tests.sensor.factories import START, add, certify, collected, flows, sql

LINKS = "SELECT count(*) FROM event_links"
ZEEK_FIELDS = "ts uid id.orig_h id.orig_p id.resp_h id.resp_p proto duration conn_state"
ZEEK_HEADER = "#separator \\x09\n#open\t{}\n" + f"#fields {ZEEK_FIELDS}\n".replace(" ", "\t")


def eve(port, at=0.0, signature="ET SCAN", **fields):
    time = f"{START + timedelta(seconds=at):%Y-%m-%dT%H:%M:%S.%f}+0000"
    ends = {"src_ip": "10.0.0.9", "src_port": port, "dest_ip": "10.0.0.1", "dest_port": 80, "proto": "TCP"}
    kind = {"event_type": "alert", "alert": {"signature": signature, "signature_id": 7}}
    return (
        json.dumps({"timestamp": time, **ends, **(kind if signature else {"event_type": "flow"}), **fields})
        + "\n"
    )


def conn(port, at=0.0, duration="-"):
    return f"{START.timestamp() + at}\tC{port}\t10.0.0.9\t{port}\t10.0.0.1\t80\ttcp\t{duration}\tS0\n"


def joined(store, tmp_path, *lines):
    (tmp_path / "log").write_text("".join(lines))
    return join_log(store, "default", tmp_path / "log")


@pytest.mark.parametrize("with_ids", [True, False])
@pytest.mark.parametrize("logs_first", [True, False])
def test_every_real_record_finds_its_flow(store, db, corpus, tmp_path, flowcert, with_ids, logs_first):
    folder = corpus / "sensors/paired-vast"
    own = pl.concat(Extraction(folder / "example.pcap.gz")).with_columns(capture_id=None)
    for name in ("eve.json.gz", "conn.log.gz"):
        text = gzip.decompress((folder / name).read_bytes())
        (tmp_path / name).write_bytes(
            gzip.compress(text if with_ids else text.replace(b"community_id", b"other"))
        )
    add(store, own.clear() if logs_first else own)
    ran = flowcert("join", "eve.json.gz", "conn.log.gz", "eve.json.gz", "--db", db)
    assert ("conn.log.gz: 23 records, of which 23 (100%) match a flow" in ran.out) != logs_first
    add(store, own)
    [found] = flowcert("compare", "--format", "json", "--db", db).objects
    assert found["suricata"] == {"records": 1183, "matched": 1183}
    assert found["zeek"] == {"records": 23, "matched": 23}
    both = "FROM event_links JOIN events e USING (event_id) JOIN flows f USING (flow_id)"
    assert sql(store, f"SELECT count(*) {both} WHERE e.community_id <> f.community_id") == [(0,)]
    first = flowcert("flows", "--port", 61183, "--format", "json", "--db", db).objects[-1]
    assert (first["uid"], first["signature"][:8]) == ("Crhj8t4Rrbm1kZbfF4", "SURICATA")
    assert first["uid"] in flowcert("show", first["flow_id"], "--db", db).out


@pytest.mark.parametrize(
    ("name", "records"),
    [
        ("zeek-json/conn-iso-time.log.json.gz", 729),
        ("zeek-json/conn-epoch-time.log", 50),
        ("suricata/eve-et-alerts.json.gz", 4314),
    ],
)
def test_other_real_logs_are_read_whole(flowcert, corpus, name, records):
    ran = flowcert("join", corpus / "sensors" / name)
    assert f"{records:,} records" in ran.out
    assert "unreadable" not in ran.out


def test_a_record_matches_by_id_or_by_either_direction_and_only_in_its_time(store, tmp_path):
    add(
        store, flows(3, src_port=5000, every=120), flows(1, src_ip="fd00::9", dst_ip="fd00::1", src_port=6000)
    )
    add(store, flows(1, protocol=1, src_port=8, dst_port=0, community_id="1:ping"))
    full = {"src_ip": "fd00:0000:0000:0000:0000:0000:0000:0009", "dest_ip": "fd00:0:0:0:0:0:0:1"}
    ping = {"proto": "ICMP", "dest_port": None}
    for line, links in [
        (eve(80, src_ip="10.0.0.1", dest_ip="10.0.0.9", dest_port=5000), 1),
        (eve(5000, community_id="1:another seed"), 1),
        (eve(6000, **full), 1),
        (eve(None, community_id="1:ping", **ping), 1),
        (eve(None, **ping), 1),
        (ZEEK_HEADER + conn(5000, duration=250), 3),
        (ZEEK_HEADER + conn(5000, at=-86_400, duration=86_530), 2),
        (eve(80, 999, src_ip="10.0.0.1", dest_ip="10.0.0.9", dest_port=5000, flow={"start": 0}), 3),
        (eve(None, 999, flow={"start": 0}, **ping), 1),
        (eve(None, community_id="1:another type", **ping), 0),
        (eve(5000, at=60), 0),
        (eve(5000, proto="UDP"), 0),
        (eve(5001), 0),
    ]:
        [(before,)] = sql(store, LINKS)
        assert joined(store, tmp_path, line).matched == bool(links), line
        assert sql(store, LINKS) == [(before + links,)], line


def test_the_lists_show_where_the_two_agree_and_disagree(store, db, tmp_path, flowcert):
    add(store, flows(6, lambda i: "probe" if i < 3 else "normal"), flows(4, at=-3600))
    certify(store)
    hostile = "=1+1 \x1b[31m\0\ud800"
    joined(
        store, tmp_path, eve(1024, signature=hostile), eve(1025, 0.1, None), eve(1027), eve(1028), eve(1029)
    )
    ran = flowcert("compare", "--db", db)
    listed = {}
    for who, count, command in re.findall(r"^(\S.*?) +(\d+) +flowcert (flows .*\S)", ran.out, re.MULTILINE):
        listed[who] = sorted(
            row["src_port"] for row in flowcert(*command.split(), "--db", db, "--format", "json").objects
        )
        assert int(count) == len(listed[who])
    assert listed == {"both": [1024], "flowcert only": [1025, 1026], "Suricata only": [1027, 1028, 1029]}
    assert r"=1+1 \x1b[31m\x00\ud800" in flowcert("alerts", "--suricata", "alerted", "--db", db).out


def test_own_events_other_kinds_and_broken_lines_are_skipped(store, db, tmp_path, flowcert):
    add(store, flows(3))
    own = flowcert("alerts", "--format", "eve", "--db", db).out
    broken = ['{"timest\n', eve(70_000), eve(1, src_ip="x"), eve(1, timestamp=None), "[" * 9999 + "\n"]
    result = joined(
        store, tmp_path, "\ufeff", own, '{"event_type":"stats"}\r\n\n', *broken, eve(1024).strip()
    )
    assert (result.records, result.matched) == (1, 1)
    assert result.skipped == {"flowcert's own": 3, "of other kinds": 1, "unreadable": 5}


def test_a_file_that_is_no_log_is_refused(flowcert, tmp_path):
    (tmp_path / "notes").write_text("a,b\n1,2\n")
    (tmp_path / "cut.gz").write_bytes(gzip.compress(eve(1).encode())[:-9])
    flowcert("join", "notes").assert_one_line("neither Suricata's eve.json nor Zeek's conn.log")
    flowcert("join", "cut.gz").assert_one_line("cut short")
    flowcert("join", "absent").assert_one_line("does not exist")


def test_a_line_of_any_length_is_read_in_bounded_pieces(store, tmp_path):
    """A log that is copied and emptied under its writer begins with a hole of its former size."""
    (path := tmp_path / "eve.json").write_text("\0" * (20 << 20) + eve(1))
    with closing(Tail(path)) as tail:
        assert max(len(line) for lines in iter(tail.read, []) for line in lines) <= 8 << 20
    assert join_log(store, "default", path).records == 1


def test_a_log_that_went_to_an_archive_during_a_stop_is_reported(store, tmp_path, caplog):
    for port in (1, 2):
        assert not caplog.records
        (tmp_path / "eve.json").write_text(eve(port))
        with closing(Follower(store, "default", tmp_path / "eve.json")) as follower:
            follower.run()
        assert follower.records == 1
    assert "flowcert join" in caplog.text


def rename(path):
    path.rename(f"{path}.1")


def copy_and_empty(path):
    shutil.copy(path, f"{path}.1")
    path.write_text("")


def compress(path):
    path.with_suffix(".12:00:00-13:00:00.log.gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("rotate", [rename, copy_and_empty, compress])
def test_a_log_is_followed_through_rotation(store, tmp_path, rotate, restarts):
    path, read = tmp_path / "conn.log", 0
    follower = Follower(store, "default", path)

    def write(text):
        with path.open("a") as file:
            file.write(text)

    for hour in range(3):
        lines = "".join(conn(1024 + 40 * hour + number) for number in range(40))
        write(ZEEK_HEADER.format(hour) + lines[:1500])
        follower.run()
        write(lines[1500:])
        rotate(path)
        if restarts:
            follower.close()
            read, follower = read + follower.records, Follower(store, "default", path)
    write(ZEEK_HEADER.format(3))
    follower.run()
    follower.close()
    assert read + follower.records == 120
    assert not follower.reader.skipped
    add(store, flows(120, every=0))
    assert sql(store, LINKS) == [(120,)]


def test_records_stay_as_long_as_one_of_their_flows(store, tmp_path):
    add(store, collected(2, lambda i: ("probe", "normal")[i], ago=2 * 86_400))
    (tmp_path / "eve.json").write_text(eve(1024) + eve(1025) + eve(9))
    follower = Follower(store, "default", tmp_path / "eve.json")
    follower.run()
    follower.close()
    joined(store, tmp_path, eve(8))
    Retention(store, Settings()).run()
    assert sql(store, "SELECT src_port FROM events ORDER BY 1") == [(8,), (9,), (1024,)]
    Retention(store, Settings(keep_flows=1e-6)).run()
    assert sql(store, "SELECT src_port FROM events ORDER BY 1") == [(8,), (1024,)]
