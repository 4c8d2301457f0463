"""Groups alerts into incidents. Pure: the store and `evaluate` share it. See docs/incidents.md.

Alerts are first gathered into strands: one class, from one source or from a crowd onto one target,
with no long pause. Each strand then continues an incident, opens one, or is left over. What is left
over is pooled without regard to class, by source and then by target.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import polars as pl

IDLE_GAP = timedelta(minutes=15)
BACK_TO_BACK = timedelta(seconds=10)
EVIDENCE = {"certified": 2, "weak": 1, "pending": 1}
LEAST_EVIDENCE = 10
CROWD = 10  # Sources onto one target in one minute.
UNKNOWN = "unknown"  # Some flow tables have no addresses.

IS_EVIDENCE = pl.col("status").is_in(list(EVIDENCE)) & (pl.col("label") != "Normal")


@dataclass
class Campaign:
    """The outline of some alerts. An address or port is None unless most of them share it."""

    label: str | None
    src_ip: str | None
    dst_ip: str | None
    dst_port: int | None
    first_seen: datetime
    last_seen: datetime
    incident_id: int = 0

    def pause(self, other: "Campaign") -> timedelta:
        """How far apart the two are in time."""
        return max(self.first_seen - other.last_seen, other.first_seen - self.last_seen, timedelta(0))


def group_alerts(alerts: pl.DataFrame, known: Iterable[Campaign] = (), next_id: int = 1) -> pl.DataFrame:
    """Give each of one sensor's alerts an `incident_id`, or null, and say whether that is `settled`.

    Reads first_seen, last_seen, src_ip, dst_ip, dst_port, label and status; rows that are no evidence
    may be among them. Alerts that arrive in batches continue the `known` incidents, and the unsettled
    ones are passed in again with each later batch. New incidents are numbered from `next_id`.
    """
    incidents = _Incidents(known, next_id)
    rows = as_sent(alerts).select(
        "first_seen", "last_seen", "src_ip", "dst_ip", "dst_port", "label", "status"
    )
    rows = rows.with_row_index("row").with_columns(pl.col("src_ip", "dst_ip").fill_null(UNKNOWN))
    loose = rows.filter(IS_EVIDENCE)
    party = pl.when(_in_a_crowd()).then("onto " + pl.col("dst_ip")).otherwise("src_ip")
    placed = []
    for key, fits, settles in (
        (party + " " + pl.col("label"), _continues, True),
        (pl.col("src_ip"), _same_source, False),
        (pl.col("dst_ip"), _same_victim, False),
    ):
        loose = _cut_into_strands(loose, key)
        choices = pl.DataFrame(
            list(incidents.place(_outlines(loose), fits, settles)),
            schema={"strand": pl.UInt32, "incident_id": pl.Int64, "settled": pl.Boolean},
            orient="row",
        )
        placed.append(loose.join(choices, on="strand").select("row", "incident_id", "settled"))
        loose = loose.join(choices, on="strand", how="anti")
    result = rows.join(pl.concat(placed), on="row", how="left", maintain_order="left")
    return result.select("incident_id", pl.col("settled").fill_null(~IS_EVIDENCE.fill_null(False)))


def as_sent(alerts: pl.DataFrame) -> pl.DataFrame:
    """Turn round the flood alerts whose initiator sent nothing, so that their source is who sent packets.

    A SYN-ACK's receiver counts as its flow's initiator. In a reflected flood, that is the victim.
    """
    if "fwd_packets" not in alerts.columns:
        return alerts
    reflected = (pl.col("label") == "DoS") & (pl.col("fwd_packets") == 0)
    turned = {
        "src_ip": pl.col("dst_ip"),
        "dst_ip": pl.col("src_ip"),
        "dst_port": pl.col("src_port"),
        "direction": pl.col("direction").replace({"inbound": "outbound", "outbound": "inbound"}),
        "answered": pl.lit(False),
        "fwd_packets": pl.lit(None),  # So that none is turned twice.
    }
    return alerts.with_columns(
        pl.when(reflected).then(value).otherwise(name).alias(name)
        for name, value in turned.items()
        if name in alerts.columns
    )


def _in_a_crowd() -> pl.Expr:
    """Whether an alert is one of many sources' onto one target, and its source does not stand out."""
    minute = pl.col("first_seen").dt.truncate("1m")
    sources = pl.col("src_ip").n_unique().over("dst_ip", minute)
    targets = pl.col("dst_ip").n_unique().over("src_ip", minute)
    tries = pl.len().over("src_ip", "dst_ip", minute)
    usual_tries = pl.len().over("dst_ip", minute) / sources
    floods = (pl.col("label") == "DoS") & (targets < sources)
    blends_in = (targets < 3) & (tries < 5 * usual_tries + LEAST_EVIDENCE)
    return (sources >= CROWD) & (floods | blends_in)


def _cut_into_strands(alerts: pl.DataFrame, key: pl.Expr) -> pl.DataFrame:
    """Number the runs of alerts that share the key and never pause for longer than the idle gap."""
    pause = pl.col("first_seen") - pl.col("last_seen").cum_max().over("key").shift()
    starts = (pl.col("key") != pl.col("key").shift()) | (pause > IDLE_GAP)
    ordered = alerts.with_columns(key=key).sort("key", "first_seen")
    return ordered.with_columns(strand=starts.fill_null(True).cum_sum())


def _outlines(alerts: pl.DataFrame) -> Iterator[tuple[int, int, Campaign]]:
    """Yield each strand's number, evidence and outline, the weightiest first."""
    strands = alerts.group_by("strand").agg(
        pl.col("first_seen").min(),
        pl.col("last_seen").max(),
        evidence=pl.col("status").replace_strict(EVIDENCE, return_dtype=pl.Int64).sum(),
    )
    shared = ("label", "src_ip", "dst_ip", "dst_port")
    for column in shared:
        counts = alerts.group_by("strand", column).len()
        majority = counts.filter(2 * pl.col("len") > pl.col("len").sum().over("strand"))
        strands = strands.join(majority.drop("len"), on="strand", how="left")
    strands = strands.sort(-pl.col("evidence"), "first_seen", "strand")
    for number, evidence, *outline in strands.select(
        "strand", "evidence", *shared, "first_seen", "last_seen"
    ).iter_rows():
        yield number, evidence, Campaign(*outline)


def _continues(incident: Campaign, strand: Campaign, enough: bool) -> bool:
    """The same attack goes on; or the same traffic does, and the model wavers between classes."""
    if incident.label == strand.label:
        is_shared = strand.label == "DoS" or (incident.src_ip is None and strand.src_ip is None)
        return _same_source(incident, strand, enough) or (is_shared and _same_target(incident, strand))
    aims = [(each.src_ip, each.dst_ip, each.dst_port) for each in (incident, strand)]
    return enough and aims[0] == aims[1] and incident.pause(strand) <= BACK_TO_BACK


def _same_source(incident: Campaign, strand: Campaign, _enough: bool) -> bool:
    return strand.src_ip is not None and incident.src_ip == strand.src_ip


def _same_victim(incident: Campaign, strand: Campaign, _enough: bool) -> bool:
    return _same_target(incident, strand) and (incident.src_ip is None or incident.label == "DoS")


def _same_target(incident: Campaign, strand: Campaign) -> bool:
    return strand.dst_ip is not None and incident.dst_ip == strand.dst_ip


class _Incidents:
    """The incidents so far, found by their source or their target."""

    def __init__(self, known: Iterable[Campaign], next_id: int) -> None:
        self._by_address: dict[str, list[Campaign]] = defaultdict(list)
        self._next_id = next_id
        for incident in known:
            self._add(replace(incident))

    def place(
        self,
        strands: Iterable[tuple[int, int, Campaign]],
        fits: Callable[[Campaign, Campaign, bool], bool],
        settles: bool,
    ) -> Iterator[tuple[int, int, bool]]:
        """Yield (strand, incident, settled) for each strand that joins an incident or opens one."""
        for number, evidence, strand in strands:
            enough = evidence >= LEAST_EVIDENCE
            if homes := [incident for incident in self._near(strand) if fits(incident, strand, enough)]:
                home = min(homes, key=lambda each: (each.label != strand.label, each.pause(strand)))
                home.first_seen = min(home.first_seen, strand.first_seen)
                home.last_seen = max(home.last_seen, strand.last_seen)
                yield number, home.incident_id, settles
            elif enough:
                self._add(replace(strand, incident_id=self._next_id))
                yield number, self._next_id, True
                self._next_id += 1

    def _add(self, incident: Campaign) -> None:
        for address in filter(None, (incident.src_ip, incident.dst_ip)):
            self._by_address[address].append(incident)

    def _near(self, strand: Campaign) -> Iterator[Campaign]:
        for address in filter(None, (strand.src_ip, strand.dst_ip)):
            yield from (each for each in self._by_address.get(address, ()) if each.pause(strand) <= IDLE_GAP)
