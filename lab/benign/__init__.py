"""Ordinary traffic, above all the kinds that resemble an attack in their counts, sizes and timing."""

from lab.benign import accounts, checks, infrastructure, outages, web
from lab.scenario import Scenario

SCENARIOS = tuple(
    Scenario(script.__name__.replace("_", "-"), script, seconds=150)
    for script in (
        checks.health_checks,
        checks.monitoring,
        web.browsing,
        web.busy_sites,
        web.back_ends,
        accounts.logins,
        accounts.mail,
        infrastructure.datagram_services,
        outages.retries_and_peers,
    )
)
