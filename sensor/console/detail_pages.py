"""The pages of one incident and of one flow."""

from collections import Counter
from datetime import timedelta
from typing import Any

from fastapi import APIRouter, Request, Response

from certifier.data.layouts import profile_named
from sensor import wireshark
from sensor.console.context import OpenStore
from sensor.console.list_pages import margins
from sensor.console.rendering import render
from sensor.explanation import explain, explain_incident
from storage import breakdown, queries
from storage.filter import Filter
from storage.queries import Row

_ALERTS_SHOWN = 10
_ACTIONS_SHOWN = 200
_SHOWN_OF_EVENTS = ("source", "signature", "signature_id", "application", "server_name", "uid")

router = APIRouter()


@router.get("/incidents/{incident_id}")
def incident(request: Request, store: OpenStore, incident_id: str) -> Response:
    with store.read() as db:
        found = explain_incident(db, incident_id)
        period = found["first_seen"], found["last_seen"] + timedelta.resolution
        own = Filter(*period, incident_ids=[found["incident_id"]])
        rows = list(queries.alerts(db, own, _ALERTS_SHOWN, None if found["certified"] else False))
        example = next((row for row in rows if row["radius"]), rows[0] if rows else None)
        flow = example and explain(db, example["flow_id"])
        done = found["actions"][:_ACTIONS_SHOWN]
        shown: Row = {"incident": found, "rows": rows, "flow": flow, "actions": done, "margin": margins(db)}
    return render(
        request,
        "incident.html",
        declared=_declared(flow) if flow else {},
        display_filter=wireshark.for_incident(found),
        searched=breakdown.ALERTS_SEARCHED,
        **shown,
    )


@router.get("/flows/{flow_id}")
def flow(request: Request, store: OpenStore, flow_id: str) -> Response:
    with store.read() as db:
        found = explain(db, flow_id)
        done = found["actions"][:_ACTIONS_SHOWN]
        shown: Row = {"flow": found, "actions": done, "rule_id": breakdown.muted_by(db, found["flow_id"])}
    shown["events"] = _alike_together(found["events"])
    return render(
        request, "flow.html", declared=_declared(found), display_filter=wireshark.for_flow(found), **shown
    )


def _alike_together(events: list[Row]) -> list[Row]:
    """A signature may fire on each of a flow's packets."""
    kinds = Counter(tuple(event[name] for name in _SHOWN_OF_EVENTS) for event in events)
    return [dict(zip(_SHOWN_OF_EVENTS, kind, strict=True), times=times) for kind, times in kinds.items()]


def _declared(flow: Row) -> dict[str, Any]:
    """This release's features of a flow's profile, by name. An older flow may have others too."""
    return {feature.name: feature for feature in profile_named(flow["profile"]).features}
