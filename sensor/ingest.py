"""Puts the flows of some captures into the store. Run again after any interruption, it adds the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from certifier.data.layouts import capture_profile
from extractors.captures.inputs import Input
from extractors.extraction import Extraction
from sensor.errors import SensorError
from sensor.intake import Intake
from sensor.models import ChosenModel, adopt
from sensor.table_input import TableInput, holds_tables
from storage import captures
from storage.store import Store

Reader = Extraction | TableInput


@dataclass
class Ingested:
    """What a run did. `capture_ids` includes the captures that it found stored and passed over."""

    capture_ids: list[int] = field(default_factory=list)
    repeated: list[Input] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    flows: int = 0
    new_flows: int = 0


def open_inputs(paths: Sequence[Path], chosen: ChosenModel, engine: str = "native") -> Reader:
    """The reader of these inputs, in the profile that the model was trained on. It checks them at once."""
    tables = [path for path in paths if holds_tables(path)]
    if not tables:
        return Extraction(paths, capture_profile(chosen.spec), engine, chosen.settings.community_seed)
    if len(tables) < len(paths):
        raise SensorError(f"{tables[0]} is a flow table, and other inputs are not: ingest them separately")
    return TableInput(paths, chosen.spec)


def pass_over_known(store: Store, chosen: ChosenModel, extraction: Reader) -> Ingested:
    """Take out of an extraction the files that are stored already, or named twice, under any name."""
    result = Ingested()
    fresh: list[Input] = []
    seen: set[str] = set()
    identities = [_identity(chosen, source) for source in extraction.inputs]
    with store.read() as db:
        for source, identity in zip(extraction.inputs, identities, strict=True):
            if known := captures.find(db, identity, finished=True):
                result.capture_ids.append(known)
            (result.repeated if known or identity.sha256 in seen else fresh).append(source)
            seen.update(filter(None, [identity.sha256]))
    extraction.inputs = fresh
    return result


def ingest(store: Store, chosen: ChosenModel, extraction: Reader, result: Ingested) -> None:
    """Classify and store the flows that are left in an extraction, as pending, and add to `result`."""
    if not extraction.inputs:
        adopt(store, chosen)
        return
    intake = Intake(store, chosen.model, chosen.settings)
    adopt(store, chosen)
    with store.write() as db:
        capture_ids = [
            captures.register(db, _identity(chosen, each), _name(each)) for each in extraction.inputs
        ]
    for batch in extraction:
        result.flows += len(batch)
        result.new_flows += intake.add(
            batch.with_columns(capture_id=pl.Series(capture_ids).gather(batch["input"]))
        )
    # A flow may run on into a later file, so no file is finished before the last one is.
    with store.write() as db:
        for capture_id, source in zip(capture_ids, extraction.inputs, strict=True):
            identity = _identity(chosen, source)._replace(sha256=source.sha256)
            extent = source.frames, source.first_seen, source.last_seen
            result.capture_ids.append(captures.finish(db, capture_id, identity, *extent))
    result.notes = extraction.report.notes()


def _identity(chosen: ChosenModel, source: Input) -> captures.Identity:
    sha256 = source.sha256 if source.is_file else None
    return captures.Identity(chosen.settings.sensor, chosen.spec.profile, sha256)


def _name(source: Input) -> str:
    return str(source.path.absolute()) if source.is_file else source.name
