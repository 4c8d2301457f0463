"""What triage says that flows really were. It outlasts their alerts, which a tuned model may take away."""

from collections.abc import Iterable

import polars as pl
from sqlalchemy import ColumnElement, Connection, case, exists, select

from storage import bulk, flows, schema
from storage.schema import NORMAL, actions, flow_actions, models
from storage.triage import CLOSED, ESCALATED, FALSE, standing_state


def labelled_flows(db: Connection, profile: str) -> pl.DataFrame:
    """A profile's labelled flows, the oldest first: their stored features, `truth`, and what names them.

    A flow marked false is Normal. One that was escalated has the class that it had then.
    Those other columns are flow_id, first_seen, last_seen, src_ip, dst_ip and incident_id.
    """
    marks, stored = flow_actions.c, schema.flows.c
    triage = case((marks.incident_id.is_(None), actions.c.triage), else_=standing_state(marks.incident_id))
    query = (
        select(marks.flow_id, marks.action_id, marks.incident_id, marks.label)
        .add_columns(stored.first_seen, stored.last_seen, stored.src_ip, stored.dst_ip)
        .add_columns(triage.label("triage"))
        .join_from(flow_actions, actions, actions.c.action_id == marks.action_id)
        .join(schema.flows, stored.flow_id == marks.flow_id)
        .join(models, models.c.model_id == stored.model_id)
        .where(actions.c.triage.is_not(None), models.c.profile == profile)
    )
    state = pl.col("triage")
    was_attack = state.is_in([ESCALATED, CLOSED]) & (pl.col("label") != NORMAL)
    labelled = (
        bulk.read(db, query)
        .sort(pl.col("incident_id").is_null(), "action_id")  # A flow's own triage beats its incident's.
        .unique("flow_id", keep="last")
        .with_columns(truth=pl.when(state == FALSE).then(pl.lit(NORMAL)).when(was_attack).then("label"))
        .drop_nulls("truth")
        .drop("action_id", "label", "triage")
    )
    return labelled.join(flows.features(db, labelled["flow_id"]), on="flow_id").sort("first_seen", "flow_id")


def is_labelled(flow_id: ColumnElement[str]) -> ColumnElement[bool]:
    """Whether an analyst has escalated this flow or marked it false, and has not undone that."""
    return exists().where(
        flow_actions.c.flow_id == flow_id,
        flow_actions.c.action_id == actions.c.action_id,
        actions.c.triage.in_([ESCALATED, FALSE]),
    )


def forget(db: Connection, flow_ids: Iterable[str]) -> None:
    """Untie flows that are being deleted from the actions on them. The actions stay on record."""
    bulk.remove(db, flow_actions.c.flow_id, flow_ids)
