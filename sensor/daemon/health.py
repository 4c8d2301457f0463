"""What is wrong with the daemon just now. Each failure and each recovery is logged once."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from sensor.failures import EXPECTED, one_line

log = logging.getLogger("flowcert")


class Health:
    def __init__(self) -> None:
        self.problems: dict[str, str] = {}

    @contextmanager
    def guard(self, part: str) -> Iterator[None]:
        """Outlive a failure that can pass, such as a full disk. The caller tries again later."""
        try:
            yield
        except EXPECTED as error:
            self.fail(part, one_line(error))
        else:
            if self.problems.pop(part, None):
                log.info("%s works again", part, extra={"facts": {"part": part}})

    def fail(self, part: str, problem: str) -> None:
        if self.problems.get(part) != problem:
            log.error("%s: %s", part, problem, extra={"facts": {"part": part}})
        self.problems[part] = problem
