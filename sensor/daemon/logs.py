"""The daemon's own log, on standard error: a JSON object a line, or plain lines for a terminal."""

import json
import logging
import sys
from datetime import UTC, datetime

from sensor.settings import Settings
from sensor.text import iso_time, printable


class _Lines(logging.Formatter):
    def __init__(self, sensor: str, as_json: bool) -> None:
        super().__init__()
        self._sensor = sensor
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time, level = datetime.fromtimestamp(record.created, UTC), record.levelname.lower()
        trace = {"traceback": self.formatException(record.exc_info)} if record.exc_info else {}
        if not self._as_json:
            return "\n".join([f"{time:%H:%M:%S} {level:7} {printable(record.getMessage())}", *trace.values()])
        line = {
            "time": iso_time(time),
            "level": level,
            "sensor": self._sensor,
            "message": record.getMessage(),
        }
        return json.dumps(line | getattr(record, "facts", {}) | trace)


def start_logging(settings: Settings) -> None:
    as_json = settings.log_format == "json" or (settings.log_format == "auto" and not sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(_Lines(settings.sensor, as_json))
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("flowcert").setLevel(logging.INFO)
    logging.getLogger("apscheduler").setLevel(logging.ERROR)  # It warns of each chore that outlasts its turn.
