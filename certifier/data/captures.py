"""Labelled captures as one table of flows."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import polars as pl

from certifier.data.manifest import Entry, read_manifest
from certifier.errors import CertifierError
from certifier.folder import CLASSES, Source
from extractors.extraction import Extraction

MANIFEST_FILE = "manifest.csv"


def read_manifests(paths: Iterable[Path]) -> list[Entry]:
    """The entries of some manifests, or of folders that hold one. A capture may be listed only once."""
    entries = [
        entry for path in paths for entry in read_manifest(path / MANIFEST_FILE if path.is_dir() else path)
    ]
    listed: set[Path] = set()
    for entry in entries:
        if entry.path.resolve() in listed:
            raise CertifierError(f"the capture {entry.path} is listed twice")
        listed.add(entry.path.resolve())
    return entries


def choose(entries: Sequence[Entry], publishers: Collection[str], keep: bool) -> list[Entry]:
    """The entries of these publishers, or all but theirs. A misspelt name must not leak into training."""
    if unknown := sorted(set(publishers) - {entry.publisher for entry in entries}):
        raise CertifierError(f"no capture has the publisher {unknown[0]!r}")
    chosen = [entry for entry in entries if (entry.publisher in publishers) == keep]
    if not chosen:
        raise CertifierError("no capture is left once those publishers are left out")
    return chosen


@dataclass(frozen=True)
class Corpus:
    """`flows` adds `capture` (a place in `entries`), `publisher` and `truth`, which is null if unlabelled."""

    profile: str
    entries: Sequence[Entry]
    flows: pl.DataFrame
    problems: tuple[str, ...] = ()

    @classmethod
    def extract(
        cls, entries: Sequence[Entry], profile: str, on_capture: Callable[[int], None] = lambda done: None
    ) -> Self:
        """Extract each capture by itself and whole, so that unlabelled flows count as host context."""
        tables: list[pl.DataFrame] = []
        problems = []
        for number, entry in enumerate(entries):
            extraction, begin = Extraction([entry.path], profile), len(tables)
            tables += [
                batch.with_columns(entry.labels(batch), capture=number, publisher=pl.lit(entry.publisher))
                for batch in extraction
            ]
            problems += extraction.report.problems
            if not sum(table["truth"].count() for table in tables[begin:]):
                problems.append(f"{entry.path} has no flow that matches its row of the manifest.")
            on_capture(number + 1)
        flows = pl.concat(tables, rechunk=True).sort("capture", "first_seen", maintain_order=True)
        return cls(profile, entries, flows, tuple(problems))

    def without(self, publishers: Collection[str]) -> Self:
        """The same corpus with no flow of these publishers."""
        return replace(self, flows=self.flows.filter(~pl.col("publisher").is_in(publishers)))

    def sources(self) -> tuple[Source, ...]:
        """Each publisher's licences and labelled flows, for a model's card."""
        sources = []
        for (publisher,), flows in self.flows.drop_nulls("truth").group_by("publisher"):
            licences = {self.entries[number].licence for number in flows["capture"].unique()}
            counts = dict(flows["truth"].value_counts().iter_rows())
            in_order = {label: counts[label] for label in CLASSES if label in counts}
            sources.append(
                Source(publisher=publisher, licences=tuple(sorted(licences - {""})), flows=in_order)
            )
        return tuple(sorted(sources, key=lambda source: source.publisher.casefold()))
