"""Flows, certificates, alerts, incidents, outside events, and the views over them."""

from alembic import op

revision = "0001"
down_revision = None

SPELLINGS = {
    "sqlite": {
        "key": "TEXT",
        "time": "DATETIME",
        "real": "DOUBLE",
        "bytes": "BLOB",
        "serial": "INTEGER",
        "compact": "WITHOUT ROWID",
        "churning": "WITHOUT ROWID",
        "false": "0",
        "true": "1",
        "likely": "likely",  # Or its planner takes half of a table for ten rows.
        "now": "strftime('%Y-%m-%d %H:%M:%f', 'now')",
    },
    "postgresql": {
        "key": 'TEXT COLLATE "C"',
        "time": "TIMESTAMPTZ",
        "real": "DOUBLE PRECISION",
        "bytes": "BYTEA",
        "serial": "SERIAL",
        "compact": "",
        "churning": "WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 50000)",
        "false": "false",
        "true": "true",
        "likely": "",
        "now": "statement_timestamp()",
    },
}

TABLES = """
CREATE TABLE counters (name TEXT NOT NULL PRIMARY KEY, value BIGINT NOT NULL);
INSERT INTO counters VALUES ('incident', 0), ('revision', 0),
    ('pending', 0), ('certified', 0), ('weak', 0), ('abstained', 0), ('skipped', 0);

CREATE TABLE models (
    model_id {key} NOT NULL PRIMARY KEY, profile TEXT NOT NULL, threat TEXT NOT NULL,
    target {real} NOT NULL, spec TEXT NOT NULL, folder TEXT NOT NULL, added_at {time} NOT NULL
);

CREATE TABLE captures (
    capture_id {serial} NOT NULL PRIMARY KEY, sensor TEXT NOT NULL, profile TEXT NOT NULL,
    path TEXT NOT NULL, sha256 TEXT, packets BIGINT, first_seen {time}, last_seen {time}, finished_at {time},
    collected_at BIGINT,
    CONSTRAINT captures_once UNIQUE (sha256, sensor, profile)
);

CREATE TABLE layouts (layout_id {serial} NOT NULL PRIMARY KEY, fields TEXT NOT NULL);

CREATE TABLE flows (
    flow_id {key} NOT NULL PRIMARY KEY, sensor TEXT NOT NULL,
    first_seen {time} NOT NULL, last_seen {time} NOT NULL, capture_id INTEGER,
    community_id TEXT, src_ip TEXT, src_port INTEGER, dst_ip TEXT, dst_port INTEGER, protocol INTEGER,
    src_key {key}, dst_key {key}, direction TEXT,
    fwd_packets BIGINT, bwd_packets BIGINT, fwd_bytes BIGINT, bwd_bytes BIGINT,
    answered BOOLEAN NOT NULL, model_id {key} NOT NULL, predicted TEXT NOT NULL,
    layout_id INTEGER NOT NULL, features {bytes} NOT NULL, collected_at BIGINT
);
CREATE INDEX flows_by_time ON flows (first_seen);
CREATE INDEX flows_collected ON flows (collected_at) WHERE collected_at IS NOT NULL;

CREATE TABLE certificates (
    flow_id {key} NOT NULL, model_id {key} NOT NULL, label TEXT, status TEXT NOT NULL,
    radius {real} NOT NULL, votes INTEGER NOT NULL, samples INTEGER NOT NULL, bound {real} NOT NULL,
    sigma {real} NOT NULL, alpha {real} NOT NULL,
    early_stopped BOOLEAN NOT NULL, anchor_distance {real} NOT NULL,
    seed BIGINT NOT NULL, generator TEXT NOT NULL, device TEXT NOT NULL, dtype TEXT NOT NULL,
    certified_at {time} NOT NULL,
    PRIMARY KEY (flow_id, model_id)
) {compact};

CREATE TABLE queue (
    flow_id {key} NOT NULL PRIMARY KEY, model_id {key} NOT NULL,
    priority INTEGER NOT NULL, leased_until {real} NOT NULL
) {churning};
CREATE INDEX queue_in_order ON queue (model_id, priority, flow_id);

CREATE TABLE alerts (
    flow_id {key} NOT NULL PRIMARY KEY, first_seen {time} NOT NULL, last_seen {time} NOT NULL,
    label TEXT NOT NULL, status TEXT NOT NULL, certified BOOLEAN NOT NULL,
    incident_id BIGINT, severity TEXT NOT NULL,
    settled BOOLEAN NOT NULL, muted_by INTEGER
) {compact};
CREATE INDEX alerts_by_time ON alerts (certified, first_seen);
CREATE INDEX alerts_by_incident ON alerts (incident_id, first_seen);
CREATE INDEX alerts_by_incident_end ON alerts (incident_id, last_seen);
CREATE INDEX alerts_muted ON alerts (muted_by) WHERE muted_by IS NOT NULL;
CREATE INDEX alerts_unsettled ON alerts (first_seen) WHERE settled = {false};

CREATE TABLE incident_records (
    incident_id BIGINT NOT NULL PRIMARY KEY, revision BIGINT NOT NULL, sensor TEXT NOT NULL,
    label TEXT NOT NULL, status TEXT NOT NULL, severity TEXT NOT NULL, direction TEXT,
    first_seen {time} NOT NULL, last_seen {time} NOT NULL,
    src_ip TEXT, dst_ip TEXT, dst_port INTEGER, protocol INTEGER,
    sources BIGINT NOT NULL, targets BIGINT NOT NULL, ports BIGINT NOT NULL,
    alerts BIGINT NOT NULL, certified BIGINT NOT NULL, answered BOOLEAN NOT NULL, updated_at {time} NOT NULL,
    muted_by INTEGER, triage TEXT NOT NULL DEFAULT 'new'
);
CREATE INDEX incidents_by_severity ON incident_records (severity, status, last_seen);
CREATE INDEX incidents_by_time ON incident_records (last_seen);
CREATE UNIQUE INDEX incidents_by_revision ON incident_records (revision);

CREATE TABLE tallies (
    tally_id {key} NOT NULL PRIMARY KEY, incident_id BIGINT NOT NULL,
    field TEXT NOT NULL, value TEXT NOT NULL, alerts BIGINT NOT NULL, sort_key {key}
) {compact};
CREATE INDEX tallies_by_size ON tallies (incident_id, field, alerts);
CREATE INDEX tallies_by_key ON tallies (field, sort_key, incident_id);

CREATE TABLE analysts (name TEXT NOT NULL PRIMARY KEY, token_sha256 TEXT NOT NULL, added_at {time} NOT NULL);

CREATE TABLE actions (
    action_id {serial} NOT NULL PRIMARY KEY, done_at {time} NOT NULL, analyst TEXT NOT NULL,
    verb TEXT NOT NULL, subject TEXT NOT NULL, comment TEXT NOT NULL,
    triage TEXT, affected BIGINT, rule_id INTEGER, undone_by INTEGER
);

CREATE TABLE incident_actions (
    incident_id BIGINT NOT NULL, action_id INTEGER NOT NULL, PRIMARY KEY (incident_id, action_id)
) {compact};
CREATE INDEX incidents_by_action ON incident_actions (action_id);

CREATE TABLE flow_actions (
    flow_id {key} NOT NULL, action_id INTEGER NOT NULL, incident_id BIGINT, label TEXT NOT NULL,
    PRIMARY KEY (flow_id, action_id)
) {compact};
CREATE INDEX flows_by_action ON flow_actions (action_id);

CREATE TABLE mute_rules (
    rule_id {serial} NOT NULL PRIMARY KEY, label TEXT, src TEXT, dst TEXT, port INTEGER,
    expires_at {time}, file TEXT, src_low {key}, src_high {key}, dst_low {key}, dst_high {key},
    reason TEXT NOT NULL, hits BIGINT NOT NULL, analyst TEXT NOT NULL, added_at {time} NOT NULL,
    removed BOOLEAN NOT NULL
);

CREATE TABLE events (
    event_id {key} NOT NULL PRIMARY KEY, sensor TEXT NOT NULL, source TEXT NOT NULL,
    first_seen {time} NOT NULL, last_seen {time} NOT NULL,
    community_id TEXT, src_ip TEXT, src_port INTEGER, dst_ip TEXT, dst_port INTEGER, protocol INTEGER,
    application TEXT, server_name TEXT, signature TEXT, signature_id BIGINT, uid TEXT, collected_at BIGINT
);
CREATE INDEX events_by_time ON events (last_seen);
CREATE INDEX events_collected ON events (collected_at) WHERE collected_at IS NOT NULL;

CREATE TABLE event_links (
    flow_id {key} NOT NULL, event_id {key} NOT NULL, PRIMARY KEY (flow_id, event_id)
) {compact};
CREATE INDEX links_by_event ON event_links (event_id);

CREATE TABLE checkpoints (
    sensor TEXT NOT NULL, name TEXT NOT NULL, value {bytes} NOT NULL, PRIMARY KEY (sensor, name)
);

CREATE TABLE notices (
    incident_id BIGINT NOT NULL, output TEXT NOT NULL, sensor TEXT NOT NULL, told_until {time} NOT NULL,
    sent INTEGER NOT NULL, certified BOOLEAN NOT NULL, failures INTEGER NOT NULL,
    sent_at {real}, due_at {real}, PRIMARY KEY (incident_id, output)
) {compact};
CREATE INDEX notices_in_order ON notices (due_at)
"""

# The queue is probed by a scalar subquery: for EXISTS, PostgreSQL would hash the whole table.
VIEWS = """
CREATE VIEW verdicts AS
SELECT f.flow_id, f.sensor, p.path AS capture, f.community_id, f.first_seen, f.last_seen,
    f.src_ip, f.src_port, f.dst_ip, f.dst_port, f.protocol,
    f.fwd_packets, f.bwd_packets, f.fwd_bytes, f.bwd_bytes,
    f.predicted, coalesce(c.label, f.predicted) AS label,
    CASE WHEN c.status IS NOT NULL THEN c.status
         WHEN (SELECT 1 FROM queue q WHERE q.flow_id = f.flow_id) = 1 THEN 'pending'
         ELSE 'skipped' END AS status,
    c.radius, m.target, m.threat, f.model_id, f.src_key, f.dst_key
FROM flows f
LEFT JOIN certificates c ON c.flow_id = f.flow_id AND c.model_id = f.model_id
LEFT JOIN captures p ON p.capture_id = f.capture_id
LEFT JOIN models m ON m.model_id = f.model_id;

CREATE VIEW certified_alerts AS
SELECT {alert_columns}, f.src_key, f.dst_key
FROM {alert_tables} WHERE {likely}(a.certified = {true});

CREATE VIEW uncertified_alerts AS
SELECT {alert_columns},
    CASE WHEN a.status IN ('pending', 'abstained') THEN a.status
         WHEN a.label = 'Normal' THEN 'overturned'
         ELSE 'weak' END AS reason,
    f.src_key, f.dst_key
FROM {alert_tables} WHERE {likely}(a.certified = {false});

CREATE VIEW incidents AS
SELECT incident_id, revision, sensor, label, status, severity, direction, first_seen, last_seen,
    src_ip, dst_ip, dst_port, protocol, sources, targets, ports, alerts, certified, answered,
    updated_at, {muted} AS muted, triage
FROM incident_records a WHERE status <> 'withdrawn';

CREATE VIEW withdrawn_incidents AS
SELECT incident_id, revision, sensor, updated_at FROM incident_records WHERE status = 'withdrawn'
"""

ALERT_COLUMNS = """a.flow_id, f.sensor, p.path AS capture, f.community_id, a.first_seen, a.last_seen,
    f.src_ip, f.src_port, f.dst_ip, f.dst_port, f.protocol,
    f.fwd_packets, f.bwd_packets, f.fwd_bytes, f.bwd_bytes,
    f.predicted, a.label, a.status, c.radius, m.target, m.threat, f.model_id,
    a.incident_id, f.direction, a.severity, {muted} AS muted,
    coalesce((
        SELECT d.triage FROM flow_actions t JOIN actions d ON d.action_id = t.action_id
        WHERE t.flow_id = a.flow_id AND t.incident_id IS NULL AND d.triage IS NOT NULL
        ORDER BY t.action_id DESC LIMIT 1
    ), i.triage, 'new') AS triage"""

MUTED = """(a.muted_by IS NOT NULL AND a.muted_by IN (
    SELECT rule_id FROM mute_rules WHERE expires_at IS NULL OR expires_at > {now}
))"""

ALERT_TABLES = """alerts a
JOIN flows f ON f.flow_id = a.flow_id
LEFT JOIN certificates c ON c.flow_id = f.flow_id AND c.model_id = f.model_id
LEFT JOIN captures p ON p.capture_id = f.capture_id
LEFT JOIN models m ON m.model_id = f.model_id
LEFT JOIN incident_records i ON i.incident_id = a.incident_id"""


def upgrade() -> None:
    spellings = SPELLINGS[op.get_bind().dialect.name]
    muted = MUTED.format(**spellings)
    parts = {"muted": muted, "alert_columns": ALERT_COLUMNS.format(muted=muted), "alert_tables": ALERT_TABLES}
    script = f"{TABLES};{VIEWS}".format(**parts, **spellings)
    for statement in script.split(";"):
        op.execute(statement)
