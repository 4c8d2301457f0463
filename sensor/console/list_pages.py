"""The inbox, and the lists of alerts, flows, mute rules and actions."""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from sqlalchemy import Connection
from starlette.datastructures import QueryParams

from certifier.folder import ModelSpec
from sensor import filters, muting
from sensor.console.context import OpenStore
from sensor.console.listings import LISTS, What
from sensor.console.overview import USUAL_SIZE, overview
from sensor.console.pictures import at_least
from sensor.console.rendering import here, redirect, render
from sensor.errors import SensorError
from storage import actions, counters, details, models, mute_rules
from storage.filter import SEVERITIES
from storage.queries import Row
from storage.schema import NORMAL
from storage.store import Store

PAGE, LAST_PAGE = 50, 1000
Page = Annotated[int, Query(ge=1, le=LAST_PAGE)]

router = APIRouter()


@router.get("/")
def inbox(request: Request, store: OpenStore, page: Page = 1) -> Response:
    return _list(request, store, "incidents", page)


@router.get("/alerts")
def alerts(request: Request, store: OpenStore, page: Page = 1) -> Response:
    return _list(request, store, "alerts", page)


@router.get("/flows")
def flows(request: Request, store: OpenStore, page: Page = 1) -> Response:
    return _list(request, store, "flows", page)


@router.get("/mutes")
def mutes(request: Request, store: OpenStore) -> Response:
    return mutes_page(request, store, {name: request.query_params.get(name, "") for name in muting.FIELDS})


@router.get("/activity")
def activity(request: Request, store: OpenStore, page: Page = 1) -> Response:
    with store.read() as db:
        done = actions.history(db, PAGE + 1, (page - 1) * PAGE)
    more = len(done) > PAGE and page < LAST_PAGE
    return render(request, "activity.html", actions=done[:PAGE], page=page, more=more)


def mutes_page(request: Request, store: Store, draft: dict[str, str], problem: str | None = None) -> Response:
    with store.read() as db:
        known = {"rules": mute_rules.rules(db), "classes": _attacks(db)}
    return render(request, "mutes.html", 400 if problem else 200, draft=draft, problem=problem, **known)


def given_filters(what: What, parameters: QueryParams) -> dict[str, str]:
    """The filters in a list's address. The inbox holds what is open unless it is told otherwise."""
    names = filters.FLOW_NAMES if what == "flows" else filters.NAMES
    given = {name: ",".join(parameters.getlist(name)) for name in names}
    if what == "incidents":
        given["triage"] = given["triage"] or "open"
    return given


def margins(db: Connection) -> Callable[[Row], str]:
    """Writes how far a flow's verdict is proved to hold: as a factor where the threat model has one."""
    stored = models.by_id(db)

    def margin(flow: Row) -> str:
        if flow["threat"] != "wire":
            return at_least(flow["radius"], 3)
        return "×" + at_least(_spec(stored[flow["model_id"]].spec).threat.factor(flow["radius"]), 2)

    return margin


def _list(request: Request, store: Store, what: What, page: int) -> Response:
    if "" in request.query_params.values():  # A form sends its empty fields too.
        return redirect(here(request))
    given = given_filters(what, request.query_params)
    shown: dict[str, Any] = {"rows": [], "more": False, "overview": None, "problem": None}
    with store.read() as db:
        try:
            wanted = filters.read_filter(db, what, given)
        except SensorError as error:
            shown["problem"] = str(error)
        else:
            shown["rows"], more = LISTS[what].page(db, wanted, (page - 1) * PAGE, PAGE)
            shown["more"] = more and page < LAST_PAGE
            if what == "incidents":
                is_whole = request.query_params.get("overview") == "all"
                shown["overview"] = overview(db, wanted, None if is_whole else USUAL_SIZE)
        totals = counters.read(db)
        classes = _attacks(db) if what == "incidents" else filters.classes(db)
        choices = {"class": classes, "status": filters.STATUSES[what], "severity": SEVERITIES}
        choices["suricata"] = filters.SURICATA
        shown |= {"margin": margins(db), "choices": choices, "newest": totals["incident"]}
        shown["latest"] = details.period(db)[1] if what == "alerts" else None
    shown["flows"] = {status: totals[status] for status in counters.STATUSES}
    template = "inbox.html" if what == "incidents" else "flows.html"
    return render(
        request, template, 400 if shown["problem"] else 200, what=what, given=given, page=page, **shown
    )


def _attacks(db: Connection) -> list[str]:
    return [name for name in filters.classes(db) if name != NORMAL]


_spec = lru_cache(maxsize=32)(ModelSpec.from_json)
