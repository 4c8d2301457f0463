"""A running `flowcert run`, seen from outside as an operator sees it."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import httpx
from prometheus_client.parser import text_string_to_metric_families

from lab.system import wait_until


class Daemon:
    """It runs in `folder`, which gets its store, its eve.json and its log. Leaving the block kills it."""

    def __init__(
        self, folder: Path, *options: str | Path, inside: Sequence[str] = (), **settings: object
    ) -> None:
        self.folder = folder
        kept = {name: value for name, value in os.environ.items() if not name.startswith("FLOWCERT_")}
        chosen = {"eve": "eve.json", "listen": "127.0.0.1:0", "certify_at_stop": 120} | settings
        given = {f"FLOWCERT_{name.upper()}": str(value) for name, value in chosen.items()}
        command = [
            *inside,
            sys.executable,
            "-P",
            "-c",
            "from sensor.cli import main; main()",
            "run",
            *options,
        ]
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(command, cwd=folder, env=kept | given, stderr=log)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def wait_for(self, words: str, seconds: float = 180) -> dict[str, Any]:
        """The first line of the log that has these words."""
        log = self.folder / "log"
        wait_until(lambda: words in log.read_text() or self.process.poll() is not None, seconds)
        if not (lines := [line for line in log.read_text().splitlines() if words in line]):
            raise TimeoutError(f"the daemon did not say {words!r}, but: {log.read_text()}")
        return dict(json.loads(lines[0]))

    def stop(self) -> int:
        self.process.terminate()
        return self.process.wait(240)

    def events(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in (self.folder / "eve.json").read_text().split("\n")[:-1]]

    def get(self, path: str) -> httpx.Response:
        return httpx.get(
            f"http://127.0.0.1:{self.wait_for('started')['port']}{path}", timeout=30, verify=False
        )

    def metrics(self) -> dict[str, float]:
        """Each sample, by its name without the prefix, and its label's value."""
        families = text_string_to_metric_families(self.get("/metrics").text)
        return {
            " ".join([sample.name.removeprefix("flowcert_"), *sample.labels.values()]): sample.value
            for family in families
            for sample in family.samples
        }
