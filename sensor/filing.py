"""Keeps the stored alerts and incidents in step with the verdicts, inside the caller's transaction."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import polars as pl
from sqlalchemy import Connection, RowMapping

from sensor.incidents import (
    EVIDENCE,
    IDLE_GAP,
    IS_EVIDENCE,
    LEAST_EVIDENCE,
    UNKNOWN,
    Campaign,
    as_sent,
    group_alerts,
)
from sensor.severity import severity
from storage import alerts, counters, incidents, mute_rules, replacing, retention, tallies

# The slowest campaign that can open an incident takes this long to do so.
_REACH = LEAST_EVIDENCE * IDLE_GAP


def file_alerts(db: Connection, flow_ids: Sequence[str]) -> None:
    """Bring the alerts of these flows, and the incidents around them, up to date."""
    while flow_ids:
        old = as_sent(alerts.stored(db, flow_ids))
        new = _carry_over(as_sent(alerts.due(db, flow_ids)), old).select(old.columns)
        newly_muted = new.drop_nulls("muted_by").join(old, on=["flow_id", "muted_by"], how="anti")
        mute_rules.count_hits(db, Counter(newly_muted["muted_by"]))
        before, after = [old], [new.filter("settled")]
        for (sensor,), loose in new.filter(~pl.col("settled")).group_by("sensor", maintain_order=True):
            near = _neighbours(db, sensor, loose).join(old, on="flow_id", how="anti")
            placed = _place(db, sensor, pl.concat([loose, near]))
            moved = placed.join(near, on=["flow_id", "incident_id", "settled"], how="anti", nulls_equal=True)
            before.append(near.join(moved, on="flow_id", how="semi"))
            after.append(moved)
        old, new = pl.concat(before), pl.concat(after)
        alerts.replace(db, old, new)
        flow_ids = _revise_incidents(db, old, new)


def remove_flows(db: Connection, flow_ids: Collection[str]) -> None:
    """Delete flows with all that hangs on them, and keep totals and incidents in step."""
    if flow_ids:
        file_alerts(db, retention.strip_verdicts(db, flow_ids))
        retention.erase(db, flow_ids)


def replace_flows(db: Connection, lost: pl.DataFrame) -> None:
    """Delete each `flow_id`, and leave its triage and comments to its `heir`."""
    replacing.bequeath(db, lost)
    remove_flows(db, lost["flow_id"].to_list())


def _carry_over(due: pl.DataFrame, old: pl.DataFrame) -> pl.DataFrame:
    """An alert stays in its incident while it is evidence of the same class."""
    kept = old.select("flow_id", "incident_id", "settled", was="label")
    return (
        due.join(kept, on="flow_id", how="left", maintain_order="left")
        .with_columns(
            incident_id=pl.when(IS_EVIDENCE & (pl.col("label") == pl.col("was"))).then("incident_id"),
        )
        .with_columns(
            severity=severity(),
            settled=~IS_EVIDENCE | (pl.col("incident_id").is_not_null() & pl.col("settled")),
        )
    )


def _neighbours(db: Connection, sensor: str, loose: pl.DataFrame) -> pl.DataFrame:
    since, until = _span(loose)
    return as_sent(alerts.unsettled(db, loose, since - _REACH, until + _REACH).filter(sensor=sensor))


def _place(db: Connection, sensor: str, rows: pl.DataFrame) -> pl.DataFrame:
    since, until = _span(rows)
    known = map(_outline, incidents.active(db, sensor, since - IDLE_GAP, until + IDLE_GAP))
    last_id = counters.read(db)["incident"]
    placed = group_alerts(rows, known, last_id + 1)
    counters.add(db, {"incident": placed["incident_id"].filter(placed["incident_id"] > last_id).n_unique()})
    return rows.with_columns(
        placed["settled"], incident_id=placed["incident_id"].fill_null(rows["incident_id"])
    )


def _span(rows: pl.DataFrame) -> tuple[Any, ...]:
    return rows.select(pl.min("first_seen"), pl.max("last_seen")).row(0)


def _outline(row: RowMapping) -> Campaign:
    source = row["src_ip"] if row["sources"] else UNKNOWN
    target = row["dst_ip"] if row["targets"] else UNKNOWN
    times = row["first_seen"], row["last_seen"]
    return Campaign(row["label"], source, target, row["dst_port"], *times, row["incident_id"])


def _revise_incidents(db: Connection, old: pl.DataFrame, new: pl.DataFrame) -> list[str]:
    """Rewrite the incidents that lost or gained alerts. Returns the alerts of any that were withdrawn."""
    sensors = dict(pl.concat([old, new]).select("incident_id", "sensor").unique().iter_rows())
    gains = tallies.update(db, old, new)
    if not gains:
        return []
    rules = mute_rules.soonest_first(db)
    # An incident keeps its id and its triage for as long as certificates can still bear it out.
    standing = {
        incident_id: {"sensor": sensors[incident_id], **_facts(counts, rules)}
        for incident_id, counts in tallies.read(db, gains).items()
        if _evidence(counts["status"], pending=EVIDENCE["certified"]) >= LEAST_EVIDENCE
    }
    grounds = {"label": pl.String, "direction": pl.String, "answered": pl.Boolean}
    levels = pl.DataFrame(list(standing.values()), grounds).select(severity()).to_series()
    for facts, level in zip(standing.values(), levels, strict=True):
        facts["severity"] = level
    incidents.save(db, standing, gains)
    return incidents.withdraw(db, gains.keys() - standing.keys())


def _facts(counts: Mapping[str, Counter[str]], rules: Sequence[int]) -> dict[str, Any]:
    statuses = counts["status"]
    # Until certificates alone bear an incident out, the next ones may still take it away.
    is_proved = _evidence(statuses, pending=0) >= LEAST_EVIDENCE
    port, protocol = _commonest(counts["dst_port"]), _commonest(counts["protocol"])
    return {
        **{name: _commonest(counts[name]) for name in ("label", "direction", "src_ip", "dst_ip")},
        "dst_port": port and int(port),
        "protocol": protocol and int(protocol),
        "status": ("certified" if statuses["certified"] else "weak") if is_proved else "pending",
        "alerts": statuses.total(),
        "certified": statuses["certified"],
        "answered": "true" in counts["answered"],
        "muted_by": mute_rules.over_incident(counts["muted_by"], statuses.total(), rules),
    }


def _evidence(statuses: Counter[str], pending: int) -> int:
    """The points of some alerts, if each pending one comes to give so many."""
    return sum(weight * statuses[status] for status, weight in (EVIDENCE | {"pending": pending}).items())


def _commonest(counts: Counter[str]) -> str | None:
    return max(sorted(counts), key=counts.__getitem__, default=None)
