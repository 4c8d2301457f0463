"""The models that have given verdicts. Each one's description is kept, so old certificates stay readable."""

from dataclasses import asdict, dataclass, fields
from datetime import UTC, datetime

from sqlalchemy import Connection, insert, select, update

from storage.schema import models


@dataclass(frozen=True)
class ModelRecord:
    model_id: str
    profile: str
    threat: str
    target: float
    spec: str
    folder: str


def register(db: Connection, model: ModelRecord) -> None:
    """Add a model, or note the folder that it is in now."""
    folder = db.scalar(select(models.c.folder).filter_by(model_id=model.model_id))
    if folder is None:
        db.execute(insert(models).values(**asdict(model), added_at=datetime.now(UTC)))
    elif folder != model.folder:
        db.execute(update(models).filter_by(model_id=model.model_id).values(folder=model.folder))


def keep_weights(db: Connection, model_id: str, weights: bytes) -> None:
    db.execute(update(models).filter_by(model_id=model_id, weights=None).values(weights=weights))


def weights(db: Connection, model_id: str) -> bytes | None:
    """A model's weights, if they were kept."""
    kept: bytes | None = db.scalar(select(models.c.weights).filter_by(model_id=model_id))
    return kept


def by_id(db: Connection) -> dict[str, ModelRecord]:
    """Every model, the oldest first."""
    query = select(*(models.c[field.name] for field in fields(ModelRecord))).order_by(models.c.added_at)
    return {row.model_id: ModelRecord(*row) for row in db.execute(query)}
