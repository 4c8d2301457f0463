"""Puts the flows of some captures into the store. Run again after any interruption, it adds the rest."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

import polars as pl

from certifier.data.layouts import capture_profile
from extractors.captures.inputs import Input
from extractors.extraction import Extraction
from sensor import readings
from sensor.errors import SensorError
from sensor.intake import Intake
from sensor.models import ChosenModel, adopt
from sensor.readings import Period
from sensor.rereading import Rereading
from sensor.table_input import TableInput, holds_tables
from storage import captures
from storage.store import Store

Reader = Extraction | TableInput

_NEAR = timedelta(hours=1)  # Well within the reach, so that a file which was led up to counts as joined.


@dataclass
class Ingested:
    """What a run did. `capture_ids` includes the captures that it found stored and passed over."""

    capture_ids: list[int] = field(default_factory=list)
    repeated: list[Input] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    flows: int = 0
    new_flows: int = 0
    replaced: int = 0


def open_inputs(paths: Sequence[Path], chosen: ChosenModel, engine: str = "native") -> Reader:
    """The reader of these inputs, in the profile that the model was trained on. It checks them at once."""
    tables = [path for path in paths if holds_tables(path)]
    if not tables:
        return Extraction(paths, capture_profile(chosen.spec), engine, chosen.settings.community_seed)
    if len(tables) < len(paths):
        raise SensorError(f"{tables[0]} is a flow table, and other inputs are not: ingest them separately")
    return TableInput(paths, chosen.spec)


def pass_over_known(store: Store, chosen: ChosenModel, extraction: Reader) -> Ingested:
    """Take out of an extraction the files that are named twice, or that would add nothing to the store."""
    result = Ingested()
    distinct: dict[object, Input] = {}
    for source in extraction.inputs:
        if distinct.setdefault(_identity(chosen, source).sha256 or source.path, source) is not source:
            result.repeated.append(source)
    with store.read() as db:
        stored = [(each, captures.finished(db, _identity(chosen, each))) for each in distinct.values()]
    again = _worth_reading_again(stored) if isinstance(extraction, Extraction) else set()
    extraction.inputs = []
    for source, known in stored:
        if known and _has_left(Path(known.path), source):
            with store.write() as db:
                captures.relocate(db, known.capture_id, _name(source))
        if known and known.capture_id not in again:
            result.capture_ids.append(known.capture_id)
            result.repeated.append(source)
        else:
            extraction.inputs.append(source)
    return result


def ingest(store: Store, chosen: ChosenModel, extraction: Reader, result: Ingested) -> None:
    """Classify and store the flows that are left in an extraction, as pending, and add to `result`."""
    if not extraction.inputs:
        adopt(store, chosen)
        return
    intake = Intake(store, chosen.model, chosen.settings)
    adopt(store, chosen)
    with store.write() as db:
        rereading = Rereading(
            store, intake, captures.of_packets(db, chosen.settings.sensor, chosen.spec.profile)
        )
        inputs = {
            captures.register(db, _identity(chosen, each), _name(each)): each for each in extraction.inputs
        }
    for batch in extraction:
        batch = intake.named(batch.with_columns(capture_id=pl.Series(list(inputs)).gather(batch["input"])))
        if isinstance(extraction, Extraction):
            rereading.note(batch)
        result.flows += len(batch)
        result.new_flows += intake.add(batch)
    streams = _streams(inputs)
    result.replaced, redundant = rereading.settle(inputs, streams)
    result.new_flows = max(result.new_flows - redundant, 0)
    # A flow may run on into a later file, so no file is finished before the last one is.
    with store.write() as db:
        for capture_id, source in inputs.items():
            identity = _identity(chosen, source)._replace(sha256=source.sha256)
            known = captures.finish(
                db, capture_id, identity, source.frames, source.first_seen, source.last_seen
            )
            captures.widen(db, known, *streams.get(capture_id, (None, None)))
            result.capture_ids.append(known)
    result.notes = extraction.report.notes()


def _worth_reading_again(stored: Sequence[tuple[Input, Any]]) -> set[int]:
    """The stored captures that lead up to a new one, or to one that has not been read with its neighbours."""
    known = {row.capture_id: row for _, row in stored if row and row.first_seen}
    starts = [each.start_us / 1e6 for each, row in stored if not row]
    for capture_id, stream in _streams(known).items():
        row = known[capture_id]
        since, until = max(stream.since, row.first_seen - _NEAR), min(stream.until, row.last_seen + _NEAR)
        if since < row.stream_since or until > row.stream_until:
            starts.append(row.first_seen.timestamp())
    first = min(starts, default=math.inf) - readings.REACH.total_seconds()
    return {capture_id for capture_id, row in known.items() if row.last_seen.timestamp() >= first}


def _streams(files: Mapping[int, Any]) -> dict[int, Period]:
    """By capture id, the stream of each file that has packets."""
    periods = readings.periods_of(files)
    streams = readings.streams(periods.values())
    return {key: streams[period] for key, period in periods.items()}


def _has_left(place: Path, source: Input) -> bool:
    """Whether a capture is no longer where it was. Rotation may have put another in its place."""
    is_gone = not os.path.isfile(place)  # noqa: PTH113 (It may be in another user's home.)
    return is_gone or place.stat().st_size != source.size


def _identity(chosen: ChosenModel, source: Input) -> captures.Identity:
    sha256 = source.sha256 if source.is_file else None
    return captures.Identity(chosen.settings.sensor, chosen.spec.profile, sha256)


def _name(source: Input) -> str:
    return str(source.path.absolute()) if source.is_file else source.name
