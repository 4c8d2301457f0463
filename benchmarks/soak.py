"""Runs the daemon on a four-thread ring for half an hour, with a spell of overload, and reports how it held.

    python -m benchmarks.soak [--minutes 30] [--rate 100] [--overload 5]

In the spell, flows come at that many times the pace of the certifier, which is measured first.
A scan from a new address is written every 20 seconds, and timed until its certified EVE event. A SQL
client stays connected throughout. The exit status is 1 if a bound was broken.
"""

import argparse
import os
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass, field
from ipaddress import IPv4Address
from pathlib import Path
from statistics import mean, median
from threading import Event, Thread

import numpy as np
import polars as pl

from benchmarks.daemon import Daemon
from benchmarks.ring import Ring
from benchmarks.traffic import conversations, scan, times_of, write_capture
from extractors.extraction import Extraction
from sensor.models import ChosenModel
from sensor.settings import load_settings
from storage.space import on_disk

_PACKETS_A_FLOW, _SAMPLE = 12, 5000
_SCAN_EVERY_S, _SAMPLE_EVERY_S = 20, 10
_FIRST_SCANNER = int(IPv4Address("198.18.0.1"))
_LONGEST_DELAY_S, _MOST_GROWTH = 60, 1.05


@dataclass
class Run:
    """Times are seconds since `began`."""

    options: argparse.Namespace
    capacity: float
    began: float = field(default_factory=time.time)
    scans: dict[str, float] = field(default_factory=dict)
    delays: dict[str, float] = field(default_factory=dict)
    samples: list[dict[str, float]] = field(default_factory=list)
    largest_store: int = 0
    packets: int = 0
    spell_flows: int = 0

    @property
    def now(self) -> float:
        return time.time() - self.began

    @property
    def spell(self) -> range:
        start = int(self.options.minutes * 10)
        return range(start, start + self.options.spell_seconds)

    def paces(self, period: range) -> list[float]:
        """The flows certified a second, from each sample to the next."""
        samples = [each for each in self.samples if int(each["second"]) in period]
        done = [
            each["flows_total"] - each["skipped_flows_total"] - each["stored_flows pending"]
            for each in samples
        ]
        return list(np.diff(done) / np.diff([each["second"] for each in samples]))


def certifier_capacity(folder: Path) -> float:
    """The flows of this traffic that one thread certifies in a second."""
    os.environ["OMP_NUM_THREADS"] = "1"
    write_capture(folder / "sample.pcap", _PACKETS_A_FLOW * _SAMPLE, _SAMPLE)
    flows, certifier = (
        pl.concat(Extraction(folder / "sample.pcap")),
        ChosenModel.of(load_settings()).certifier,
    )
    certifier.certify(flows.head(10))
    began = time.monotonic()
    certifier.certify(flows)
    return len(flows) / (time.monotonic() - began)


def write_traffic(run: Run, ring: Ring, over: Event) -> None:
    """Write each second's packets as that second ends."""
    ahead, seconds = conversations(_PACKETS_A_FLOW, 1)[:0], int(run.options.minutes * 60)
    for second in range(seconds):
        start_us = int((run.began + second) * 1e6)
        rate = run.options.rate
        if second in run.spell:
            rate = int(run.options.overload * max([run.capacity, *run.paces(range(second - 30, second))]))
            run.spell_flows += rate
        parts = [ahead, conversations(_PACKETS_A_FLOW * rate, rate, second, start_us, rate)]
        if second % _SCAN_EVERY_S == 0 and second < seconds - _LONGEST_DELAY_S:
            parts.append(scan(source := _FIRST_SCANNER + second, 200, start_us))
            run.scans[str(IPv4Address(source))] = second
        ahead = np.concatenate(parts, dtype=ahead.dtype)
        ahead = ahead[times_of(ahead).argsort(kind="stable")]
        due, ahead = np.split(ahead, [times_of(ahead).searchsorted(start_us + 1_000_000)])
        if over.wait(second + 1 - run.now):
            return
        ring.write(due)
        run.packets += len(due)


def observe(run: Run, daemon: Daemon, client: sqlite3.Connection) -> None:
    if run.now >= len(run.samples) * _SAMPLE_EVERY_S:
        client.execute("SELECT label, count(*) FROM incidents GROUP BY label").fetchall()
        run.samples.append(daemon.metrics() | {"second": run.now})
    run.largest_store = max(run.largest_store, sum(on_disk(daemon.folder / "flowcert.db")))
    for event in daemon.events():
        if event["src_ip"] in run.scans and event["alert"]["metadata"]["status"] == ["certified"]:
            run.delays.setdefault(event["src_ip"], run.now - run.scans[event["src_ip"]])


def report(run: Run, last: dict[str, float]) -> bool:
    """Print the figures, and say whether they are within their bounds."""
    cap, second, length = run.options.max_megabytes, pl.col("second"), run.options.minutes * 60
    samples = pl.DataFrame(run.samples, infer_schema_length=None).with_columns(
        memory=(pl.col("process_resident_memory_bytes") + pl.col("certifier_process_resident_memory_bytes"))
        / 1e6,
    )
    thirds = [
        samples.filter(second.is_between(length * n / 3, length * (n + 1) / 3))["memory"] for n in range(3)
    ]
    memory = [median(third) for third in thirds]
    pace = mean(run.paces(range(run.spell.start + 20, run.spell.stop + 15)))  # Flows take time to end.
    rate = run.spell_flows / len(run.spell)
    print(f"{run.packets:,} packets written, {last['packets']:,} read, {last['flows']:,} flows stored")
    print(f"files lost {last['lost_files']}, flows skipped {samples['skipped_flows_total'][-1]:,.0f}")
    print(f"spell: {rate:,.0f} flows/s, {rate / pace:.1f} x the {pace:,.0f} certified")
    print(f"longest backlog {max(samples['stored_flows pending']):,.0f} flows")
    print(
        "memory, median of each third:",
        *(f"{each:,.0f}" for each in memory),
        f"MB; peak {max(samples['memory']):,.0f}",
    )
    print(f"store with its log: at most {run.largest_store / 1e6:.1f} MB, for a cap of {cap}")
    print(f"flows removed for size {samples['removed_flows_total size'][-1]:,.0f}")
    for name, wanted in (("outside the spell", False), ("in the spell", True)):
        delays = [delay for source, delay in run.delays.items() if (run.scans[source] in run.spell) == wanted]
        print(
            f"delay {name}: {len(delays)} scans, median {median(delays):.1f} s, longest {max(delays):.1f} s"
        )
    bounds = {
        "every packet is read": last["packets"] == run.packets,
        "every scan is certified": run.delays.keys() == run.scans.keys(),
        "the delay is bounded": max(run.delays.values()) <= _LONGEST_DELAY_S,
        "the store keeps its cap": run.largest_store <= cap * 1e6,
        "memory is flat": memory[2] <= _MOST_GROWTH * memory[1],
    }
    for bound, holds in bounds.items():
        print("ok    " if holds else "BROKEN", bound)
    return all(bounds.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    defaults = {"minutes": 30, "rate": 100, "overload": 5, "spell-seconds": 120, "max-megabytes": 300}
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--samples", type=Path, help="write the metrics, every 10 s, to this CSV file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="flowcert-soak-") as name:
        folder, over = Path(name), Event()
        ring, capacity = Ring(folder / "ring"), certifier_capacity(folder)
        with Daemon(
            folder, watch="ring", max_size=f"{options.max_megabytes}MB", max_backlog=20_000
        ) as daemon:
            daemon.wait_for("started")
            run = Run(options, capacity)
            writer = Thread(target=write_traffic, args=[run, ring, over])
            with closing(sqlite3.connect(folder / "flowcert.db")) as client:
                writer.start()
                try:
                    while writer.is_alive():
                        observe(run, daemon, client)
                        time.sleep(0.25)
                finally:
                    over.set()
            daemon.stop()
            last = daemon.wait_for("stopped")
    if options.samples:
        pl.DataFrame(run.samples, infer_schema_length=None).write_csv(options.samples)
    sys.exit(not report(run, last))


if __name__ == "__main__":
    main()
