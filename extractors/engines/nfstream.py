"""The NFStream engine. Its clock has whole milliseconds, and nDPI names the applications.

NFStream passes over what it cannot read without a word, so each capture is counted first.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile, TemporaryFile

import numpy as np

from extractors.captures.inputs import CHUNK, Input
from extractors.captures.parser import CaptureParser
from extractors.engines import native
from extractors.errors import ExtractionError
from extractors.frames import Frames
from extractors.packets.decoder import Decoder
from extractors.packets.packet import NOT_IP, SKIP_REASONS
from extractors.profiles.rules import Rules

_UNREAD = "IP that NFStream cannot read, such as later fragments (the native engine can)"
_STEP_BACK_US = 1_000_000


def read(source: Input) -> Iterator[Frames]:
    """Yield the relay's batches, which `Applications.sift` splits into packets and labels."""
    with _as_plain_file(source) as path:
        expected, link_types = _survey(path, source)
        delivered = 0
        for frames in relayed(str(path.absolute()), source.name):
            delivered += int(np.count_nonzero(frames.records["wire_length"]))
            yield frames
    if expected and not delivered:
        raise ExtractionError(f"NFStream can read no packet of {source.name} (link type {link_types})")
    source.unread[_UNREAD] = max(expected - delivered, 0)


def relayed(origin: str, name: str, *bpf_filter: str) -> Iterator[Frames]:
    """Run NFStream on a file or an interface, in a process group of its own."""
    command = [sys.executable, "-P", "-m", "extractors.engines.relay", origin, *bpf_filter]
    with (
        TemporaryFile() as errors,
        subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors, process_group=0
        ) as relay,
    ):
        try:
            assert relay.stdout
            yield from CaptureParser().stream(iter(partial(os.read, relay.stdout.fileno(), CHUNK), b""))
            if relay.wait():
                errors.seek(0)
                cause = (errors.read().decode(errors="replace").strip() or "it crashed").splitlines()[-1]
                raise ExtractionError(f"NFStream cannot read {name}: {cause}")
        finally:
            if relay.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(relay.pid, signal.SIGKILL)


@contextmanager
def _as_plain_file(source: Input) -> Iterator[Path]:
    """NFStream reads neither pipes nor compressed files."""
    if source.is_plain:
        yield source.path
        source.bytes_read = source.size or 0
        return
    with NamedTemporaryFile(prefix="flowcert-") as copy:
        copy.writelines(source.content())
        copy.flush()
        yield Path(copy.name)


def _survey(path: Path, source: Input) -> tuple[int, str]:
    """Return how many frames hold IP, and their link types. Note in `source` what NFStream would hide."""
    plain, decoder = Input(path), Decoder(Rules.SENSOR)
    link_types: set[int] = set()
    latest, steps_back = 0, False
    for frames in native.read(plain):
        plain.count(frames)
        decoder.decode(frames)
        link_types.update(np.unique(frames.records["link_type"]).tolist())
        times = np.append(latest, frames.records["time_us"])
        latest = times.max()
        if (np.maximum.accumulate(times) - times).max() > _STEP_BACK_US:
            steps_back = True
    if steps_back:
        source.remarks.append(
            "has a clock that steps back, and NFStream holds time still until it catches up"
        )
    if decoder.state.totals["trimmed"][0]:
        source.remarks.append(
            "has PPPoE lengths that NFStream cannot read, so some padding counts as payload"
        )
    source.problem = source.problem or plain.problem
    names = " and ".join(map(str, sorted(link_types)))
    if len(link_types) > 1:
        raise ExtractionError(f"NFStream cannot read {source.name}, which mixes link types {names}")
    source.unread[SKIP_REASONS[NOT_IP]] = int(decoder.state.skipped[NOT_IP])
    return plain.frames - source.unread.total(), names
