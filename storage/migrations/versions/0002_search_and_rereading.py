"""Indexes for searching, the stream that each capture was read in, and room for a model's weights."""

from alembic import op

revision = "0002"
down_revision = "0001"

SPELLINGS = {
    "sqlite": {"time": "DATETIME", "bytes": "BLOB"},
    "postgresql": {"time": "TIMESTAMPTZ", "bytes": "BYTEA"},
}

# The flows that are stored already make one block, so that no row is written again.
SCRIPT = """
ALTER TABLE flows ADD COLUMN block INTEGER NOT NULL DEFAULT 0;
INSERT INTO counters SELECT 'stored', count(*) FROM flows;
INSERT INTO counters VALUES ('renewals', 0);
CREATE INDEX flows_by_source ON flows (block, src_key);
CREATE INDEX flows_by_target ON flows (block, dst_key);
CREATE INDEX flows_by_source_port ON flows (block, src_port);
CREATE INDEX flows_by_target_port ON flows (block, dst_port);
CREATE INDEX flows_by_sensor ON flows (block, sensor);

DROP INDEX alerts_muted;
CREATE INDEX alerts_by_kind ON alerts (muted_by, severity, status, label);
CREATE INDEX certificates_short ON certificates (status) WHERE status <> 'certified';
CREATE INDEX events_signed ON events (event_id) WHERE signature IS NOT NULL;
CREATE INDEX events_of_suricata ON events (first_seen) WHERE source = 'suricata';

ALTER TABLE captures ADD COLUMN stream_since {time};
ALTER TABLE captures ADD COLUMN stream_until {time};
UPDATE captures SET stream_since = first_seen, stream_until = last_seen WHERE finished_at IS NOT NULL;

ALTER TABLE models ADD COLUMN weights {bytes}
"""


def upgrade() -> None:
    for statement in SCRIPT.format(**SPELLINGS[op.get_bind().dialect.name]).split(";"):
        op.execute(statement)
