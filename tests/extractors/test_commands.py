import gzip
import io
import json
import signal
import sys
from pathlib import Path

import polars as pl
import pytest

from extractors.errors import ExtractionError
from extractors.profiles import PROFILES
from extractors.reference import reference
from extractors.writing import SUFFIXES, write_table
from sensor.cli import main
from tests.extractors.factories import conversation, frames, pcap, udp

CAPTURE = pcap(frames([*conversation(), *conversation(1, ports=(40_001, 22))]))
READERS = {".csv": pl.read_csv, ".parquet": pl.read_parquet, ".jsonl": pl.read_ndjson}


@pytest.fixture
def flowcert(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.pcap").write_bytes(CAPTURE)

    def run(command):
        with pytest.raises(SystemExit) as leaving:
            main(command.split())
        return leaving.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("profile", PROFILES)
def test_extract_writes_each_profile_in_each_format(flowcert, profile, suffix):
    code, out, notes = flowcert(f"extract a.pcap --profile {profile} -o flows{suffix}")
    written = READERS[suffix](f"flows{suffix}")
    assert (code, out, notes) == (0, "", f"Read 16 frames into {written.height} flows.\n")
    assert written.height == (4 if profile == "cic2018" else 2)
    assert set(PROFILES[profile].names) <= set(written.columns)
    assert ("community_id" in written.columns) == ((profile, suffix) != ("cic2018", ".csv"))


def test_extract_works_in_a_pipe(flowcert, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CAPTURE))))
    piped = flowcert("extract - -o -")
    assert piped == flowcert("extract a.pcap -o -")
    assert pl.read_csv(piped[1].encode())["first_seen"][0] == "2023-11-14T22:13:20.000000Z"


@pytest.mark.parametrize("presses", [1, 2])
def test_ctrl_c_keeps_what_came_down_a_pipe_unless_it_is_repeated(flowcert, monkeypatch, presses):
    class Interrupted(io.BytesIO):
        def read(self, size=-1):
            for _ in range(presses * (not self.tell())):
                signal.raise_signal(signal.SIGINT)
            return super().read(size)

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Interrupted(CAPTURE)))
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        code, _, notes = flowcert("extract - -o flows.parquet")
    finally:
        signal.signal(signal.SIGINT, usual)
    assert "Press Ctrl-C again" in notes
    assert (code, Path("flows.parquet").exists()) == ((0, True) if presses == 1 else (130, False))


def test_the_flow_table_has_the_size_asked_for(flowcert):
    Path("a.pcap").write_bytes(pcap(frames([(0, udp()), (1, udp(ports=(1, 2)))])))
    assert "The flow table was full" in flowcert("extract a.pcap -o x.csv --max-flows 1")[2]


def test_the_community_seed_is_a_flag_and_a_setting(flowcert, monkeypatch):
    plain, seeded = flowcert("extract a.pcap -o -"), flowcert("extract a.pcap -o - --community-seed 7")
    monkeypatch.setenv("FLOWCERT_COMMUNITY_SEED", "7")
    assert flowcert("extract a.pcap -o -") == seeded != plain


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("extract gone.pcap -o x.csv", "gone.pcap does not exist"),
        ("extract a.pcap -o x.xlsx", "x.xlsx: the name must end in .csv, .parquet or .jsonl"),
        ("extract a.pcap -o gone/x.parquet", "gone/x.parquet cannot be written: No such file or directory"),
        ("extract a.pcap -o a.pcap/x.csv", "a.pcap/x.csv cannot be written: Not a directory"),
        ("extract a.pcap -o x.csv --engine zeek", "there is no engine 'zeek': choose from native,"),
        ("features --profile cic", "there is no profile 'cic': choose from sensor,"),
    ],
)
def test_a_mistake_gets_one_line(flowcert, command, message):
    code, _, error = flowcert(command)
    assert code == 1 and error.startswith(f"flowcert: {message}") and error.count("\n") == 1
    assert [path.name for path in Path().iterdir()] == ["a.pcap"]


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_failure_half_way_leaves_the_old_file(tmp_path, suffix):
    def batches():
        yield from [pl.DataFrame({"n": [1]})] * 2
        raise ExtractionError("half way")

    (path := tmp_path / f"flows{suffix}").write_text("old")
    with pytest.raises(ExtractionError, match=r"^half way$"):
        write_table(batches(), path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"
    write_table([pl.DataFrame({"n": [n]}) for n in range(3)], path)
    assert READERS[suffix](path)["n"].to_list() == [0, 1, 2]


def test_text_from_the_wire_is_no_formula_in_a_spreadsheet(tmp_path):
    names = ["=cmd()", " @x", "a\x1b[2Jb", "shop.example", None]
    write_table([pl.DataFrame({"n": 1, "server_name": names})], tmp_path / "x.csv")
    written = pl.read_csv(tmp_path / "x.csv")["server_name"].to_list()
    assert written == ["'=cmd()", "' @x", "a?[2Jb", "shop.example", None]


@pytest.mark.parametrize("profile", PROFILES)
def test_features_lists_each_with_a_tag_and_a_reason(flowcert, profile):
    listed = [
        json.loads(line) for line in flowcert(f"features --profile {profile} --format json")[1].splitlines()
    ]
    assert [row["name"] for row in listed] == PROFILES[profile].names
    assert len({row["name"] for row in listed}) == len(listed)
    assert all(row["tag"] in ("DC", "IC", "UC") and row["reason"] and row["formula"] for row in listed)
    assert listed[-1]["name"] in flowcert(f"features --profile {profile}")[1]


def test_the_feature_reference_is_current():
    written = (Path(__file__).parents[2] / "docs/features.md").read_text(encoding="utf-8")
    assert written == reference(), "run: python -m extractors.reference > docs/features.md"
