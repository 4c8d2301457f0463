"""The store cannot be written for a while, and the watched files go on growing."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.daemon import Daemon
from benchmarks.ring import Ring
from lab import postgres
from tests.sensor.daemon.traffic import assert_stored_once, slices, undisturbed, wait_for_packets

OWN_DISK = 'mount -t tmpfs -o size=24m tmpfs disk && exec "$@"'


def ride_out(daemon, ring, parts, begin, cause, seconds, end):
    ring.write(parts[0])
    daemon.wait_for("told eve")
    begin()
    over = time.monotonic() + seconds
    for part in parts[1:]:
        ring.write(part)
    assert cause in daemon.wait_for('"part": "store"')["message"]
    assert daemon.get("/health").status_code == 503
    time.sleep(max(over - time.monotonic(), 0))
    end()
    daemon.wait_for("store works again")
    wait_for_packets(daemon, parts)
    # Not one for each try. A server may be ending, away, starting and recovering.
    assert (daemon.folder / "log").read_text().count('"message": "store: ') in range(1, 5)
    assert "traceback" not in (daemon.folder / "log").read_text().lower()


def a_database_that_is_away_for_a_minute(folder, trees):
    parts, ring = slices(3), Ring(folder / "ring")
    with postgres.running() as server:
        db = server.new_database()
        with Daemon(folder, watch="ring", model=trees, db=db, watch_wait=1) as daemon:
            ride_out(daemon, ring, parts, server.stop, "cannot be used", 60, server.start)
            assert daemon.stop() == 0
        assert server.password not in (folder / "log").read_text()
        assert_stored_once(db, undisturbed(folder, parts))


def a_full_disk(folder, trees):
    """The disk is a small tmpfs that only the daemon's mount namespace has."""
    parts, ring = slices(3, 1000), Ring(folder / "ring")
    (folder / "disk").mkdir()
    inside = ["unshare", "--mount", "sh", "-c", OWN_DISK, "sh"]
    with Daemon(
        folder, inside=inside, watch="ring", model=trees, db="disk/flowcert.db", watch_wait=1
    ) as daemon:
        daemon.wait_for("started")
        disk = Path(f"/proc/{daemon.process.pid}/root{folder}/disk")
        assert shutil.disk_usage(disk).total == 24 << 20

        def fill():
            with suppress(OSError):
                (disk / "ballast").write_bytes(bytes(24 << 20))

        ride_out(daemon, ring, parts, fill, "the disk is full", 3, (disk / "ballast").unlink)
        kept = os.open(disk, os.O_RDONLY)  # So the disk outlasts the namespace.
        assert daemon.stop() == 0
        shutil.copytree(f"/proc/self/fd/{kept}/", folder, dirs_exist_ok=True)
        os.close(kept)
    assert_stored_once(folder / "flowcert.db", undisturbed(folder, parts))
