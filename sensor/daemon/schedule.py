"""When the certifier runs."""

import re
from collections.abc import Callable
from datetime import UTC, datetime
from threading import Event
from typing import Any

from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.combining import OrTrigger
from apscheduler.triggers.cron import CronTrigger
from apscheduler.triggers.interval import IntervalTrigger

from sensor.errors import SensorError
from sensor.settings import Settings

_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat", "sun")


def trigger(settings: Settings) -> Any:
    """The cron line, read as cron reads it and in UTC, or else the interval."""
    if not settings.certify_cron:
        return IntervalTrigger(seconds=settings.certify_every.total_seconds(), timezone=UTC)
    try:
        minute, hour, day, month, weekday = settings.certify_cron.lower().split()
        times = {"minute": minute, "hour": hour, "month": month, "timezone": UTC}
        days = {"day": day, "day_of_week": _weekdays(weekday)}
        if day.startswith("*") or weekday.startswith("*"):
            cron = CronTrigger(**times, **days)
        else:  # Either day will do.
            cron = OrTrigger([CronTrigger(**times, **{field: value}) for field, value in days.items()])
        if not cron.get_next_fire_time(None, datetime.now(UTC)):
            raise ValueError
        return cron
    except ValueError:
        raise SensorError(f"{settings.certify_cron} is not a cron line, such as '*/5 * * * *'") from None


def scheduler() -> Any:
    """A job that is late runs late, once, and never beside itself."""
    defaults = {"coalesce": True, "max_instances": 1, "misfire_grace_time": None}
    return BackgroundScheduler(job_defaults=defaults, timezone=UTC)


def run_on(when: Any, run: Callable[[], bool], due: Event) -> None:
    """Call `run` at each turn, and whenever else `due` is set, until it returns False.

    APScheduler would drop a turn that comes during a run. So a turn only sets `due`, and is made up for.
    """
    clock = scheduler()
    clock.add_job(due.set, when)
    clock.start()
    try:
        while due.wait():
            due.clear()
            if not run():
                return
    finally:
        clock.shutdown(wait=False)


def _weekdays(field: str) -> str:
    """The days by name, because APScheduler numbers them from Monday and cron from Sunday."""
    names: list[str] = []
    for part in field.split(","):
        if not (spelled := re.fullmatch(r"(\w+)(?:-(\w+))?(?:/(\d+))?", part.replace("*", "0-6"))):
            raise ValueError
        first, last = (
            int(each) if each.isdigit() else _DAYS.index(each)
            for each in (spelled[1], spelled[2] or spelled[1])
        )
        last = 7 if first and not last else last
        if not first <= last <= 7:
            raise ValueError
        names += _DAYS[first : last + 1 : int(spelled[3] or 1)]
    return ",".join(names)
