"""An incident, or a flow with its certificate in real units, for `show` and any other reader."""

import math

from sqlalchemy import Connection

from certifier.folder import ModelSpec
from sensor import filters
from sensor.errors import NotFoundError
from storage import actions, breakdown, details, flows, models
from storage.queries import Row


def explain(db: Connection, flow_id: str) -> Row:
    """The flow's details, its `features`, and what its certificate covers and assumes.

    `ranges` is the box in which all moved features may lie at once, and `fixed` the model's other inputs.
    """
    flow = details.flow(db, flow_id.strip().lower()) if flow_id.isprintable() else None
    if flow is None:
        raise NotFoundError(f"there is no flow {flow_id}: `flowcert flows` lists their ids")
    spec = ModelSpec.from_json(models.by_id(db)[flow["model_id"]].spec, "the stored model")
    threat, radius, certificate = spec.threat, flow["radius"], flow["certificate"]
    features = flows.features(db, [flow["flow_id"]]).drop("flow_id").row(0, named=True)
    return flow | {
        "actions": actions.history(db, flow_id=flow["flow_id"]),
        "profile": spec.profile,
        "features": {name: _finite(value) for name, value in features.items()},
        "fixed": {axis.name: _finite(features[axis.name]) for axis in threat.axes if not axis.moved},
        "smoothed": [axis.name for axis in threat.moved],
        "ranges": [each._asdict() for each in threat.ranges(features, radius)] if radius else [],
        "factor": threat.factor(radius) if radius and threat.name == "wire" else None,
        "assumptions": threat.assumptions(certificate["alpha"]) if radius else [],
    }


def explain_incident(db: Connection, text: str) -> Row:
    """The incident with this id, its commonest values, what other tools saw, and the `actions` on it."""
    incident_id = filters.incident_id(text)
    if incident := breakdown.incident(db, incident_id):
        return incident | {"actions": actions.history(db, incident_id=incident_id)}
    if breakdown.is_withdrawn(db, incident_id):
        raise NotFoundError(f"incident {incident_id} was withdrawn: its certificates did not bear it out")
    raise NotFoundError(f"there is no incident {incident_id}")


def _finite(value: object) -> object:
    """Some profiles keep their tool's NaN and infinity, which JSON cannot spell."""
    return None if isinstance(value, float) and not math.isfinite(value) else value
