"""Captures that overlap, repeat one another, or have times out of place give the flows of a clean one."""

import gzip
import os
import resource

import numpy as np
import polars as pl
import pytest

from benchmarks.traffic import FILE_HEADER, conversations, times_of
from extractors.captures import timing
from extractors.engines import native
from extractors.extraction import Extraction
from tests.extractors.factories import conversation, frames, pcap, pcapng, table, udp

RECORDS = conversations(40_000, 1500)  # Several batches, and no two frames at one time.
RECORDS = RECORDS[np.unique(times_of(RECORDS), return_index=True)[1]]
TALKS = sorted(
    (step for n in range(6) for step in conversation(n / 7, ports=(n + 1, 80))), key=lambda s: s[0]
)


@pytest.fixture
def read(tmp_path):
    def extraction(*contents, **options):
        paths = [tmp_path / str(index) for index in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else FILE_HEADER + content.tobytes())
        return Extraction(paths, max_flows=4096, **options)

    return extraction


def rows(extraction):
    return table(extraction).sort("first_seen", "src_port")


@pytest.mark.parametrize("profile", ["sensor", "cic2018", "rtiot2022"])
def test_a_file_for_each_direction(read, profile):
    forward = RECORDS["src"] < RECORDS["dst"]
    expected = rows(read(RECORDS, profile=profile))
    extraction = read(RECORDS[~forward], RECORDS[forward], profile=profile)
    assert rows(extraction).equals(expected)
    assert "1 capture overlapped an earlier one, and all were merged by time." in extraction.report.notes()


@pytest.mark.parametrize("profile", ["sensor", "rtiot2022"])
@pytest.mark.parametrize(
    "files",
    [
        (RECORDS, gzip.compress(FILE_HEADER + RECORDS.tobytes(), 1, mtime=0)),
        (RECORDS[:25_000], RECORDS),
        (RECORDS[:9000], RECORDS[9000:], RECORDS),
        (RECORDS[15_000:], RECORDS[:30_000], RECORDS[::3]),
    ],
    ids=["compressed copy", "grown", "parts and whole", "overlapping"],
)
def test_a_frame_in_several_files_counts_once(read, files, profile):
    expected = rows(read(RECORDS, profile=profile))
    extraction = read(*files, profile=profile)
    assert rows(extraction).equals(expected)
    repeated = sum(source.frames for source in extraction.inputs) - len(RECORDS)
    assert f"Skipped {repeated:,} frames: in another of the captures too." in extraction.report.notes()


def test_a_copy_counts_once_after_the_clock_has_jumped_back(read):
    jumping = np.concatenate([RECORDS[35_000:], RECORDS[:35_000]], dtype=RECORDS.dtype)
    jumping["seconds"][5000:] -= 3000
    expected = rows(read(jumping))
    assert rows(read(jumping, jumping)).equals(expected)


def test_frames_of_one_moment_are_not_taken_for_copies(read):
    one, other = frames([(0, udp()), (0, udp())])
    flows = table(read(pcap([one, one]), pcap([one, other]), keep_duplicates=True))
    assert flows["fwd_packets"].to_list() == [3]


def test_a_flow_names_the_file_that_it_began_in(read):
    files = [RECORDS[RECORDS["src_port"] + RECORDS["dst_port"] & 1 == n] for n in range(2)]
    extraction = read(*files)
    flows = pl.concat(extraction)
    names = pl.Series([int(source.path.name) for source in extraction.inputs]).gather(flows["input"])
    assert (names == (flows["src_port"] + flows["dst_port"]) % 2).all()


def test_more_small_files_overlap_than_can_be_open(read):
    expected = rows(read(RECORDS))
    extraction = read(*(RECORDS[n::300] for n in range(300)))
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 100, limits[1]))  # noqa: PTH208
    try:
        assert rows(extraction).equals(expected)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def test_an_empty_file_among_others_is_passed_over(read):
    extraction = read(pcap(frames(TALKS)), b"")
    assert table(extraction).height == 6
    assert "Passed over 1 file" in extraction.report.notes()[1]


@pytest.mark.parametrize("engine", ["native", "scapy"])
@pytest.mark.parametrize("chunk", [200, 1 << 20])
def test_interfaces_that_were_written_in_turns(read, monkeypatch, engine, chunk):
    monkeypatch.setattr(native, "CHUNK", chunk)
    requests = frames([(t, packet) for t, packet in TALKS if packet.dport == 80])
    replies = frames([(t, packet) for t, packet in TALKS if packet.sport == 80], link_type=101)
    expected = rows(read(pcap(frames(TALKS))))
    extraction = read(pcapng([requests[0], *replies, *requests[1:]]), engine=engine)
    assert rows(extraction).equals(expected)
    assert extraction.report.late_packets == 0


def test_sorting_interfaces_holds_a_bounded_amount(read, monkeypatch):
    monkeypatch.setattr(native, "CHUNK", 1000)
    monkeypatch.setattr(timing, "MOST_HELD_BYTES", 5000)
    (source,) = read(pcapng(frames([(0, udp())], link_type=101) + frames([(0, udp())]) * 900)).inputs
    sizes = [len(batch.records) for batch in timing.in_order(native.read(source), source)]
    assert sum(sizes) == 901 and max(sizes) < 100


@pytest.mark.parametrize(("engine", "chunk"), [("native", 90), ("native", 1 << 20), ("scapy", 90)])
@pytest.mark.parametrize("stray_us", [0, 4_000_000_000_000_000])
def test_a_stray_time_ends_no_flow(read, monkeypatch, engine, chunk, stray_us):
    monkeypatch.setattr(native, "CHUNK", chunk)
    clean, damaged = frames(TALKS), frames(TALKS)
    for place in (9, 11, 30):
        clean[place], damaged[place] = ((t, *clean[place][1:]) for t in (clean[place - 1][0], stray_us))
    expected = rows(read(pcap(clean)))
    extraction = read(pcap(damaged), engine=engine)
    assert rows(extraction).equals(expected)
    assert extraction.report.notes()[1:] == ["Gave 3 frames with a stray time that of the frame before."]
