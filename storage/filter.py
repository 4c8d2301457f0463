"""What a list is asked to show."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from ipaddress import IPv4Network, IPv6Network

Networks = Sequence[IPv4Network | IPv6Network]

SEVERITIES = ("critical", "high", "medium", "low")


@dataclass(frozen=True)
class Filter:
    """A row must match every field that is given, and any one of a field's values."""

    since: datetime | None = None
    until: datetime | None = None
    networks: Networks = ()  # At either end, as `ports` are but for an incident.
    sources: Networks = ()
    targets: Networks = ()
    ports: Sequence[int] = ()
    labels: Sequence[str] = ()
    statuses: Sequence[str] = ()
    sensors: Sequence[str] = ()
    incident_ids: Sequence[int] = ()
    flow_ids: Sequence[str] = ()
    severities: Sequence[str] = ()
    triage: Sequence[str] = ()
    muted: bool | None = None
    signed: bool | None = None  # Whether Suricata alerted on a flow, in the period that its logs cover.

    def address_choices(self) -> list[tuple[Networks, Sequence[str]]]:
        """Each filter on addresses that is given, with the ends of a flow that can satisfy it."""
        every = ((self.networks, ["src", "dst"]), (self.sources, ["src"]), (self.targets, ["dst"]))
        return [(networks, ends) for networks, ends in every if networks]
