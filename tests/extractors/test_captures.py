import bz2
import gzip
import hashlib
import lzma
import struct
import tracemalloc

import lz4.frame
import pytest
import zstandard

from extractors.captures.compression import BrokenCompressionError, decompressed
from extractors.errors import ExtractionError
from extractors.extraction import Extraction
from tests.extractors.factories import block, conversation, frames, pcap, pcapng, table

TALKS = [step for n in range(4) for step in conversation(n, ports=(40_000 + n, 80))]
FRAMES = frames(TALKS)
COMPRESSORS = [gzip.compress, bz2.compress, lzma.compress, zstandard.compress, lz4.frame.compress]


@pytest.fixture(params=["native", "scapy"])
def read(request, tmp_path):
    def extraction(content):
        path = tmp_path / "capture.pcap"
        path.write_bytes(content)
        return Extraction(path, engine=request.param, max_flows=64)

    return extraction


FILES = {
    "big-endian": pcap(FRAMES, ">"),
    "nanoseconds": pcap(FRAMES, nano=True),
    "big-endian nanoseconds": pcap(FRAMES, ">", nano=True),
    "pcapng": pcapng(FRAMES),
    "pcapng with a binary clock": pcapng(FRAMES, ">", resolution=0x80 | 30),
    "pcapng with a clock offset": pcapng(FRAMES, resolution=12, offset_s=1_700_000_000),
    "interfaces": pcapng([*FRAMES[:5], *frames(TALKS[5:20], link_type=101), *FRAMES[20:]]),
    "sections": pcapng(frames(TALKS[:9], link_type=101), resolution=9) + pcapng(FRAMES[9:], ">", 3),
    "joined with cat": pcap(FRAMES[:9]) + pcapng(FRAMES[9:20]) + pcap(FRAMES[20:], ">"),
    "padded with zeros": pcap(FRAMES) + bytes(64),
}


@pytest.mark.parametrize("kind", FILES)
def test_every_kind_of_file_gives_the_same_table(read, kind):
    expected = table(read(pcap(FRAMES)))
    extraction = read(FILES[kind])
    assert table(extraction).equals(expected)
    assert extraction.report.notes() == ["Read 32 frames into 4 flows."]


def test_simple_and_old_packet_blocks(read):
    time_us, _, length, data = FRAMES[1]
    old = block(2, struct.pack("<HH4I", 0, 7, *divmod(time_us, 1 << 32), length, length) + data)
    simple = block(3, struct.pack("<I", FRAMES[2][2]) + FRAMES[2][3])
    flows = table(read(pcapng(FRAMES[:1]) + old + simple))
    assert flows.select("fwd_packets", "bwd_packets", "duration").rows() == [(2, 1, 0.01)]


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_compressed_files_of_several_members(read, compress):
    whole = pcap(FRAMES)
    assert table(read(compress(whole[:999]) + compress(whole[999:]))).equals(table(read(whole)))


@pytest.mark.parametrize("compress", COMPRESSORS)
def test_a_compressed_file_that_is_cut_keeps_what_came_before(read, compress):
    extraction = read(compress(pcap(FRAMES[:16])) + compress(pcap(FRAMES[16:]))[:14])
    assert table(extraction).height == 2
    assert "damaged or cut short" in extraction.report.notes()[1]


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress, lz4.frame.compress])
def test_decompression_is_bounded(compress):
    bomb = compress(bytes(1 << 27))
    tracemalloc.start()
    size = sum(map(len, decompressed([bomb])))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert size == 1 << 27 and peak < size * 0.75


def test_a_decompression_bomb_is_given_up():
    packed = zstandard.compress(bytes(1 << 24)) * 99
    with pytest.raises(BrokenCompressionError, match="4,096 times its size"):
        sum(map(len, decompressed([packed])))


def test_a_long_stretch_without_frames_ends_a_file(tmp_path):
    (path := tmp_path / "bomb").write_bytes(gzip.compress(pcap(FRAMES)) + gzip.compress(bytes(1 << 22)) * 999)
    extraction = Extraction(path)
    assert table(extraction).height == 4
    assert "has no frame in the 64 MiB before" in extraction.report.notes()[1]


@pytest.mark.parametrize(("write", "trailer"), [(pcap, 0), (pcapng, 24)])
@pytest.mark.parametrize("into", [3, 14, 40])
def test_a_file_cut_in_mid_packet_keeps_the_whole_ones(read, write, trailer, into):
    end = len(write(FRAMES[:20])) - trailer
    extraction = read(write(FRAMES)[: end + into])
    assert table(extraction).select("fwd_packets", "bwd_packets").to_numpy().sum() == 20
    assert f"ends in the middle of the record at byte {end:,}" in extraction.report.notes()[1]


@pytest.mark.parametrize("write", [pcap, pcapng])
def test_damage_ends_a_file_and_says_where(read, write):
    extraction = read(write(FRAMES[:8]) + b"\xee" * 200)
    assert table(extraction).height == 1
    assert f"is damaged at byte {len(write(FRAMES[:8])):,}" in extraction.report.notes()[1]


@pytest.mark.parametrize("write", [pcap, pcapng])
def test_a_capture_without_packets_gives_an_empty_table_with_all_columns(read, write):
    empty = table(read(write([])))
    assert empty.is_empty() and empty.schema == table(read(write(FRAMES))).schema


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"a,b\n1,2\n", "is not a pcap or pcapng capture"),
        (gzip.compress(b"some text", mtime=0), "is not a pcap or pcapng capture"),
        (b"\x1f\x8b" + bytes(30), "has compressed data that is damaged"),
    ],
)
def test_what_is_no_capture_is_refused_before_any_work(read, content, message):
    with pytest.raises(ExtractionError, match=f"capture.pcap {message}"):
        read(content)


def test_a_folder_is_one_stream_in_the_order_of_time(read, tmp_path):
    expected = table(read(pcap(FRAMES)))
    (folder := tmp_path / "ring").mkdir()
    for name, content in {
        "c": pcap(FRAMES[:5]),
        "a": gzip.compress(pcapng(FRAMES[5:21])),
        "b": pcap(FRAMES[21:]),
        "notes.txt": b"Some notes.",
    }.items():
        (folder / name).write_bytes(content)
    extraction = Extraction([folder, folder / "b"])
    assert table(extraction).equals(expected)
    assert extraction.report.notes()[1].endswith(f"no readable capture: {folder / 'notes.txt'}.")
    first = extraction.inputs[0]
    assert [(each.path.name, each.frames) for each in extraction.inputs] == [("c", 5), ("a", 16), ("b", 11)]
    assert first.sha256 == hashlib.sha256(pcap(FRAMES[:5])).hexdigest()
    assert (first.last_seen - first.first_seen).total_seconds() == 0.04


def test_a_missing_file_and_an_empty_folder_are_refused(tmp_path):
    with pytest.raises(ExtractionError, match="gone does not exist"):
        Extraction(tmp_path / "gone")
    with pytest.raises(ExtractionError, match="holds no pcap or pcapng capture"):
        Extraction(tmp_path)
