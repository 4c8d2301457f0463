"""`kill -9` at random moments. Each run is forked from a process that has done the imports."""

import multiprocessing.connection
import os
import random
import signal
import threading

from benchmarks.ring import Ring
from benchmarks.traffic import FILE_HEADER, conversations
from lab.system import wait_until
from sensor.cli import main
from sensor.daemon import folder_feed
from tests.sensor.daemon.traffic import PATIENCE, assert_stored_once, query, slices, undisturbed

KILLS = 20
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(
    [__name__, "sensor.daemon.service", "sensor.ingest", "certifier.flows", "lightgbm"]
)
# A start polls every thread's children, and of two threads that read one exit status the second gets 255.
POLLING = threading.Lock()


def child(folder, arguments, snapshot_seconds):
    os.chdir(folder)
    for stream in (1, 2):
        os.dup2(os.open("log", os.O_WRONLY | os.O_APPEND), stream)
    os.environ.update(
        FLOWCERT_LEASE_SECONDS="0.5", FLOWCERT_WATCH_WAIT="0", OMP_NUM_THREADS="1", POLARS_MAX_THREADS="1"
    )
    folder_feed._SNAPSHOT_S = snapshot_seconds
    main(list(map(str, arguments)))


def start(folder, *arguments, snapshot_seconds=60):
    (folder / "log").write_text("")
    process = FORKS.Process(target=child, args=[folder, arguments, snapshot_seconds], daemon=True)
    with POLLING:
        process.start()
    return process


def status(process, seconds):
    """The exit status, or None if it still runs after so long."""
    multiprocessing.connection.wait([process.sentinel], seconds)
    with POLLING:
        return process.exitcode


def finish(folder, process):
    assert status(process, PATIENCE) == 0, (folder / "log").read_text()


def kill(folder, process, after):
    """Returns whether it was still at work."""
    if status(process, after) is None:
        process.kill()
    assert status(process, PATIENCE) in (0, -signal.SIGKILL), (folder / "log").read_text()
    return status(process, 0) != 0


def kill_twenty_times(folder, begin, seed):
    """A run that ends before its moment does not count. The moments close in on how long a run takes."""
    moments, longest, kills = random.Random(seed), 0.5, 0
    for attempt in range(4 * KILLS):
        was_at_work = kill(folder, begin(attempt), moments.uniform(0, longest))
        longest *= 1.1 if was_at_work else 0.7
        if (kills := kills + was_at_work) == KILLS:
            return attempt + 1
    raise AssertionError(f"only {kills} runs were killed")


def day(number):
    return conversations(6000, 500, number, start_us=10**15 + number * 86_400 * 10**6)


def ingest_killed_twenty_times(folder, trees):
    (folder / "days").mkdir()

    def begin(number):
        (folder / f"days/{number}.pcap").write_bytes(FILE_HEADER + day(number).tobytes())
        return start(folder, "ingest", f"days/{number}.pcap", "--model", trees)

    days = kill_twenty_times(folder, begin, seed=1)
    finish(folder, start(folder, "ingest", "days", "--model", trees))
    assert_stored_once(folder / "flowcert.db", undisturbed(folder, map(day, range(days))))


def certify_killed_twenty_times(folder, trees):
    days = []

    def begin(_):
        if not days or not query(folder / "flowcert.db", "SELECT 1 FROM queue LIMIT 1"):
            days.extend(map(day, range(len(days), len(days) + 6)))
            (folder / "days.pcap").write_bytes(FILE_HEADER + b"".join(each.tobytes() for each in days[-6:]))
            finish(folder, start(folder, "ingest", "days.pcap", "--no-certify", "--model", trees))
        return start(folder, "certify", "--model", trees)

    kill_twenty_times(folder, begin, seed=2)
    finish(folder, start(folder, "certify", "--model", trees))
    assert_stored_once(folder / "flowcert.db", undisturbed(folder, days))


def watch_killed_twenty_times(folder, trees):
    moments, parts, ring = random.Random(3), slices(KILLS), Ring(folder / "ring", limit=50_000, files=100)
    command = ("run", "--watch", "ring", "--model", trees, "--listen", "off")

    def started(**options):
        process = start(folder, *command, **options)
        assert wait_until(
            lambda: "started" in (folder / "log").read_text() or status(process, 0) is not None, PATIENCE
        )
        return process

    longest, stored = 0.4, [0]
    for part in parts:  # The moments close in on the time of the first commit.
        ring.write(part)
        assert kill(
            folder, started(snapshot_seconds=moments.choice([0, 60, 60])), moments.uniform(0, longest)
        )
        stored.append(query(folder / "flowcert.db", "SELECT count(*) FROM flows")[0][0])
        longest *= 0.9 if stored[-1] > stored[-2] else 1.5
    assert len(set(stored)) > 4
    process = started()
    read = [(sum(map(len, parts)),)]
    assert wait_until(
        lambda: query(folder / "flowcert.db", "SELECT sum(packets) FROM captures") == read, PATIENCE
    )
    process.terminate()
    finish(folder, process)
    finish(folder, start(folder, "certify", "--model", trees))
    assert_stored_once(folder / "flowcert.db", undisturbed(folder, parts))
