"""The few calls into Linux that the test network is built from."""

import ctypes
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

CLONE_NEWNET = 0x40000000
LIFETIME = 600  # seconds; nothing outlives this, even if its owner is killed


class LabError(Exception):
    """The test network, or something on it, did not do what was asked."""


def call(*command: str | Path, stdin: str = "") -> str:
    """Run a set-up command that must succeed, and return its output."""
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=60)
    if done.returncode:
        raise LabError(f"{' '.join(map(str, command))}: {done.stderr.strip()}")
    return done.stdout


def inside(namespace: str) -> list[str]:
    """The prefix that runs a command in a network namespace."""
    return ["ip", "netns", "exec", namespace]


def move_thread(namespace: str) -> None:
    """Put the calling thread, and every socket that it opens from now on, in a network namespace."""
    with Path("/run/netns", namespace).open() as handle:
        if ctypes.CDLL(None, use_errno=True).setns(handle.fileno(), CLONE_NEWNET):
            raise LabError(f"cannot enter {namespace}: {os.strerror(ctypes.get_errno())}")


def wait_until(ready: Callable[[], bool], seconds: float = 20) -> bool:
    """Poll until `ready` holds, and say whether it did in time."""
    deadline = time.monotonic() + seconds
    while not ready():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True
