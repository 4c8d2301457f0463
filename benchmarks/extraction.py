"""`flowcert extract` against NFStream's own statistics, each as a whole process, and its memory."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import typer

from benchmarks.traffic import write_capture

FLOWCERT = str(Path(sys.executable).with_name("flowcert"))
NFSTREAM = """
import sys
from nfstream import NFStreamer
for _ in NFStreamer(sys.argv[1], statistical_analysis=True, n_dissections=0, n_meters=int(sys.argv[2])):
    pass
"""
PROFILES = ("sensor", "cic2018", "rtiot2022")
FILE_HEADER, RECORD = 24, 70
SOURCE_ADDRESS, FLAGS = slice(42, 46), 63

app = typer.Typer()


def run(*command: str | Path) -> tuple[float, float]:
    """Return a command's seconds, and its peak memory in MB."""
    started = time.perf_counter()
    # A child's peak starts at its parent's, so a small process in between does the measuring.
    report = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=2); "
    report += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    kilobytes = subprocess.check_output([sys.executable, "-SIc", report, *command])
    return time.perf_counter() - started, int(kilobytes) / 1024


def extract(capture: Path, profile: str = "sensor") -> tuple[float, float]:
    return run(FLOWCERT, "extract", capture, "--profile", profile, "-o", capture.with_suffix(".parquet"))


@app.command()
def speed(packets: int = 3_000_000, flows: int = 100_000) -> None:
    """NFStream runs without a plugin, dissection or output, with each number of meters."""
    with tempfile.TemporaryDirectory() as folder:
        capture = Path(folder, "traffic.pcap")
        write_capture(capture, packets, flows)
        meters = range(1, len(os.sched_getaffinity(0)) + 1)
        theirs = min(run(sys.executable, "-c", NFSTREAM, capture, str(n))[0] for n in meters)
        print(f"{packets:,} packets in {flows:,} flows. NFStream at its best: {theirs:.2f} s")
        for profile in PROFILES:
            extract(capture, profile)  # The first run ever compiles.
            ours = sorted(extract(capture, profile)[0] for _ in range(3))[1]
            print(f"{profile}: {ours:.2f} s, {theirs / ours:.1f}× as fast")


@app.command()
def memory(packets: int = 3_000_000, flows: int = 100_000) -> None:
    """Peak memory on a capture, on one ten times as long, and on a flood from spoofed sources."""
    with tempfile.TemporaryDirectory() as folder:
        capture = Path(folder, "traffic.pcap")
        write_capture(capture, packets, flows)
        header = capture.read_bytes()[:FILE_HEADER]
        records = np.fromfile(capture, np.uint8, offset=FILE_HEADER).reshape(-1, RECORD)
        seconds = records[:, :4].view("<u4")
        print(f"{packets:,} packets: {extract(capture)[1]:.0f} MB")
        with capture.open("ab") as file:
            for _ in range(9):
                seconds += seconds.max() - seconds.min() + 1
                records.tofile(file)
        print(f"{10 * packets:,} packets: {extract(capture)[1]:.0f} MB")
        seconds[:] = seconds.min()
        records[:, 4:8].view("<u4")[:, 0] = np.arange(packets) * 1_000_000 // packets
        records[:, FLAGS] = 0x02
        records[:, SOURCE_ADDRESS] = np.random.default_rng(0).integers(256, size=(packets, 4))
        capture.write_bytes(header + records.tobytes())
        for profile in PROFILES:
            print(f"{packets:,} spoofed SYNs in a second, {profile}: {extract(capture, profile)[1]:.0f} MB")


if __name__ == "__main__":
    app()
