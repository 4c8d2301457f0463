"""Reconciles an ingest with the earlier ones that read some of the same packets."""

import os
from collections.abc import Mapping
from datetime import timedelta

import polars as pl

from extractors.captures.inputs import Input
from sensor import readings
from sensor.filing import file_alerts, replace_flows
from sensor.intake import FLOWS_A_TRANSACTION, Intake
from sensor.readings import Period
from storage import captures, flows, replacing, retention
from storage.comparison import LONGEST_FLOW
from storage.store import Store

_OLD, _NEW = ("stream_since", "stream_until"), ("new_since", "new_until")


class Rereading:
    """Sees each batch before it is stored. Once all are, `settle` leaves one flow for each packet.

    `earlier` is what `captures.of_packets` gave before this ingest added its own.
    """

    def __init__(self, store: Store, intake: Intake, earlier: pl.DataFrame) -> None:
        self._store = store
        self._intake = intake
        self._earlier = earlier
        self._met: set[int] = set()
        self._outlines: list[pl.DataFrame] = []
        self._changed: list[pl.DataFrame] = []  # Stored, but with other features.

    def note(self, batch: pl.DataFrame) -> None:
        """Take note of a batch whose flows have their ids."""
        if batch.is_empty() or not (met := self._overlapping(batch)):
            return
        self._met.update(met)
        with self._store.read() as db:
            homes = replacing.captures_of(db, batch["flow_id"].to_list())
            stored = flows.features(db, homes["flow_id"])
        batch = batch.join(homes.rename({"capture_id": "was_in"}), on="flow_id", how="left")
        self._outlines.append(readings.outline(batch, "capture_id", "was_in"))
        if len(stored):
            stored = stored.with_columns(pl.selectors.enum().cast(pl.String))
            shared = [name for name in stored.columns if name in batch.columns]
            known = batch.drop_nulls("was_in")
            alike = known.select(shared).cast({name: stored.schema[name] for name in shared})
            differing = alike.join(stored, on=shared, how="anti", nulls_equal=True)
            self._changed.append(known.join(differing, on="flow_id", how="semi"))

    def settle(self, inputs: Mapping[int, Input], streams: Mapping[int, Period]) -> tuple[int, int]:
        """Keep the better reading of each flow. Returns how many old ones gave way, and how many new."""
        if not self._outlines:
            return 0, 0
        new = pl.concat(self._outlines)
        old = self._rated(self._rivals(new), "capture_id", streams)
        own = list(readings.periods_of(inputs).values())
        met = self._earlier.filter(pl.col("capture_id").is_in(self._met))
        theirs = [Period(*row) for row in met.select("first_seen", "last_seen").drop_nulls().iter_rows()]
        lost = readings.losers(
            new.with_columns(spans_a_gap=readings.spans_a_gap(own, theirs)),
            old.with_columns(spans_a_gap=readings.spans_a_gap(theirs, own)),
        )
        lost = pl.concat([lost.clear(), *map(self._give_up, lost.iter_slices(FLOWS_A_TRANSACTION))])
        standing = new.join(lost, on="flow_id", how="anti")
        renewed = self._renew(standing, streams)
        heirs = old.join(lost, on="flow_id").select(flow_id="heir", was_in="capture_id")
        shared = [standing.drop_nulls("was_in"), heirs.join(standing.drop("was_in"), on="flow_id")]
        self._take_over(pl.concat(each.select("flow_id", "was_in", "capture_id") for each in shared), inputs)
        return len(heirs) + renewed, len(lost) - len(heirs)

    def _give_up(self, lost: pl.DataFrame) -> pl.DataFrame:
        """Remove and return those of the flows whose heir no other writer has removed meanwhile."""
        with self._store.write() as db:
            heirs = replacing.captures_of(db, lost["heir"].to_list())
            lost = lost.join(heirs, left_on="heir", right_on="flow_id", how="semi")
            retention.keep(db, lost["heir"].to_list())
            replace_flows(db, lost)
        return lost

    def _overlapping(self, batch: pl.DataFrame) -> list[int]:
        """The earlier captures whose flows may share packets with these. A period may be unknown."""
        since, until = batch.select(pl.min("first_seen"), pl.max("last_seen")).row(0)
        end = pl.coalesce("stream_until", pl.col("last_seen") + LONGEST_FLOW)
        touches = (pl.col("first_seen") <= until + timedelta(milliseconds=1)).fill_null(True) & (
            end >= since
        ).fill_null(True)
        return self._earlier.filter(touches)["capture_id"].to_list()

    def _rivals(self, new: pl.DataFrame) -> pl.DataFrame:
        """The stored flows that this ingest did not give, in the conversations of those that it did."""
        start, end = new.select(pl.min("first_seen"), pl.max("last_seen") + timedelta(milliseconds=1)).row(0)
        # Only the sensor profile limits a flow's age.
        files = self._earlier.filter(pl.col("capture_id").is_in(self._met), pl.col("collected_at").is_null())
        since = min([start - LONGEST_FLOW, *files["first_seen"].drop_nulls()])
        with self._store.read() as db:
            parts = replacing.outlines(db, self._met, since, end)
            stored = pl.concat(
                readings.outline(part.filter(pl.col("last_seen") >= start), "capture_id") for part in parts
            )
        return stored.join(new, on="flow_id", how="anti").join(new, on="conversation", how="semi")

    def _rated(self, stored: pl.DataFrame, home: str, streams: Mapping[int, Period]) -> pl.DataFrame:
        """Add `outdone`: whether this ingest saw more of what went on around each of these stored flows."""
        own = pl.DataFrame(sorted(set(streams.values())), _NEW, orient="row")
        theirs = self._earlier.select(pl.col("capture_id").alias(home), "collected_at", *_OLD)
        rows = stored.sort("last_seen").join_asof(
            own.with_columns(begins=pl.col(_NEW[0]).dt.truncate("1ms")),
            left_on="last_seen",
            right_on="begins",
        )
        better = readings.has_better_view(_NEW, _OLD, on_a_tie=pl.col(home).is_in(list(streams)))
        unfinished, by_a_daemon = pl.col(_OLD[0]).is_null(), pl.col("collected_at").is_not_null()
        return rows.join(theirs, on=home).select(
            *stored.columns, outdone=~by_a_daemon & (unfinished | better)
        )

    def _renew(self, standing: pl.DataFrame, streams: Mapping[int, Period]) -> int:
        """Have flows judged again whose host context was cut short by the edge of an earlier reading."""
        if not self._changed:
            return 0
        changed = pl.concat(self._changed)
        rated = self._rated(standing.join(changed, on="flow_id", how="semi"), "was_in", streams)
        changed = changed.join(rated.filter("outdone"), on="flow_id", how="semi")
        for part in self._intake.pack(changed):
            with self._store.write() as db:
                flow_ids = replacing.captures_of(db, part.rows["flow_id"].to_list())["flow_id"].to_list()
                retention.strip_verdicts(db, flow_ids)
                replacing.renew(db, part.only(flow_ids))
                file_alerts(db, flow_ids)
        return len(changed)

    def _take_over(self, shared: pl.DataFrame, inputs: Mapping[int, Input]) -> None:
        """Let a file take the place of one that it has outgrown, or that is gone."""
        files = self._earlier.filter(
            pl.col("collected_at").is_null(), ~pl.col("capture_id").is_in(list(inputs))
        )
        earlier = {row["capture_id"]: row for row in files.iter_rows(named=True)}
        for (old_id, new_id), rows in shared.group_by("was_in", "capture_id"):
            old, source = earlier.get(old_id), inputs[new_id]
            if not (old and source.is_file):
                continue
            is_gone = not os.path.isfile(old["path"])  # noqa: PTH113 (It may be in another user's home.)
            if source.frames > (old["packets"] or 0) or is_gone or source.path.samefile(old["path"]):
                for part in rows.iter_slices(FLOWS_A_TRANSACTION):
                    with self._store.write() as db:
                        replacing.move(db, part["flow_id"].to_list(), new_id)
                with self._store.write() as db:
                    captures.widen(db, new_id, old["stream_since"], old["stream_until"])
                    captures.drop_if_unused(db, old_id)
