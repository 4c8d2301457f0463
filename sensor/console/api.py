"""The JSON API. Its rows are those of `--format json` on the command line."""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from sensor import filters, muting, triage
from sensor.console import shapes
from sensor.console.context import LoggedIn, OpenStore
from sensor.console.listings import LISTS, What
from sensor.console.shapes import PAGES, Action
from sensor.errors import SensorError
from sensor.explanation import explain, explain_incident
from sensor.exports import to_json
from storage import actions, counters, mute_rules
from storage.queries import Row
from storage.store import Store

router = APIRouter()


@router.get("/incidents", response_model=PAGES["incidents"])
def list_incidents(store: OpenStore, query: Annotated[shapes.ListQuery, Query()]) -> Response:
    """Incidents: the certified first, then by severity, then the latest."""
    return _list(store, "incidents", query)


@router.get("/incidents/{incident_id}", response_model=dict[str, Any])
def get_incident(store: OpenStore, incident_id: str) -> Response:
    """An incident, with its commonest values, what other tools saw, and the actions on it."""
    with store.read() as db:
        return _json(explain_incident(db, incident_id))


@router.get("/alerts", response_model=PAGES["alerts"])
def list_alerts(store: OpenStore, query: Annotated[shapes.ListQuery, Query()]) -> Response:
    """Alerts: the certified first, then the newest."""
    return _list(store, "alerts", query)


@router.get("/flows", response_model=PAGES["flows"])
def list_flows(store: OpenStore, query: Annotated[shapes.FlowQuery, Query()]) -> Response:
    """Flows with their verdicts, the newest first."""
    return _list(store, "flows", query)


@router.get("/flows/{flow_id}", response_model=dict[str, Any])
def get_flow(store: OpenStore, flow_id: str) -> Response:
    """A flow with its features, its certificate, the ranges that it proves and what it assumes."""
    with store.read() as db:
        return _json(explain(db, flow_id))


@router.get("/backlog", response_model=dict[str, int])
def get_backlog(store: OpenStore) -> Response:
    """How many flows have each status. The pending ones wait for the certifier."""
    with store.read() as db:
        totals = counters.read(db)
    return _json({status: totals[status] for status in counters.STATUSES})


@router.post("/triage", response_model=Action)
def act(store: OpenStore, session: LoggedIn, order: shapes.Triage) -> Response:
    """Triage or comment on incidents or alerts: those that are named, or all that match a filter."""
    if (order.ids is None) == (order.filter is None):
        raise SensorError("give either ids or a filter")
    with store.write() as db:
        if order.filter is None:
            wanted = triage.named(db, order.what, order.ids or [])
        else:
            wanted = triage.matching(db, order.what, order.filter.given())
        return _json(triage.act(db, session.analyst, order.action, order.what, wanted, order.comment))


@router.get("/actions", response_model=PAGES["actions"])
def list_actions(store: OpenStore, query: Annotated[shapes.Paging, Query()]) -> Response:
    """Who did what and when, the latest first."""
    with store.read() as db:
        done = actions.history(db, query.limit + 1, query.offset)
    return _page(done[: query.limit], actions.COLUMNS, len(done) > query.limit)


@router.post("/actions/{action_id}/undo", response_model=Action)
def undo(store: OpenStore, session: LoggedIn, action_id: int) -> Response:
    """Take back an action."""
    with store.write() as db:
        return _json(triage.undo(db, session.analyst, action_id))


@router.get("/mutes", response_model=PAGES["mutes"])
def list_mutes(store: OpenStore) -> Response:
    """The mute rules, with their hits."""
    with store.read() as db:
        return _page(mute_rules.rules(db), mute_rules.COLUMNS, False)


@router.post("/mutes", response_model=Action)
def add_mute(store: OpenStore, session: LoggedIn, rule: shapes.NewMuteRule) -> Response:
    """Add a mute rule."""
    with store.write() as db:
        return _json(muting.add(db, session.analyst, rule.model_dump(by_alias=True)))


@router.delete("/mutes/{rule_id}", response_model=Action)
def remove_mute(store: OpenStore, session: LoggedIn, rule_id: int) -> Response:
    """Remove a mute rule."""
    with store.write() as db:
        return _json(muting.remove(db, session.analyst, rule_id))


@router.get("/openapi.json", response_model=dict[str, Any])
def describe(request: Request) -> Response:
    """This API, in OpenAPI."""
    return _json(request.app.openapi())


def _list(store: Store, what: What, query: shapes.ListQuery | shapes.FlowQuery) -> Response:
    with store.read() as db:
        wanted = filters.read_filter(db, what, query.given())
        rows, more = LISTS[what].page(db, wanted, query.offset, query.limit)
    return _page(rows, LISTS[what].columns, more)


def _page(rows: Iterable[Row], columns: Sequence[str], more: bool) -> Response:
    return _json({"rows": [{name: row[name] for name in columns} for row in rows], "more": more})


def _json(content: Row) -> Response:
    return Response(to_json(content), media_type="application/json")
