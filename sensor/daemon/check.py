"""`status --check`: tries what the daemon will need, and changes nothing."""

import os
import shutil
import socket
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rich.filesize import decimal

from certifier.data.layouts import capture_profile
from extractors.extraction import Extraction
from extractors.live.folder import Folder
from extractors.live.interface import Capture
from sensor.daemon import schedule
from sensor.daemon.monitor import address_of
from sensor.daemon.post import Post
from sensor.errors import SensorError
from sensor.failures import EXPECTED, one_line
from sensor.models import ChosenModel
from sensor.outputs.webhook import Webhook
from sensor.outside.joining import require_records
from sensor.outside.records import RecordReader
from sensor.outside.tail import Tail
from sensor.settings import Settings, require_one_input
from sensor.text import counted
from storage import counters, versions
from storage.store import Store

_SAMPLE = Path(__file__).parents[1] / "demo.pcap"


class Finding(NamedTuple):
    part: str
    ok: bool
    detail: str


def check(settings: Settings) -> Iterator[Finding]:
    tests: list[tuple[str, object, Callable[[Settings], str]]] = [
        ("model", True, _model),
        ("store", True, _store),
        ("input", True, _input),
        ("schedule", True, _schedule),
        *(("log", True, partial(_log, path)) for path in settings.logs),
        ("eve", settings.eve, _eve),
        ("webhook", settings.webhook, _webhook),
        ("metrics", settings.listen != "off", _listen),
    ]
    for part, is_wanted, test in tests:
        try:
            if is_wanted:
                yield Finding(part, True, test(settings))
        except EXPECTED as error:
            yield Finding(part, False, one_line(error))


def _model(settings: Settings) -> str:
    """This also fetches the base model and compiles the meter, so the daemon's first start is quick."""
    chosen = ChosenModel.of(settings)
    [flows] = Extraction(_SAMPLE, capture_profile(chosen.spec))
    chosen.certifier.certify(flows.head(1))
    return f"{chosen.spec.id} certifies a sample flow on {chosen.model.classifier.device}"


def _store(settings: Settings) -> str:
    with closing(Store(settings.db, settings.busy_timeout)) as store:
        name, path = store.location.name, store.location.path
        if path:
            _require_writable(path, with_folder=True)
        if version := store.version():
            versions.require_current(version, name)
            with store.write() as db:
                if settings.watch or settings.interface:
                    Post(settings).require_free(db)
                counters.add(db, {"revision": 1})
                db.rollback()
    free = f"; {decimal(shutil.disk_usage(path.parent).free)} are free" if path else ""
    state = "can be written" if version else "will be made"
    return f"{name} {state}{free}; max_size is {decimal(settings.max_size)}"


def _input(settings: Settings) -> str:
    require_one_input(settings)
    if not settings.watch:
        Capture(str(settings.interface), settings.engine, settings.bpf).close()
        return f"the {settings.engine} engine captures on {settings.interface}"
    with closing(Folder(settings.watch)) as folder:
        folder.scan(0, 0)
    if denied := [path for path, problem in folder.problems.items() if problem.startswith("cannot")]:
        raise SensorError(f"{denied[0]} {folder.problems[denied[0]]}")
    others = f" and {counted(len(folder.problems), 'other file')}" if folder.problems else ""
    return f"{settings.watch} holds {counted(len(folder.captures), 'capture')}{others}"


def _schedule(settings: Settings) -> str:
    first = schedule.trigger(settings).get_next_fire_time(None, datetime.now(UTC))
    if not settings.certify_cron:
        return f"the certifier runs every {settings.certify_every.total_seconds():g} s"
    return f"the certifier runs next at {first:%Y-%m-%d %H:%M} UTC"


def _log(path: Path, settings: Settings) -> str:
    reader = RecordReader(settings.sensor)
    with closing(Tail(path)) as tail:
        records = reader.read(tail.read()[:1000])
    require_records(path, reader, records)
    return (
        f"{path} has records from {records['source'][0].title()}" if len(records) else f"{path} can be read"
    )


def _eve(settings: Settings) -> str:
    assert settings.eve
    _require_writable(settings.eve)
    return f"{settings.eve} can be written"


def _webhook(settings: Settings) -> str:
    webhook = Webhook(settings)
    return f"{webhook.origin} answers a HEAD request with status {webhook.probe()}; nothing was posted"


def _listen(settings: Settings) -> str:
    family, address = address_of(settings.listen)
    try:
        socket.create_server(address, family=family).close()
    except OSError as error:
        cause = str(error.strerror).partition(" (while")[0]
        raise SensorError(f"cannot listen on {settings.listen}: {cause}") from None
    return f"{settings.listen} is free"


def _require_writable(path: Path, *, with_folder: bool = False) -> None:
    if path.is_dir() or not path.parent.is_dir():
        raise SensorError(f"{path} is a folder" if path.is_dir() else f"{path.parent} is not a folder")
    for each in [path.parent] if not path.exists() else [path, *[path.parent] * with_folder]:
        if not os.access(each, os.W_OK):
            raise SensorError(f"{each} cannot be written by this user")
