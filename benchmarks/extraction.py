"""`flowcert extract` against NFStream's own statistics, each as a whole process, and its memory."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import typer

from benchmarks.traffic import FILE_HEADER, conversations, times_of

FLOWCERT = str(Path(sys.executable).with_name("flowcert"))
NFSTREAM = """
import sys
from nfstream import NFStreamer
for _ in NFStreamer(sys.argv[1], statistical_analysis=True, n_dissections=0):
    pass
"""
PROFILES = ("sensor", "rtiot2022", "cic2018")
PACKETS, FLOWS = 3_000_000, 100_000


def run(*command: str | Path) -> tuple[float, float]:
    """Return a command's seconds, and its peak memory in MB."""
    started = time.perf_counter()
    # A child's peak starts at its parent's, so a small process in between does the measuring.
    report = (
        "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, capture_output=True); "
    )
    report += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    kilobytes = subprocess.check_output([sys.executable, "-SIc", report, *command])
    return time.perf_counter() - started, int(kilobytes) / 1024


def extract(capture: Path, profile: str = "sensor", suffix: str = ".parquet") -> tuple[float, float]:
    return run(FLOWCERT, "extract", capture, "--profile", profile, "-o", capture.with_suffix(suffix))


def seconds(capture: Path, profile: str = "sensor", suffix: str = ".parquet") -> float:
    return sorted(extract(capture, profile, suffix)[0] for _ in range(3))[1]


def compare(name: str, capture: Path) -> None:
    """NFStream runs without a plugin, dissection or output, on as many cores as it chooses."""
    theirs = run(sys.executable, "-c", NFSTREAM, capture)[0]
    ours = [seconds(capture, profile) for profile in PROFILES]
    cells = [name, f"{theirs:.1f} s", *(f"{each:.2f} s ({theirs / each:.1f}×)" for each in ours)]
    print(f"| {' | '.join(cells)} |", flush=True)


def write(capture: Path, records: np.ndarray, times: int = 1) -> Path:
    """Write the records, and then again and again, each time later."""
    with capture.open("wb") as file:
        file.write(FILE_HEADER)
        for _ in range(times):
            records.tofile(file)
            records["seconds"] += np.ptp(records["seconds"]) + 1
    return capture


def write_with_payload(capture: Path, records: np.ndarray) -> Path:
    headers = int(records["captured"][0])
    records["captured"] = records["length"]
    with capture.open("wb") as file:
        file.write(FILE_HEADER)
        for record, length in zip(
            records.view(f"V{records.itemsize}").tolist(), records["length"].tolist(), strict=True
        ):
            file.write(record + bytes(length - headers))
    return capture


def flood(packets: int) -> np.ndarray:
    """SYNs from spoofed sources, 100,000 a second."""
    records = np.repeat(conversations(6, 1)[:1], packets)
    records["src"] = np.random.default_rng(0).integers(1 << 32, size=packets)
    records["seconds"], records["microseconds"] = np.divmod(
        times_of(records) + 10 * np.arange(packets), 10**6
    )
    return records


def main() -> None:
    """Print the figures of docs/performance.md."""
    with tempfile.TemporaryDirectory() as folder:
        capture = Path(folder, "traffic.pcap")
        os.environ["NUMBA_CACHE_DIR"] = folder
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each run would compile the sources too.
        write(capture, conversations(6, 1))
        first = extract(capture)[0]
        print(f"Six packets: {first:.1f} s the first time, and then {seconds(capture):.2f} s")
        extract(capture, "cic2018")  # Compiles the rest.

        print(f"| Capture | NFStream | {' | '.join(f'`{profile}`' for profile in PROFILES)} |")
        compare("3 million packets in 1,000 flows", write(capture, conversations(PACKETS, 1000)))
        compare(
            "1 million with their payloads, in 30,000 flows",
            write_with_payload(capture, conversations(10**6, 30_000)),
        )
        compare("A flood of 200,000 SYNs, each a flow", write(capture, flood(200_000)))
        compare("3 million packets in 100,000 flows", write(capture, conversations(PACKETS, FLOWS)))
        print(
            *(f"{suffix}: {seconds(capture, suffix=suffix):.2f} s" for suffix in (".csv", ".jsonl")), sep=", "
        )

        print(f"Memory on the last: {extract(capture)[1]:.0f} MB")
        taken, peak = extract(write(capture, conversations(PACKETS, FLOWS), times=10))
        print(f"Ten times as long: {taken:.1f} s, {peak:.0f} MB")
        write(capture, flood(1_200_000))
        for profile in PROFILES[:2]:
            print(f"A flood that fills every table, {profile}: {extract(capture, profile)[1]:.0f} MB")


if __name__ == "__main__":
    typer.run(main)
