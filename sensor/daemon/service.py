"""Starts the daemon's parts, and stops them in the order that loses nothing."""

import logging
import signal
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from threading import Event

from certifier.data.layouts import capture_profile
from extractors.frames import Frames
from extractors.meter import FlowMeter
from sensor.daemon import schedule
from sensor.daemon.certifier import CertifierProcess
from sensor.daemon.chores import Chores
from sensor.daemon.collector import Collector
from sensor.daemon.feed import Feed
from sensor.daemon.folder_feed import FolderFeed
from sensor.daemon.health import Health
from sensor.daemon.interface_feed import InterfaceFeed
from sensor.daemon.monitor import Monitor, Reading
from sensor.daemon.post import Post, RelievedError
from sensor.errors import SensorError
from sensor.models import ChosenModel, adopt
from sensor.settings import Settings
from storage import counters
from storage.store import Store

log = logging.getLogger("flowcert")

_STUCK_S = 120


def serve(settings: Settings, stop: Event) -> None:
    """Run until `stop` is set."""
    chosen, health, post = ChosenModel.of(settings), Health(), Post(settings)
    schedule.trigger(settings)
    meter = FlowMeter(capture_profile(chosen.spec), settings.community_seed)
    with ExitStack() as parts:
        store = parts.enter_context(Store.open(settings.db, create=True, busy_timeout=settings.busy_timeout))
        with store.read() as db:
            post.require_free(db)
        feed: Feed = (
            FolderFeed(store, settings, meter, post)
            if settings.watch
            else InterfaceFeed(store, settings, meter, post.input)
        )
        parts.callback(feed.close)
        certifier = parts.enter_context(closing(CertifierProcess(settings)))
        chores = Chores(store, chosen, health, certifier)
        parts.callback(chores.stop)
        signal.signal(signal.SIGHUP, lambda *_: chores.reopen())
        collector = Collector(store, chosen, meter, feed, post, health, chores.retention.require_room)
        health.problems["start"] = "the model is being loaded"
        monitor = _monitor(settings, health, collector, chores, certifier)
        if monitor:
            parts.callback(monitor.close)
        meter.feed(Frames.of([]))  # The first run after an installation compiles the meter.
        _ = chosen.model
        adopt(store, chosen)
        post.take(store)
        feed.start()
        chores.start()
        del health.problems["start"]
        facts = {"input": post.input, "store": store.location.name, "model": chosen.spec.id}
        facts |= {"port": str(monitor.server_port)} if monitor else {}
        log.info(
            "started: reading %(input)s into %(store)s with model %(model)s", facts, extra={"facts": facts}
        )
        try:
            collector.run(stop)
            log.info("stopping")
            chores.stop()
            collector.flush()
        except RelievedError as error:
            raise SensorError(str(error)) from None
        if _pending(store):
            certifier.finish(settings.certify_at_stop.total_seconds())
        chores.finish()
        counts = collector.counts() | {"pending": _pending(store)}
        summary = "stopped: %(flows)d flows were stored, and %(pending)d wait for a certificate"
        log.info(summary, counts, extra={"facts": counts})


def _pending(store: Store) -> int:
    with store.read() as db:
        return counters.read(db)["pending"]


def _monitor(
    settings: Settings, health: Health, collector: Collector, chores: Chores, certifier: CertifierProcess
) -> Monitor | None:
    def problems() -> dict[str, str]:
        is_stuck = time.monotonic() > collector.turned_at + _STUCK_S
        return health.problems | (
            {"collector": "it has not finished a round for minutes"} if is_stuck else {}
        )

    def readings() -> Iterator[Reading]:
        for name, count in collector.counts().items():
            yield name if name == "unread_bytes" else f"{name}_total", count
        yield "problems", len(problems())
        yield from chores.readings()

    try:
        return (
            None
            if settings.listen == "off"
            else Monitor(settings.listen, readings, problems, lambda: certifier.pid)
        )
    except SensorError as error:
        if "listen" in settings.model_fields_set:
            raise
        log.warning("%s; this daemon has no metrics unless --listen gives it an address", error)
        return None
