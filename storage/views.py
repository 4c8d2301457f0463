"""The views that users rely on, described for queries. Their SQL is in the migrations."""

from sqlalchemy import Boolean, TableClause, Text, column, table

from storage import schema

_VERDICT = """flow_id sensor capture community_id first_seen last_seen src_ip src_port dst_ip dst_port
    protocol fwd_packets bwd_packets fwd_bytes bwd_bytes predicted label status radius target threat
    model_id"""
_ALERT = f"{_VERDICT} incident_id direction severity muted triage"

_SOURCES = (schema.models, schema.certificates, schema.flows, schema.incident_records)
_TYPES = {field.name: field.type for source in _SOURCES for field in source.c}
_TYPES["muted"] = Boolean()


def _view(name: str, columns: str) -> TableClause:
    return table(name, *(column(each, _TYPES.get(each, Text)) for each in columns.split()))


verdicts = _view("verdicts", f"{_VERDICT} src_key dst_key")
certified_alerts = _view("certified_alerts", f"{_ALERT} src_key dst_key")
uncertified_alerts = _view("uncertified_alerts", f"{_ALERT} reason src_key dst_key")
incidents = _view(
    "incidents",
    """incident_id revision sensor label status severity direction first_seen last_seen src_ip dst_ip
    dst_port protocol sources targets ports alerts certified answered updated_at muted triage""",
)
