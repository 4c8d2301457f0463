"""Extracted flows go in; they are classified, stored as pending, and filed as alerts."""

from typing import TYPE_CHECKING

import polars as pl
from sqlalchemy import Connection

from certifier.data.layouts import profile_named
from certifier.folder import NORMAL
from sensor.filing import file_alerts
from sensor.settings import Settings
from sensor.severity import direction
from storage import events, flows, matching, retention
from storage.flow_ids import FlowIds
from storage.flows import PackedFlows
from storage.store import Store

if TYPE_CHECKING:
    from certifier.model import Model

FLOWS_A_TRANSACTION = 20_000
_SEEN_BY_NDPI = ("application", "server_name")


class Intake:
    """Takes one stream's batches, in order. A flow that is already stored is passed over.

    A batch has an extraction's columns and `capture_id`, and a daemon's also `collected_at`. The model
    must have been adopted by the store.
    """

    def __init__(self, store: Store, model: "Model", settings: Settings) -> None:
        self._store = store
        self._model = model
        self._settings = settings
        self._profile = profile_named(model.spec.profile)
        self._flow_ids = FlowIds(settings.sensor, model.spec.profile)

    def named(self, batch: pl.DataFrame) -> pl.DataFrame:
        """The batch with its `flow_id`s."""
        return (
            batch
            if "flow_id" in batch.columns or batch.is_empty()
            else batch.with_columns(self._flow_ids(batch))
        )

    def add(self, batch: pl.DataFrame) -> int:
        """Store a batch in short transactions, and return how many of its flows were new."""
        added = 0
        for part in self.classify(batch):
            with self._store.write() as db:
                added += self.write(db, part)
        return added

    def classify(self, batch: pl.DataFrame) -> list[PackedFlows]:
        """The slow half of `add`, which holds no lock."""
        if batch.is_empty():
            return []
        batch = self.named(batch)
        with self._store.read() as db:
            unseen = flows.unseen(db, batch)
        if len(unseen) < len(batch) and "collected_at" not in batch.columns:
            with self._store.write() as db:
                retention.keep(db, batch["flow_id"].to_list())
        return self.pack(unseen)

    def pack(self, batch: pl.DataFrame) -> list[PackedFlows]:
        """Classify named flows, and make their rows, as many in each part as one transaction should take."""
        if batch.is_empty():
            return []
        batch = flows.with_address_keys(batch).with_columns(
            self._model.predict(batch),
            sensor=pl.lit(self._settings.sensor),
            model_id=pl.lit(self._model.spec.id),
            direction=direction(self._settings.home_networks),
            answered=_answered(batch),
        )
        # A flow table may lack the ports and the protocol.
        features = [each for each in self._profile.features if each.name in batch.columns]
        coded = [pl.col(each.name).cast(pl.Enum(each.categories)) for each in features if each.categories]
        parts = batch.with_columns(coded).sort("flow_id").iter_slices(FLOWS_A_TRANSACTION)
        return [PackedFlows.of(part, [each.name for each in features]) for part in parts]

    def write(self, db: Connection, part: PackedFlows) -> int:
        """The other half, for a caller who commits something of its own with the flows."""
        new = flows.add(db, part)
        if set(_SEEN_BY_NDPI) <= set(new.columns):
            events.add_for_flows(
                db, "ndpi", new.filter(pl.any_horizontal(pl.col(_SEEN_BY_NDPI).is_not_null()))
            )
        matching.link_flows(db, self._settings.sensor, new)
        suspects = new.filter(pl.col("predicted") != NORMAL)["flow_id"]
        file_alerts(db, suspects.to_list())
        return len(new)


def _answered(batch: pl.DataFrame) -> pl.Expr:
    """Whether the target took the connection or sent data. A refusal is no answer."""
    if "outcome" in batch.columns:
        return pl.col("outcome").is_in(["accepted", "answered"])
    return (pl.col("bwd_bytes") > 0).fill_null(False)
