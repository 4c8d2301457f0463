"""Exports the packets of a flow or an incident, from the captures that are still on disk."""

from pathlib import Path
from typing import BinaryIO, NamedTuple

import polars as pl

from extractors.captures.excerpt import write_excerpt
from extractors.errors import ExtractionError
from extractors.selection import Selection
from sensor.errors import NotFoundError
from sensor.text import counted
from storage import whereabouts
from storage.store import Store

_ENDS = ("src_ip", "src_port", "dst_ip", "dst_port", "protocol")


class Exported(NamedTuple):
    packets: int
    flows: int
    shortfall: str | None  # A sentence on what could not be found.


def export_packets(store: Store, subject: int | str, out: BinaryIO) -> Exported:
    """Write the packets of an incident, or of a flow, by its id. `out` must be able to seek."""
    name = f"{'flow' if isinstance(subject, str) else 'incident'} {subject}"
    with store.read() as db:
        flows = whereabouts.flows_of(db, subject)
        if flows.is_empty():
            raise NotFoundError(f"there is no {name}")
        period = flows.select(pl.first("sensor"), pl.min("first_seen"), pl.max("last_seen")).row(0)
        captures = whereabouts.captures_of(db, *period)
    flows = flows.drop_nulls(["capture_id", *_ENDS])
    if flows.is_empty():
        raise NotFoundError(f"the packets of {name} were not kept: it came from no capture file")
    paths = [Path(path) for path in captures.values()]
    found, problems = _find(Selection(flows), paths)
    # The same packets may have been ingested twice, under two compressions.
    frames = found.filter(pl.col("capture") == pl.min("capture").over("flow", "time_us", "wire_length"))
    cause = next(iter(problems), "its capture no longer holds them")
    if frames.is_empty():
        raise NotFoundError(f"the packets of {name} cannot be found: {cause}")
    write_excerpt(paths, frames, out)
    expected = int((flows["fwd_packets"] + flows["bwd_packets"]).sum())
    shortfall = f"{counted(expected - len(frames), 'packet')} of {expected:,} could not be found: {cause}."
    return Exported(len(frames), frames["flow"].n_unique(), shortfall if len(frames) < expected else None)


def _find(selection: Selection, paths: list[Path]) -> tuple[pl.DataFrame, list[str]]:
    found, problems = [], []
    for place, path in enumerate(paths):
        if not (path.is_absolute() and path.is_file()):
            problems.append(f"{path} is {'no longer' if path.is_absolute() else 'not'} on disk")
            continue
        try:
            found.append(selection.find(path).with_columns(capture=place))
        except ExtractionError as error:
            problems.append(str(error))
    nothing = pl.DataFrame(schema=dict.fromkeys(("capture", "flow", "time_us", "wire_length"), pl.Int64))
    return pl.concat(found or [nothing]), problems
