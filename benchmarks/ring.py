"""A ring of capture files as Suricata's pcap-log writes it in multi mode: a series for each thread."""

from collections import deque
from pathlib import Path

import numpy as np

from benchmarks.traffic import FILE_HEADER


class Ring:
    """Each thread rotates at `limit` bytes and keeps `files` files. A flow stays with one thread."""

    def __init__(self, folder: Path, threads: int = 4, limit: int = 4_000_000, files: int = 20) -> None:
        folder.mkdir(exist_ok=True)
        self._folder = folder
        self._limit = limit
        self._files = files
        self._series: list[deque[Path]] = [deque() for _ in range(threads)]

    def write(self, records: np.ndarray, thread: int | None = None) -> None:
        """Append records: every thread's share of them, or only one's."""
        threads = (records["src_port"] ^ records["dst_port"]) % len(self._series)
        for number, series in enumerate(self._series):
            if thread in (None, number) and len(own := records[threads == number]):
                if not series or series[-1].stat().st_size >= self._limit:
                    name = f"log.pcap.{number + 1}.{own['seconds'][0]}.{own['microseconds'][0]}"
                    series.append(self._folder / name)
                    series[-1].write_bytes(FILE_HEADER)
                if len(series) > self._files:
                    series.popleft().unlink()
                with series[-1].open("ab") as file:
                    file.write(own.tobytes())
