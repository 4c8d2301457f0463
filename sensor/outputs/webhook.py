"""Posts each new certified incident as JSON."""

import json
from collections.abc import Mapping
from typing import Any

import httpx

from sensor import wording
from sensor.errors import SensorError
from sensor.settings import Settings
from sensor.text import counted, iso_time

Row = Mapping[str, Any]


class Webhook:
    """Errors name the host alone, because the rest of such a URL is often its password."""

    name = "webhook"
    tells_weak = tells_updates = False

    def __init__(self, settings: Settings) -> None:
        self._url = httpx.URL(str(settings.webhook))
        self.origin = f"{self._url.scheme}://{self._url.netloc.decode()}"
        self._timeout = settings.webhook_timeout.total_seconds()
        self._headers = {"Content-Type": "application/json", "User-Agent": "flowcert"}
        if settings.webhook_token:
            self._headers["Authorization"] = f"Bearer {settings.webhook_token}"

    def send(self, incident: Row, alert: Row, sequence: int) -> None:
        proof = {name: value for name, value in alert.items() if name not in ("src_key", "dst_key", "seed")}
        body = json.dumps(
            {"text": _summary(incident), "incident": incident, "alert": proof}, default=iso_time
        )
        key = f"flowcert-{incident['incident_id']}-{incident['first_seen']:%Y%m%d}"
        status = self._request("POST", body, {"Idempotency-Key": key})
        if not httpx.codes.is_success(status):
            raise SensorError(f"the webhook at {self.origin} answered with status {status}")

    def probe(self) -> int:
        """The status of a HEAD request, which delivers nothing."""
        return self._request("HEAD", None, {})

    def _request(self, method: str, body: str | None, headers: dict[str, str]) -> int:
        try:
            with httpx.stream(
                method, self._url, content=body, headers=self._headers | headers, timeout=self._timeout
            ) as response:
                return response.status_code
        except httpx.HTTPError as error:
            cause = "no answer in time" if isinstance(error, httpx.TimeoutException) else error
            raise SensorError(f"the webhook at {self.origin} cannot be reached: {cause}") from None


def _summary(incident: Row) -> str:
    source = wording.party(incident["src_ip"], incident["sources"])
    target = wording.party(incident["dst_ip"], incident["targets"])
    return (
        f"Incident {incident['incident_id']} on {incident['sensor']}, {incident['severity']} severity: "
        f"{incident['label']} from {source} to {target} ({wording.service(incident)}), "
        f"{counted(incident['certified'], 'certified alert')}"
    )
