"""Distinct flows, sampled by label and split, all by a hash of what a flow looks like without its ports.

So twins never lie on both sides of a split, and the order of files and rows changes nothing.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from certifier.data import cic
from certifier.data.layouts import CIC_2018, CIC_OTHER, identity_of, profile_named
from certifier.data.tables import FlowTable
from certifier.errors import CertifierError
from certifier.folder import Source
from certifier.training import TrainingSet

SEED = 42
ROWS_PER_LABEL = 20_000
TRAIN, VALIDATION, TEST = "train", "validation", "test"
WITHOUT_TEST = ", without its test flows"
_TEST_SHARE = 0.2
_VALIDATION_SHARE = 0.2


@dataclass(frozen=True)
class Sample:
    """`flows` has features, `label`, `truth`, `part` and `table` (a place in `titles`)."""

    profile: str
    flows: pl.DataFrame
    rows_read: int
    titles: tuple[str, ...]

    def part(self, *parts: str) -> pl.DataFrame:
        """The flows of these parts."""
        return self.flows.filter(pl.col("part").is_in(parts))

    def training_set(self, *parts: str) -> TrainingSet:
        """The flows of these parts, weighted so that every class is equally likely."""
        flows = self.part(*parts).with_columns(weight=1 / pl.len().over("truth"))
        sources = tuple(
            Source(
                publisher=self.titles[number] + ("" if TEST in parts else WITHOUT_TEST),
                flows=dict(sorted(rows["truth"].value_counts().rows())),
            )
            for (number,), rows in flows.sort("table").group_by("table", maintain_order=True)
        )
        return TrainingSet(self.profile, flows, sources)


def draw_sample(
    tables: Sequence[FlowTable], rows_per_label: int = ROWS_PER_LABEL, seed: int = SEED
) -> Sample:
    """Read each table once, holding at most `rows_per_label` distinct flows of each published label."""
    kept, rows_read = None, 0
    for number, table in enumerate(tables):
        for flows in table:
            rows_read += len(flows)
            profile = common_profile(tables[: number + 1])
            names = [name for name in profile_named(profile).names if name in flows.columns]
            new = _learnable(flows, profile).select(*names, "label", "truth", table=pl.lit(number))
            new = new.with_columns(key=_keys(new.select(n for n in names if not identity_of(n)), seed))
            if kept is not None and new.columns != kept.columns:
                odd = ", ".join(sorted(set(new.columns) ^ set(kept.columns)))
                raise CertifierError(f"{table.name} and {tables[0].name} do not both have {odd}")
            kept = _least_keys(new if kept is None else pl.concat([kept, new]), names, rows_per_label)
    if kept is None or kept.is_empty():
        raise CertifierError(f"there are no usable flows in {', '.join(table.name for table in tables)}")
    titles = tuple(table.title for table in tables)
    return Sample(common_profile(tables), _split(kept).drop("key"), rows_read, titles)


def common_profile(tables: Sequence[FlowTable]) -> str:
    """The one profile of several tables."""
    first = tables[0]
    for table in tables:
        if profile_named(table.profile) != profile_named(first.profile):
            raise CertifierError(
                f"{first.name} holds {first.profile} flows, but {table.name} {table.profile} ones"
            )
    return CIC_OTHER if any(table.profile == CIC_OTHER for table in tables) else first.profile


def per_class(flows: pl.DataFrame, rows: int, seed: int = SEED) -> pl.DataFrame:
    """At most so many flows of each class, at random. A smaller draw is part of a larger one."""
    shuffled = flows[np.random.default_rng(seed).permutation(len(flows))]
    return shuffled.filter(pl.int_range(pl.len()).over("truth") < rows)


def _learnable(flows: pl.DataFrame, profile: str) -> pl.DataFrame:
    """CICFlowMeter invents protocol-0 flows from frames that are not IPv4, and some clocks ran backwards."""
    if profile not in (CIC_2018, CIC_OTHER):
        return flows
    if cic.feature("Protocol").meta.output_name() in flows.columns:
        flows = flows.filter(cic.feature("Protocol").cast(pl.Float64) != 0)
    return flows.filter(cic.feature("Flow Duration") >= 0)


def _keys(features: pl.DataFrame, seed: int) -> pl.Series:
    """Our own hash, as Polars' may change between releases. Single precision hides how digits were cut."""
    keys = np.full(len(features), seed, np.uint64)
    for column in features.iter_columns():
        if column.dtype == pl.String:
            codes = {text: zlib.crc32(text.encode()) for text in column.unique()}
            bits = column.replace_strict(codes, return_dtype=pl.UInt32).to_numpy()
        else:
            values = column.cast(pl.Float32).to_numpy()
            bits = np.where(np.isfinite(values), values + np.float32(0), np.float32(0)).view(np.uint32)
        keys = (keys ^ bits) * np.uint64(0x9E3779B97F4A7C15)
        keys ^= keys >> np.uint64(29)
    return pl.Series(keys)


def _least_keys(flows: pl.DataFrame, names: list[str], rows: int) -> pl.DataFrame:
    """Of twins, the one kept is chosen by a hash of its ports, which favours neither high nor low ones."""
    ports = _keys(flows.select("key", *(name for name in names if identity_of(name))), 0)
    ordered = flows.sort("key", "label", ports).unique(["key", "truth"], keep="first", maintain_order=True)
    return ordered.filter(pl.int_range(pl.len()).over("label") < rows)


def _split(flows: pl.DataFrame) -> pl.DataFrame:
    """Each label is split in the same shares. Twins of different classes follow the first of them."""
    place = ((pl.int_range(pl.len()) + 0.5) / pl.len()).over("label")
    part = (
        pl.when(place < _TEST_SHARE)
        .then(pl.lit(TEST))
        .when(place < _TEST_SHARE + _VALIDATION_SHARE)
        .then(pl.lit(VALIDATION))
        .otherwise(pl.lit(TRAIN))
    )
    return flows.with_columns(part=part).with_columns(pl.col("part").first().over("key"))
