"""A seeded timetable of what the test hosts do."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from random import Random
from typing import Concatenate, ParamSpec

from lab.host import Host
from lab.network import Network
from lab.system import move_thread

P = ParamSpec("P")
MAX_THREADS = 1000


@dataclass(frozen=True)
class Actor:
    """Who performs one action: a host, the address to send from, and dice of its own."""

    host: Host
    address: str
    rng: Random


class Stage:
    """Each action runs in a thread inside its host's namespace, so its sockets are that host's."""

    def __init__(self, network: Network, seconds: float, seed: str) -> None:
        self.host = network.host
        self.seconds = seconds
        self.rng = Random(seed)
        self._subnets = (f"10.{200 + number // 250}.{number % 250}" for number in range(10_000))
        self._cues: list[tuple[float, Callable[[], None]]] = []

    def subnet(self, count: int = 1, behind: Host | None = None) -> Host:
        """A new host with up to 250 addresses, for scripts that do not care which."""
        return self.host(f"{next(self._subnets)}.1", count, behind)

    def at(
        self,
        second: float,
        host: Host,
        action: Callable[Concatenate[Actor, P], object],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> None:
        """Act once, from one of the host's addresses."""
        actor = Actor(host, self.rng.choice(host.addresses), Random(self.rng.getrandbits(64)))

        def perform() -> None:
            move_thread(host.namespace)
            action(actor, *args, **kwargs)

        self._cues.append((second, perform))

    def every(
        self,
        interval: float,
        host: Host,
        action: Callable[Concatenate[Actor, P], object],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> None:
        """Act like a timer, from a random moment in the first interval until the end."""
        second = self.rng.uniform(0, interval)
        while second < self.seconds:
            self.at(second, host, action, *args, **kwargs)
            second += interval

    def randomly(
        self,
        mean_interval: float,
        host: Host,
        action: Callable[Concatenate[Actor, P], object],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> None:
        """Act like independent people: Poisson arrivals until the end."""
        second = 0.0
        while (second := second + self.rng.expovariate(1 / mean_interval)) < self.seconds:
            self.at(second, host, action, *args, **kwargs)

    def play(self) -> None:
        """Run the timetable, wait for every action, and raise the error of the first that failed."""
        start = time.monotonic()
        running = []
        with ThreadPoolExecutor(MAX_THREADS) as pool:
            for second, perform in sorted(self._cues, key=lambda cue: cue[0]):
                time.sleep(max(0, start + second - time.monotonic()))
                running.append(pool.submit(perform))
        for action in running:
            action.result()
