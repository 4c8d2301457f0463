"""`flowcert ingest --no-certify` against NFStream's extraction alone, each as a whole process."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import typer

from benchmarks.traffic import write_capture
from sensor.cli.ingest import DEMO_CAPTURE

FLOWCERT = str(Path(sys.executable).with_name("flowcert"))
NFSTREAM = """
import sys
from nfstream import NFStreamer
print(sum(1 for _ in NFStreamer(sys.argv[1], statistical_analysis=True)), "flows")
"""


def seconds(*command: str | Path) -> float:
    started = time.perf_counter()
    subprocess.run(command, check=True, stdout=sys.stderr)
    return time.perf_counter() - started


def main(packets: int = 3_000_000, flows: int = 100_000) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        capture = folder / "traffic.pcap"
        write_capture(capture, packets, flows)
        # The first run ever compiles the extractor and may fetch the base model.
        seconds(FLOWCERT, "ingest", DEMO_CAPTURE, "--no-certify", "--db", folder / "warm.db")
        ours = seconds(FLOWCERT, "ingest", capture, "--no-certify", "--db", folder / "timed.db")
        theirs = seconds(sys.executable, "-c", NFSTREAM, capture)
    print(f"{packets:,} packets in {flows:,} flows")
    print(f"flowcert extracts, classifies and stores them in {ours:.1f} s")
    print(f"NFStream extracts them in {theirs:.1f} s: {theirs / ours:.2f}× as long")


if __name__ == "__main__":
    typer.run(main)
