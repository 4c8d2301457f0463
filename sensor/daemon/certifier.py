"""The certifier's own process, and the daemon's hold on it.

It is given the settings as a line on its standard input. Another line asks it to finish what waits
and end, and the end of that input, which means that the daemon is gone, ends it at once. It prints
a line once it is ready, and after each batch and run: what went wrong, or nothing.
"""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from io import FileIO
from threading import Event, Thread

from sensor.daemon import schedule
from sensor.daemon.logs import start_logging
from sensor.errors import SensorError
from sensor.failures import EXPECTED, one_line
from sensor.settings import Settings

_RESTART_S = 10
_AGAIN = "; it is being started again"


class CertifierProcess:
    def __init__(self, settings: Settings) -> None:
        self.restarts = 0
        self._settings = settings
        self._start()

    @property
    def pid(self) -> int:
        return self._process.pid

    def tend(self) -> None:
        """Raise what is wrong with it, and start it again if it has ended."""
        if (status := self._process.poll()) is None:
            if self._problem:
                raise SensorError(self._problem)
            return
        cause = (self._problem or f"its process has ended with status {status}").removesuffix(_AGAIN)
        if time.monotonic() >= self._started_at + _RESTART_S:
            self.close()
            self._start(cause + _AGAIN)
            self.restarts += 1
        raise SensorError(cause + _AGAIN)

    def finish(self, seconds: float) -> None:
        """Give it this long for the flows that wait. Those that are left stay pending."""
        self._say("finish")
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.close()

    def _start(self, problem: str = "") -> None:
        self._problem, self._started_at = problem, time.monotonic()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            process_group=0,  # Ctrl-C is for the daemon, which still has work for it.
            env=os.environ | {"OMP_NUM_THREADS": str(self._settings.threads)},
        )
        Thread(target=self._hear, args=[self._process], daemon=True).start()
        self._say(self._settings.model_dump_json())

    def _say(self, line: str) -> None:
        with suppress(BrokenPipeError):
            print(line, file=self._process.stdin, flush=True)

    def _hear(self, process: "subprocess.Popen[str]") -> None:
        assert process.stdout
        with process.stdout as lines:
            for line in lines:
                self._problem = line.strip()


def main() -> None:
    orders = FileIO(sys.stdin.fileno(), closefd=False)  # Unbuffered, so that a thread may wait on it at exit.
    settings = Settings(**json.loads(orders.readline()))
    due, finishing = Event(), Event()
    Thread(target=_obey, args=[orders, due, finishing], daemon=True).start()
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    start_logging(settings)
    _certify(settings, due, finishing)


def _certify(settings: Settings, due: Event, finishing: Event) -> None:
    # These take seconds, in which the daemon's end must already be noticed.
    from sensor.daemon.rounds import Rounds
    from sensor.models import ChosenModel, adopt
    from storage.store import Store

    def run() -> bool:
        is_last = finishing.is_set()
        try:
            rounds.run(on_batch=lambda: print(flush=True))
            print(flush=True)
        except EXPECTED as error:
            print(one_line(error), flush=True)
        return not is_last

    chosen = ChosenModel.of(settings)
    with Store.open(settings.db, busy_timeout=settings.busy_timeout) as store:
        adopt(store, chosen)
        rounds, _ = Rounds(store, chosen), chosen.certifier
        print(flush=True)
        schedule.run_on(schedule.trigger(settings), run, due)


def _obey(orders: FileIO, due: Event, finishing: Event) -> None:
    while orders.readline():
        finishing.set()
        due.set()
    os._exit(0)


if __name__ == "__main__":
    try:
        main()
    except EXPECTED as failure:
        print(one_line(failure), flush=True)
        sys.exit(1)
