"""Times the daemon on real packets between two of the lab's hosts, which have no route out. Needs root.

    python -m benchmarks.live delay [--input native]
    python -m benchmarks.live packets|flows --input native --rates 50000 100000

`delay` is from a campaign's first packet to its first EVE event. The others send UDP for ten seconds at
each rate, in one flow or each packet in its own, and stop at the first rate that is not sustained.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.daemon import Daemon
from lab.host import Host
from lab.network import Network
from lab.system import LIFETIME, inside, wait_until


@contextmanager
def rotating_tcpdump(host: Host, seconds: int) -> Iterator[Path]:
    """The folder in which tcpdump begins a new file of the host's traffic every so many seconds."""
    folder, log = host.folder(), host.folder() / "log"
    tcpdump = (
        f"timeout {LIFETIME} tcpdump -i eth0 -n -U -Z root -s 256 -B 32768 -G {seconds} -w {folder}/%s.pcap"
    )
    with (
        log.open("w") as messages,
        subprocess.Popen([*inside(host.namespace), *tcpdump.split()], stderr=messages) as process,
    ):
        try:
            wait_until(lambda: "listening on" in log.read_text())
            yield folder
        finally:
            process.terminate()
