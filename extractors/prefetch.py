"""Lets one stage work on the next item while the following stage works on this one."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import TypeVar

Item = TypeVar("Item")


def one_ahead(items: Iterator[Item], abandoned: Event | None = None) -> Iterator[Item]:
    """Advance `items` in a thread. `abandoned` is set at the end, so that a long step can stop early."""
    with ThreadPoolExecutor(1) as thread:
        try:
            coming = thread.submit(next, items, None)
            while (item := coming.result()) is not None:
                coming = thread.submit(next, items, None)
                yield item
        finally:
            if abandoned:
                abandoned.set()
