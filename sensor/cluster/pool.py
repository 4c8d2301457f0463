"""The workers of one process: who is free, and what to do again when one dies."""

import logging
import os
import socket
from collections import Counter, deque
from collections.abc import Sequence
from functools import cache
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.exceptions import ActorDiedError, RayActorError, RayError, RayTaskError

from certifier.errors import CertifierError
from sensor.cluster.worker import Worker
from sensor.errors import SensorError

_CONNECT_S = 10
_PATIENCE_S = 120
_DEATHS_A_JOB = 4

log = logging.getLogger(__name__)


class Pool:
    """A worker for each GPU of the cluster or, without any, for each CPU."""

    def __init__(self, address: str, device: str, most: int | None) -> None:
        _connect(address)
        has_gpus = bool(ray.cluster_resources().get("GPU"))
        self.device = ("cuda" if has_gpus else "cpu") if device == "auto" else device
        if self.device != "cpu" and not (self.device == "cuda" and has_gpus):
            raise SensorError(f"the Ray cluster has no device {device!r}")
        self.size, self._most = 0, most
        self._free: deque[Any] = deque()
        self._starting: dict[Any, Any] = {}
        self._hire()

    def map(self, method: str, jobs: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Call a method of `Worker` with each job's arguments. A dead worker's job goes to the next one."""
        running: dict[Any, tuple[Any, int]] = {}
        try:
            self._hire()
            return self._run(method, jobs, running)
        except RayError as error:
            cause = error.cause if isinstance(error, RayTaskError) else error
            if isinstance(cause, CertifierError | OSError):
                raise SensorError(f"on a Ray worker: {cause}") from error
            raise SensorError(f"Ray failed: {str(cause).strip().splitlines()[-1]}") from error
        finally:
            self._free.extend(worker for worker, _ in running.values())

    def _run(self, method: str, jobs: Sequence[Any], running: dict[Any, tuple[Any, int]]) -> list[Any]:
        waiting, results, deaths = deque(range(len(jobs))), {}, Counter[int]()
        while waiting or running:
            while waiting and self._free:
                worker, job = self._free.popleft(), waiting.popleft()
                running[getattr(worker, method).remote(*jobs[job])] = worker, job
            ended, _ = ray.wait([*self._starting, *running], timeout=None if running else _PATIENCE_S)
            if not ended:
                raise SensorError(f"no Ray worker has started in {_PATIENCE_S} s: is the cluster full?")
            if ended[0] in self._starting:
                self._welcome(ended[0])
                continue
            worker, job = running.pop(ended[0])
            try:
                results[job] = ray.get(ended[0])
                self._free.append(worker)
            except RayError as error:
                self._wait_for(worker)
                deaths[job] += 1
                if not isinstance(error, RayActorError) or deaths[job] == _DEATHS_A_JOB:
                    raise
                log.warning("a Ray worker was lost, and its share is done again")
                waiting.appendleft(job)
        return [results[job] for job in range(len(jobs))]

    def _hire(self) -> None:
        """Take up nodes that have joined since the last time."""
        on_gpus = self.device == "cuda"
        room = int(ray.cluster_resources().get("GPU" if on_gpus else "CPU", 0))
        for _ in range(self.size, max(1, min(room, self._most or room))):
            actor: Any = ray.remote(num_cpus=1, num_gpus=int(on_gpus), max_restarts=-1)(Worker)
            self._wait_for(actor.remote(self.device))
            self.size += 1

    def _wait_for(self, worker: Any) -> None:
        """Give it no job before it is up: if its node is gone, that may be never."""
        self._starting[worker.ready.options(max_task_retries=-1).remote()] = worker

    def _welcome(self, answer: Any) -> None:
        worker = self._starting.pop(answer)
        try:
            ray.get(answer)
        except ActorDiedError:  # It cannot be restarted, as on a node without flowcert.
            self.size -= 1
            raise
        self._free.append(worker)


pool_of = cache(Pool)  # All models share it, or the first would hold every CPU.


def _connect(address: str) -> None:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    # Ray would print each death on standard output, which is for results, and has no option against it.
    ray._private.worker._worker_logs_enabled = False
    try:
        if address != "auto":  # Ray itself would go on trying for minutes.
            place = urlsplit(f"//{address}")
            socket.create_connection((place.hostname, place.port or 0), _CONNECT_S).close()
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR, ignore_reinit_error=True)
    except (OSError, RuntimeError, ValueError, RayError) as error:
        cause = str(error).strip().splitlines()[0]
        raise SensorError(f"cannot join the Ray cluster at {address}: {cause}") from error
