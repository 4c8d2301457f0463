"""The tables as they are now. Migrations make them, and a test holds the two equal.

Tables with a row for each flow have no foreign keys: checking them would cost more than the insert.
"""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ColumnElement,
    DateTime,
    Dialect,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    column,
    false,
)
from sqlalchemy.types import TypeEngine

NORMAL = "Normal"  # The one class that is no attack.


class Time(TypeDecorator[datetime]):
    """A moment in UTC. SQLite holds it as text that sorts, spelled as its own date functions spell it."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


Key = Text  # The migrations make these sort byte by byte, whatever the database's language.
Kind = TypeEngine[Any] | type[TypeEngine[Any]]


def _required(**kinds: Kind) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name, kind in kinds.items()]


def _optional(**kinds: Kind) -> list[Column[Any]]:
    return [Column(name, kind) for name, kind in kinds.items()]


def _endpoints() -> list[Column[Any]]:
    """These are optional because some flow tables lack them."""
    return _optional(
        community_id=Text, src_ip=Text, src_port=Integer, dst_ip=Text, dst_port=Integer, protocol=Integer
    )


def _partial(name: str, key: str, where: ColumnElement[bool]) -> Index:
    return Index(name, key, sqlite_where=where, postgresql_where=where)


def _collected(table: str) -> tuple[Column[Any], Index]:
    """When a daemon stored the row, in Unix seconds. Retention removes only rows that have it."""
    index = _partial(f"{table}_collected", "collected_at", column("collected_at").is_not(None))
    return Column("collected_at", BigInteger), index


metadata = MetaData()

counters = Table("counters", metadata, Column("name", Text, primary_key=True), *_required(value=BigInteger))

models = Table(
    "models",
    metadata,
    Column("model_id", Key, primary_key=True),
    *_required(profile=Text, threat=Text, target=Double, spec=Text, folder=Text, added_at=Time),
    *_optional(weights=LargeBinary),
)

# The stream is the period of all the files that a capture has been read with.
captures = Table(
    "captures",
    metadata,
    Column("capture_id", Integer, primary_key=True),
    *_required(sensor=Text, profile=Text, path=Text),
    *_optional(sha256=Text, packets=BigInteger, first_seen=Time, last_seen=Time, finished_at=Time),
    *_optional(collected_at=BigInteger, stream_since=Time, stream_until=Time),
    UniqueConstraint("sha256", "sensor", "profile", name="captures_once"),
)

layouts = Table("layouts", metadata, Column("layout_id", Integer, primary_key=True), *_required(fields=Text))

# Flows that were stored together share a `block`. It leads their indexes, so that a commit writes only to
# the end of each. Indexes on addresses and ports alone would have it write all over the file.
flows = Table(
    "flows",
    metadata,
    Column("flow_id", Key, primary_key=True),
    *_required(sensor=Text, first_seen=Time, last_seen=Time),
    *_optional(capture_id=Integer),
    *_endpoints(),
    *_optional(src_key=Key, dst_key=Key, direction=Text),
    *_optional(fwd_packets=BigInteger, bwd_packets=BigInteger, fwd_bytes=BigInteger, bwd_bytes=BigInteger),
    *_required(answered=Boolean, model_id=Key, predicted=Text, layout_id=Integer, features=LargeBinary),
    Index("flows_by_time", "first_seen"),
    *_collected("flows"),
    Column("block", Integer, nullable=False, server_default="0"),
    Index("flows_by_source", "block", "src_key"),
    Index("flows_by_target", "block", "dst_key"),
    Index("flows_by_source_port", "block", "src_port"),
    Index("flows_by_target_port", "block", "dst_port"),
    Index("flows_by_sensor", "block", "sensor"),
)

certificates = Table(
    "certificates",
    metadata,
    Column("flow_id", Key, primary_key=True),
    Column("model_id", Key, primary_key=True),
    *_optional(label=Text),
    *_required(status=Text, radius=Double, votes=Integer, samples=Integer, bound=Double),
    *_required(sigma=Double, alpha=Double, early_stopped=Boolean, anchor_distance=Double),
    *_required(seed=BigInteger, generator=Text, device=Text, dtype=Text, certified_at=Time),
    _partial("certificates_short", "status", column("status") != "certified"),
)

queue = Table(
    "queue",
    metadata,
    Column("flow_id", Key, primary_key=True),
    *_required(model_id=Key, priority=Integer, leased_until=Double),
    Index("queue_in_order", "model_id", "priority", "flow_id"),
)

alerts = Table(
    "alerts",
    metadata,
    Column("flow_id", Key, primary_key=True),
    *_required(first_seen=Time, last_seen=Time, label=Text, status=Text, certified=Boolean),
    *_optional(incident_id=BigInteger),
    *_required(severity=Text, settled=Boolean),
    *_optional(muted_by=Integer),
    Index("alerts_by_time", "certified", "first_seen"),
    Index("alerts_by_incident", "incident_id", "first_seen"),
    Index("alerts_by_incident_end", "incident_id", "last_seen"),
    Index("alerts_by_kind", "muted_by", "severity", "status", "label"),
    _partial("alerts_unsettled", "first_seen", column("settled") == false()),
)

incident_records = Table(
    "incident_records",
    metadata,
    Column("incident_id", BigInteger, primary_key=True, autoincrement=False),
    *_required(revision=BigInteger, sensor=Text, label=Text, status=Text, severity=Text),
    *_optional(direction=Text),
    *_required(first_seen=Time, last_seen=Time),
    *_optional(src_ip=Text, dst_ip=Text, dst_port=Integer, protocol=Integer),
    *_required(sources=BigInteger, targets=BigInteger, ports=BigInteger),
    *_required(alerts=BigInteger, certified=BigInteger, answered=Boolean, updated_at=Time),
    *_optional(muted_by=Integer),
    Column("triage", Text, nullable=False, server_default="new"),
    Index("incidents_by_severity", "severity", "status", "last_seen"),
    Index("incidents_by_time", "last_seen"),
    Index("incidents_by_revision", "revision", unique=True),
)

# How many of an incident's alerts have each source, target, port, class and so on.
tallies = Table(
    "tallies",
    metadata,
    Column("tally_id", Key, primary_key=True),
    *_required(incident_id=BigInteger, field=Text, value=Text, alerts=BigInteger),
    *_optional(sort_key=Key),  # Of an address or a port.
    Index("tallies_by_size", "incident_id", "field", "alerts"),
    Index("tallies_by_key", "field", "sort_key", "incident_id"),
)

analysts = Table(
    "analysts",
    metadata,
    Column("name", Text, primary_key=True),
    *_required(token_sha256=Text, added_at=Time),
)

# `triage` is the state that an action sets, if any, and `affected` counts its incidents or alerts.
actions = Table(
    "actions",
    metadata,
    Column("action_id", Integer, primary_key=True),
    *_required(done_at=Time, analyst=Text, verb=Text, subject=Text, comment=Text),
    *_optional(triage=Text, affected=BigInteger, rule_id=Integer, undone_by=Integer),
)

incident_actions = Table(
    "incident_actions",
    metadata,
    Column("incident_id", BigInteger, primary_key=True, autoincrement=False),
    Column("action_id", Integer, primary_key=True, autoincrement=False),
    Index("incidents_by_action", "action_id"),
)

# With an `incident_id`, the action was on that incident while this flow was in it.
flow_actions = Table(
    "flow_actions",
    metadata,
    Column("flow_id", Key, primary_key=True),
    Column("action_id", Integer, primary_key=True, autoincrement=False),
    *_optional(incident_id=BigInteger),
    *_required(label=Text),
    Index("flows_by_action", "action_id"),
)

mute_rules = Table(
    "mute_rules",
    metadata,
    Column("rule_id", Integer, primary_key=True),
    *_optional(label=Text, src=Text, dst=Text, port=Integer, expires_at=Time, file=Text),
    *_optional(src_low=Key, src_high=Key, dst_low=Key, dst_high=Key),
    *_required(reason=Text, hits=BigInteger, analyst=Text, added_at=Time, removed=Boolean),
)

# What other tools saw. `source` names the tool, and `event_links` ties an event to any number of flows.
events = Table(
    "events",
    metadata,
    Column("event_id", Key, primary_key=True),
    *_required(sensor=Text, source=Text, first_seen=Time, last_seen=Time),
    *_endpoints(),
    *_optional(application=Text, server_name=Text, signature=Text, signature_id=BigInteger, uid=Text),
    Index("events_by_time", "last_seen"),
    _partial("events_signed", "event_id", column("signature").is_not(None)),
    _partial("events_of_suricata", "first_seen", column("source") == "suricata"),
    *_collected("events"),
)

event_links = Table(
    "event_links",
    metadata,
    Column("flow_id", Key, primary_key=True),
    Column("event_id", Key, primary_key=True),
    Index("links_by_event", "event_id"),
)

# Where a sensor's daemon stands in its inputs and outputs.
checkpoints = Table(
    "checkpoints",
    metadata,
    Column("sensor", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    *_required(value=LargeBinary),
)

# What an output has said of an incident: all that was proved until `told_until`. The other times are seconds.
notices = Table(
    "notices",
    metadata,
    Column("incident_id", BigInteger, primary_key=True, autoincrement=False),
    Column("output", Text, primary_key=True),
    *_required(sensor=Text, told_until=Time, sent=Integer, certified=Boolean, failures=Integer),
    *_optional(sent_at=Double, due_at=Double),
    Index("notices_in_order", "due_at"),
)
