"""A watched folder gives the flows that its packets give as one capture. The clock is the test's."""

import gzip
import os
from itertools import pairwise

import lz4.frame
import numpy as np
import polars as pl
import pytest

from benchmarks.ring import Ring
from benchmarks.traffic import FILE_HEADER, conversations, scan, times_of
from extractors.extraction import Extraction
from extractors.live.watch import Step, Watch
from extractors.meter import FlowMeter

WAIT = 5
TRAFFIC = conversations(12_000, 1000, flows_a_second=25)
SECOND = (times_of(TRAFFIC) - times_of(TRAFFIC)[0]) // 1_000_000


class Reader:
    def __init__(self, folder):
        self.meter, self.now, self.batches, self.paths = FlowMeter(max_flows=4096), 0.0, [], []
        self.watch = Watch(folder, self.meter, WAIT, self.number)

    def number(self, _key, place):
        self.paths += [] if place.path in self.paths else [place.path]
        return self.paths.index(place.path)

    def wait(self, seconds=1):
        for _ in range(seconds):
            self.now += 1
            self.watch.scan(self.now)
            while self.watch.step(self.now):
                pass
        self.batches.append(self.meter.take())

    def flows(self):
        self.wait(WAIT + 2)
        self.meter.finish()
        self.watch.folder.close()
        return plain([*self.batches, self.meter.take()])


def plain(batches):
    return pl.concat(batches).drop("input", "end_reason").sort("first_seen", "community_id")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = tmp_path_factory.mktemp("whole") / "whole.pcap"
    path.write_bytes(capture(TRAFFIC))
    return plain(Extraction(path))


@pytest.fixture
def reader(tmp_path):
    return Reader(tmp_path)


def capture(records):
    return FILE_HEADER + records.tobytes()


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


@pytest.mark.parametrize("pack", [bytes, lz4.frame.compress, gzip.compress])
def test_a_growing_file_is_read_to_its_last_whole_packet(tmp_path, reader, whole, pack):
    data = pack(capture(TRAFFIC))
    cuts = [0, 3, 20, 30, *np.sort(np.random.default_rng(0).integers(100, len(data), 20)), len(data)]
    for number, (start, end) in enumerate(pairwise(cuts)):
        append(tmp_path / "log.pcap.1700000000", data[start:end])
        reader.watch.scan(number)
        while reader.watch.hurry():
            pass
        assert reader.meter.report.frames > 0 or end < len(data) / 2
    assert reader.flows().equals(whole)
    assert reader.watch.folder.bad == 0


def test_four_threads_that_write_at_their_own_pace_are_merged_by_time(tmp_path, reader, whole):
    ring = Ring(tmp_path, threads=4, limit=20_000, files=6)
    for second in range(SECOND.max() + 4):
        for thread in range(4):  # Each is a second later than the one before.
            ring.write(TRAFFIC[second - thread == SECOND], thread)
        reader.wait()
    began_in = pl.concat(reader.batches).select("first_seen", "src_port", "dst_port", "input")
    assert reader.flows().equals(whole)
    assert (reader.meter.report.late_packets, reader.watch.folder.lost) == (0, 0)
    assert len(reader.paths) > len(list(tmp_path.iterdir()))
    for first_seen, src_port, dst_port, number in began_in.iter_rows():
        _, _, thread, seconds, _ = reader.paths[number].rpartition("/")[2].split(".")
        assert int(thread) - 1 == (src_port ^ dst_port) % 4
        assert int(seconds) <= first_seen.timestamp()


def test_the_wait_for_a_thread_is_bounded_and_its_late_packets_cut_no_flow(tmp_path, reader, whole):
    ring = Ring(tmp_path, threads=2)
    for second in range(30):
        ring.write(TRAFFIC[second == SECOND], 0 if second else None)
        reader.wait()
    assert len(pl.concat(reader.batches)) > 100
    ring.write(TRAFFIC[(SECOND > 0) & (SECOND < 30)], 1)
    for second in range(30, SECOND.max() + 1):
        ring.write(TRAFFIC[second == SECOND])
        reader.wait()
    own = ["community_id", "first_seen", "last_seen", "fwd_packets", "bwd_packets", "fwd_bytes"]
    assert reader.flows().select(own).equals(whole.select(own))
    assert reader.meter.report.late_packets > 0
    assert reader.meter.report.clock_jumps == 0


def test_flows_end_when_the_link_falls_quiet(tmp_path, reader):
    (tmp_path / "a.pcap").write_bytes(capture(scan(1, 50, 10**15)))
    reader.wait(WAIT + 5)
    assert len(reader.batches[-1]) == 0
    reader.wait(6)
    assert len(reader.batches[-1]) == 50


def test_silence_between_files_that_arrive_whole_is_soon_not_taken_for_a_quiet_link(tmp_path, reader):
    traffic = conversations(3000, 250, flows_a_second=1)
    for number, part in enumerate(np.array_split(traffic, 5)):
        (tmp_path / f"{number}.pcap").write_bytes(capture(part))
        reader.wait(50)
    assert reader.meter.report.clock_jumps == 1


def test_a_writer_that_buffers_on_a_quiet_link_has_no_flow_cut(tmp_path, reader):
    traffic = conversations(3000, 250, flows_a_second=1)
    (whole := tmp_path / ".whole").write_bytes(data := capture(traffic))
    ends = [len(FILE_HEADER) + 300 * n * traffic.itemsize + 7 * (n % 3) for n in range(1, 11)]
    for start, end in pairwise([0, *ends]):  # By chance, every third buffer ends with a whole packet.
        append(tmp_path / "log.pcap", data[start:end])
        reader.wait(100)
    assert sum(map(len, reader.batches)) > 100
    assert reader.flows().equals(plain(Extraction(whole)))


def test_a_file_that_a_crash_cut_short_delays_no_later_file(tmp_path, reader):
    (tmp_path / "a.pcap").write_bytes(capture(scan(1, 50, 10**15))[:-7])
    reader.wait(30)
    (tmp_path / "b.pcap").write_bytes(capture(scan(2, 50, 10**15 + 30_000_000)))
    reader.wait(WAIT + 11)
    assert sum(map(len, reader.batches)) == 100


def test_a_file_that_is_renamed_or_compressed_is_not_read_twice(tmp_path, reader, whole):
    first, second = TRAFFIC[SECOND < 20], TRAFFIC[SECOND >= 20]
    (tmp_path / "a.pcap").write_bytes(capture(first[:2000]))
    reader.wait(WAIT + 1)
    append(tmp_path / "a.pcap", first[2000:].tobytes())
    (tmp_path / "a.pcap.gz").write_bytes(gzip.compress(capture(first)))
    (tmp_path / "a.pcap").unlink()
    (tmp_path / "b.tmp").write_bytes(capture(second))
    reader.watch.scan(reader.now)
    while reader.watch.hurry():
        pass
    (tmp_path / "day").mkdir()
    (tmp_path / "b.tmp").rename(tmp_path / "day" / "b.pcap")
    assert reader.flows().equals(whole)
    assert reader.watch.folder.lost == 0


def test_a_name_that_a_ring_writes_over_is_a_new_file(tmp_path, reader, whole):
    for second in range(SECOND.max() + 1):
        path = tmp_path / f"ring{second // 8 % 2}"
        if second % 8 == 0:
            path.write_bytes(FILE_HEADER)
        append(path, TRAFFIC[second == SECOND].tobytes())
        reader.wait()
    assert reader.flows().equals(whole)
    assert reader.watch.folder.lost == 0


def test_files_deleted_unread_are_counted_and_an_open_one_is_still_read(tmp_path, reader, caplog):
    parts = np.array_split(TRAFFIC, 4)
    for number, part in enumerate(parts):
        (tmp_path / f"{number}.pcap").write_bytes(capture(part))
    reader.wait()
    for number in range(3):
        (tmp_path / f"{number}.pcap").unlink()
    reader.flows()
    assert reader.watch.folder.lost == caplog.text.count("deleted before it had been read") == 2
    assert reader.meter.report.frames == len(parts[0]) + len(parts[3])


def test_bad_files_are_reported_once_and_stop_nothing(tmp_path, reader, whole, caplog):
    first, second = np.array_split(TRAFFIC, 2)
    (tmp_path / "a.pcap").write_bytes(capture(first) + b"\xff" * 100)
    (tmp_path / "b.pcap").write_bytes(capture(second))
    (tmp_path / "notes.txt").write_text("This is no capture at all.")
    (tmp_path / "c.pcap.gz").write_bytes(b"\x1f\x8b" + b"\xff" * 100)
    (tmp_path / "empty").touch()
    os.mkfifo(tmp_path / "pipe")
    assert reader.flows().equals(whole)
    assert reader.watch.folder.bad == len(caplog.records) == 3
    assert f"a.pcap is damaged at byte {len(capture(first)):,}" in caplog.text


@pytest.mark.parametrize("checkpoint_at", [None, 12])
def test_a_checkpoint_and_the_journal_lead_to_the_same_flows(tmp_path, reader, whole, checkpoint_at):
    ring, meter, places = Ring(tmp_path, limit=30_000, files=100), None, None
    for second in range(SECOND.max() + 1):
        ring.write(TRAFFIC[second == SECOND])
        reader.wait()
        if second == checkpoint_at:
            meter, places = reader.meter.checkpoint(), reader.watch.places()
            reader.watch.journal.clear()
        if second == 25:
            before, reader = reader, Reader(tmp_path)
            before.watch.folder.close()
            if meter:
                reader.meter.restore(meter)
            reader.batches, reader.now = before.batches, before.now
            reader.watch.resume(places, [Step(*step) for step in before.watch.journal], reader.now)
    assert reader.flows().equals(whole)
