"""Ctrl-C while a capture comes down a pipe."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from sensor.cli.output import remark

if TYPE_CHECKING:
    from extractors.captures.inputs import Input


@contextmanager
def drained_on_interrupt(inputs: Sequence["Input"]) -> Iterator[None]:
    """Ctrl-C is how `tcpdump -w - | flowcert` ends, and what was captured cannot be read again."""
    if all(source.is_file for source in inputs):
        yield
        return

    def read_on(*_: object) -> None:
        signal.signal(signal.SIGINT, usual)
        remark("Reading to the end of the pipe. Press Ctrl-C again to give up.")

    usual = signal.signal(signal.SIGINT, read_on)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
