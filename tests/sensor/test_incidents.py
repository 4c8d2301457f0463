import random
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from sensor.incidents import group_alerts

START = datetime(2026, 3, 1, 12, tzinfo=UTC)


def alerts(count, *, at=0.0, every=0.01, **fields):
    """Alerts at a steady pace. A field may be a function of the alert's number."""
    usual = {"src_ip": "10.0.0.9", "dst_ip": "10.0.0.1", "dst_port": 80, "label": "Probe"}
    fields = {**usual, "status": "certified", **fields}
    times = [START + timedelta(seconds=at + every * i) for i in range(count)]
    columns = {name: [v(i) if callable(v) else v for i in range(count)] for name, v in fields.items()}
    return pl.DataFrame({"first_seen": times, "last_seen": times, **columns})


def host(i):
    return f"10.1.{i // 250}.{i % 250 + 1}"


def stranger(i):
    return ".".join(map(str, random.Random(i).randbytes(4)))


def wavering(*labels):
    return lambda i: random.Random(i).choice(labels)


def grouped(*parts):
    """The set of incidents that each part's alerts fall in."""
    ids = iter(group_alerts(pl.concat(parts))["incident_id"])
    return [{next(ids) for _ in range(len(part))} for part in parts]


CAMPAIGNS = {
    "spoofed flood": lambda: alerts(4000, src_ip=stranger, label="DoS"),
    "spoofed flood of two classes": lambda: alerts(900, src_ip=stranger, label=wavering("DoS", "Probe")),
    "spoofed flood on all ports": lambda: alerts(900, src_ip=stranger, dst_port=lambda i: i, label="DoS"),
    "flood spoofed from a /24": lambda: alerts(3000, src_ip=lambda i: host(i % 250), label="Probe"),
    "three flooders": lambda: alerts(300, src_ip=lambda i: host(i // 100), label="DoS"),
    "sweep": lambda: alerts(500, dst_ip=host),
    "sweep called a flood": lambda: alerts(2000, dst_ip=lambda i: host(i // 20), label="DoS"),
    "port scan": lambda: alerts(1000, dst_port=lambda i: i),
    "port scan of three classes": lambda: alerts(
        1000, dst_port=lambda i: i, label=wavering("Probe", "DoS", "Exploitation")
    ),
    "port scan whose class changes": lambda: alerts(
        200, dst_port=lambda i: i, label=lambda i: "Probe" if i < 90 else "DoS"
    ),
    "password spray": lambda: alerts(600, every=2, dst_ip=lambda i: host(i % 30), label="CredentialAccess"),
    "slow scan": lambda: alerts(12, every=600, dst_port=lambda i: i, status="weak"),
    "ten weak alerts of three classes": lambda: alerts(
        10, status="weak", label=lambda i: ("Probe", "DoS", "Exploitation")[i % 3]
    ),
    "ten slow sources": lambda: alerts(10, every=100, src_ip=stranger, status="weak"),
}


@pytest.mark.parametrize("name", CAMPAIGNS)
def test_a_campaign_is_one_incident(name):
    assert grouped(CAMPAIGNS[name]()) == [{1}]


def test_a_flood_of_40000_spoofed_sources_is_one_incident():
    assert grouped(alerts(40_000, every=0.002, src_ip=stranger, label="DoS")) == [{1}]


@pytest.mark.parametrize("apart", [0, 30])
def test_one_hosts_scan_logins_and_flood_are_three_incidents(apart):
    scan = alerts(1000, dst_port=lambda i: i)
    logins = alerts(20, at=apart, every=0.5, dst_port=22, label="CredentialAccess")
    flood = alerts(2000, at=2 * apart, label="DoS")
    assert grouped(scan, logins, flood) == [{2}, {3}, {1}]


@pytest.mark.parametrize("ours", [{"dst_ip": lambda i: host(i % 20)}, {"dst_ip": host(0)}])
def test_the_internets_scanning_does_not_swallow_a_scanner_at_home(ours):
    noise = alerts(1200, every=0.04, src_ip=stranger, dst_ip=lambda i: host(i % 20))
    theirs, own = grouped(noise, alerts(40, dst_port=lambda i: i, **ours))
    assert len(own) == 1
    assert not own & {*theirs, None}


@pytest.mark.parametrize(
    ("count", "fields"),
    [
        (4, {}),
        (9, {"status": "weak"}),
        (50, {"status": "abstained"}),
        (50, {"status": "abstained", "label": None}),
        (50, {"label": "Normal"}),
        (50, {"every": 1000}),
        (50, {"src_ip": stranger, "dst_ip": host}),
    ],
)
def test_too_little_evidence_opens_nothing(count, fields):
    few = alerts(count, **fields).cast({"label": pl.String})
    assert grouped(few) == [{None}]


def test_a_pause_longer_than_the_idle_gap_starts_another_incident():
    assert grouped(alerts(30), alerts(20, at=890), alerts(10, at=1800)) == [{1}, {1}, {2}]


def test_the_order_of_rows_does_not_matter():
    mixed = pl.concat([make().with_columns(pl.col("dst_port") + 1) for make in CAMPAIGNS.values()])
    mixed = mixed.with_columns(group_alerts(mixed)).sample(fraction=1, shuffle=True, seed=1)
    assert group_alerts(mixed)["incident_id"].equals(mixed["incident_id"])


def test_no_alerts():
    assert group_alerts(alerts(1).clear()).is_empty()
