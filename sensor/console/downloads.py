"""Whole lists as CSV or JSON, and packets as pcap."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse

from sensor import filters
from sensor.console.context import OpenStore
from sensor.console.listings import LISTS, What
from sensor.console.shapes import ExportQuery
from sensor.errors import SensorError
from sensor.exports import csv_lines, json_lines
from storage.store import Store

_FORMS = {"csv": (csv_lines, "csv", "text/csv"), "json": (json_lines, "jsonl", "application/x-ndjson")}
_PCAP = "application/vnd.tcpdump.pcap"

router = APIRouter(default_response_class=StreamingResponse)


@router.get("/export/{what}", responses={200: {"content": {kind: {} for _, _, kind in _FORMS.values()}}})
def export(store: OpenStore, what: What, query: Annotated[ExportQuery, Query()]) -> Response:
    """All the incidents, alerts or flows that match, as CSV or as one JSON object a line."""
    if what == "flows" and (query.incident or query.severity or query.triage):
        raise SensorError("flows have no incident, severity or triage: export alerts")
    with store.read() as db:
        wanted = filters.read_filter(db, what, query.given())
    write, suffix, kind = _FORMS[query.format]

    def chunks() -> Iterator[str]:
        with store.read() as db:
            lines = write(LISTS[what].query(db, wanted, None), LISTS[what].columns)
            yield from iter(lambda: "".join(islice(lines, 1000)), "")

    return StreamingResponse(chunks(), headers=_attachment(f"{what}.{suffix}"), media_type=kind)


@router.get("/incidents/{incident_id}/packets", responses={200: {"content": {_PCAP: {}}}})
def incident_packets(store: OpenStore, incident_id: str) -> Response:
    """An incident's packets. If only some are still on disk, the file's name says so."""
    return _packets(store, "incident", filters.incident_id(incident_id))


@router.get("/flows/{flow_id}/packets", responses={200: {"content": {_PCAP: {}}}})
def flow_packets(store: OpenStore, flow_id: str) -> Response:
    """A flow's packets."""
    return _packets(store, "flow", filters.flow_id(flow_id))


def _packets(store: Store, noun: str, subject: int | str) -> Response:
    from sensor.packets import export_packets  # It loads Numba.

    with ExitStack() as stack:
        file = stack.enter_context(tempfile.TemporaryFile())
        exported = export_packets(store, subject, file)
        stack.pop_all()

    def chunks() -> Iterator[bytes]:
        with file:
            file.seek(0)
            yield from iter(partial(file.read, 1 << 20), b"")

    headers = _attachment(f"{noun}-{subject}{'-incomplete' if exported.shortfall else ''}.pcap")
    return StreamingResponse(
        chunks(), headers=headers | {"Content-Length": str(file.tell())}, media_type=_PCAP
    )


def _attachment(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}
