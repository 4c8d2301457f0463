"""Frames from a network interface. Each engine is a process that prints pcap and reports its drops."""

import fcntl
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import deque
from contextlib import suppress
from threading import Event, Thread

from extractors.captures.parser import CaptureParser
from extractors.errors import ExtractionError
from extractors.frames import Frames

SNAP_LENGTH = 256  # The headers, through tunnels. Sizes are read from those.
BUFFER_BYTES = 32 << 20
DELAY_S = 1.5  # libpcap hands over a block of packets that is not full after a second.

_PIPE_BYTES = 1 << 20
_MOST_HELD_BYTES = 128 << 20
_START_S = 60
_DROPS = re.compile(r'(\d+) packets? dropped by kernel|"packets_dropped_filtered_by_kernel": (\d+)')


class Capture:
    """One run of an engine. A thread drains its pipe, so that a busy reader costs no packets."""

    def __init__(self, interface: str, engine: str, bpf_filter: str | None = None) -> None:
        self.dropped = 0
        self._name = f"cannot capture on {interface}"
        self._engine = engine
        self._last_words = ""
        self._ended = False
        self._listening = Event()
        self._pieces: deque[bytes] = deque()
        self._read_bytes = self._parsed_bytes = 0
        self._batches = CaptureParser().stream(iter(self._next_piece, None))
        command, pipe = _command(interface, engine, bpf_filter), subprocess.PIPE
        self._process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, process_group=0
        )
        # If this process is killed, that input ends, and the engine does not go on capturing.
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", "trap '' TERM; read _; kill -s KILL 0"],
            stdin=pipe,
            process_group=self._process.pid,
        )
        self._threads = [Thread(target=each, daemon=True) for each in (self._drain, self._hear)]
        for thread in self._threads:
            thread.start()
        self._listening.wait(_START_S)
        if not self._listening.is_set() or self._ended:
            self.close()
            raise self.failure()

    @property
    def held_bytes(self) -> int:
        return self._read_bytes - self._parsed_bytes

    @property
    def is_over(self) -> bool:
        """Whether the engine has ended, and all that it printed has been read."""
        return not self._threads[0].is_alive() and not self._pieces

    def read(self) -> Frames | None:
        """The next frames, or None if there are none yet."""
        return next(self._batches) if self._pieces else None

    def ask_for_drops(self) -> None:
        """Have `dropped` brought up to date. The other engines report unasked."""
        if self._engine == "native":
            self._process.send_signal(signal.SIGUSR1)

    def failure(self) -> ExtractionError:
        hint = " (that takes CAP_NET_RAW)" if re.search("permi|activate source", self._last_words) else ""
        return ExtractionError(f"{self._name}: {self._last_words or 'the engine has ended'}{hint}")

    def close(self) -> None:
        """End the engine. What it has printed can still be read."""
        if self._watchdog.returncode is not None:
            return
        os.killpg(self._process.pid, signal.SIGTERM)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        os.killpg(self._process.pid, signal.SIGKILL)
        self._watchdog.communicate()
        self._process.wait()
        for thread in self._threads:
            thread.join(1)

    def _next_piece(self) -> bytes:
        gathered = bytearray()
        while self._pieces and len(gathered) < _PIPE_BYTES:
            gathered += self._pieces.popleft()
        self._parsed_bytes += len(gathered)
        return bytes(gathered)

    def _drain(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            with suppress(OSError):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
            while piece := os.read(pipe.fileno(), _PIPE_BYTES):
                self._pieces.append(piece)
                self._read_bytes += len(piece)
                time.sleep(0.005)  # The engines write each packet by itself.
                while self.held_bytes > _MOST_HELD_BYTES:  # Now the kernel drops, and counts.
                    time.sleep(0.05)

    def _hear(self) -> None:
        assert self._process.stderr
        with self._process.stderr as pipe:
            for line in (each.decode(errors="replace").strip() for each in pipe):
                if counted := _DROPS.search(line):
                    self.dropped = int(counted[1] or counted[2])
                if counted or "listening on" in line:
                    self._listening.set()
                elif line and not line.startswith("(") and not re.match(r"\d+ packet", line):
                    self._last_words = line
        self._ended = True
        self._listening.set()


def _command(interface: str, engine: str, bpf_filter: str | None) -> list[str]:
    chosen = [bpf_filter] if bpf_filter else []
    if engine != "native":
        module = {"nfstream": "extractors.engines.relay", "scapy": "extractors.live.sniffer"}[engine]
        return [sys.executable, "-P", "-m", module, interface, *chosen]
    if not (tcpdump := shutil.which("tcpdump")):
        raise ExtractionError("the native engine captures with tcpdump: install it, or use --engine scapy")
    sizes = ["-s", str(SNAP_LENGTH), "-B", str(BUFFER_BYTES >> 10)]
    return [tcpdump, "-i", interface, "-n", "-U", *sizes, "-w", "-", "--", *chosen]
