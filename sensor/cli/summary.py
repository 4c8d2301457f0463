"""What `ingest` tells its user: the incidents as soon as they are known, then what was read and found."""

import sys

from sensor.cli import listings
from sensor.cli.output import Row, say
from sensor.ingest import Ingested
from sensor.text import counted
from storage import details, queries
from storage.filter import Filter
from storage.store import Store

_INCIDENTS_SHOWN = 20


class Summary:
    def __init__(self, store: Store, result: Ingested, model_id: str) -> None:
        self._store = store
        self._result = result
        self._model_id = model_id
        self._shown: list[Row] = []

    def print_incidents(self) -> str:
        """Print those of the captures' worst incidents that are news. Returns their number in words."""
        with self._store.read() as db:
            incident_ids = details.incidents_in(db, self._result.capture_ids)
            wanted = Filter(incident_ids=incident_ids, muted=False)
            heard: list[Row] = [*queries.incidents(db, wanted)] if incident_ids else []
        rows = heard[:_INCIDENTS_SHOWN]
        if changed := [row for row in rows if row not in self._shown]:
            if self._shown:
                say("New or changed, now that every flow is certified:")
            listings.print_listing(changed, listings.INCIDENTS)
            say()
            sys.stdout.flush()
        self._shown = rows
        others, muted = len(heard) - len(rows), len(incident_ids) - len(heard)
        rest = f", of which `flowcert incidents` lists the other {others:,}" if others else ""
        return f"{len(heard) or 'none'}{rest}" + (f", and {muted:,} muted" if muted else "")

    def print_all(self) -> None:
        incidents, result = self.print_incidents(), self._result
        with self._store.read() as db:
            found = details.findings(db, result.capture_ids)
        for note in result.notes:
            say(note)
        if result.repeated:
            first, *others = result.repeated
            more = f" and {counted(len(others), 'more capture')}" if others else ""
            say(f"Passed over {first.name}{more}: stored already.")
        if known := result.flows - result.new_flows:
            say(f"Passed over {counted(known, 'flow')}: stored already.")
        if result.replaced:
            say(f"Replaced {counted(result.replaced, 'flow')} of which an earlier ingest had seen less.")
        if not found.flows:
            return
        say(f"Flows: {listings.tally(found.flows)}.")
        say(f"Alerts: {listings.tally(found.alerts)}.")
        say(f"Incidents: {incidents}.")
        if found.model_ids - {self._model_id}:
            say("Some of these verdicts are another model's: `flowcert certify --again` renews them.")
        elif found.flows["pending"]:
            say("`flowcert certify` works off the pending flows.")
