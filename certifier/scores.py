"""How a model does on labelled captures: campaigns caught, and benign flows flagged."""

from dataclasses import dataclass, fields
from typing import Any, Self

import polars as pl

from certifier.folder import CLASSES, NORMAL
from certifier.shares import Share

CAMPAIGN_FLOWS = 20

_BENIGN = pl.col("truth") == NORMAL
# An abstained flow has no label.
FLAGGED = pl.col("label").ne_missing(NORMAL)
CERTIFIED_ALERT = FLAGGED & (pl.col("status") == "certified")
_OVERTURNED = (pl.col("predicted") != NORMAL) & ~FLAGGED
_PROTOCOL_NAMES = {6: "TCP", 17: "UDP", 1: "ICMP", 58: "ICMP"}


@dataclass(frozen=True)
class Scores:
    """`right_class` is a share of the caught campaigns. The last four are shares of the benign flows."""

    caught: Share
    right_class: Share
    certified: Share
    weak_or_abstained: Share
    overturned: Share
    false_incidents: Share

    @classmethod
    def of(cls, campaigns: pl.DataFrame, benign: pl.DataFrame) -> Self:
        """Sum up some campaigns and some benign flows."""
        caught = campaigns.filter("caught")
        counts = benign.select(
            certified=CERTIFIED_ALERT.sum(),
            weak_or_abstained=(FLAGGED & ~CERTIFIED_ALERT).sum(),
            overturned=_OVERTURNED.sum(),
            false_incidents=pl.struct("capture", "incident_id").filter(pl.col("incident_id") > 0).n_unique(),
        ).row(0)
        return cls(
            Share(len(caught), len(campaigns)),
            Share(len(caught.filter("right_class")), len(caught)),
            *(Share(count, len(benign)) for count in counts),
        )

    def shares(self) -> dict[str, Share]:
        """Each figure by its name."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def to_json(self) -> dict[str, Any]:
        """Each figure with its interval."""
        return {name: share.to_json() for name, share in self.shares().items()}


@dataclass(frozen=True)
class Report:
    """The scores of all flows, and `by` class, publisher and protocol."""

    overall: Scores
    by: dict[str, dict[str, Scores]]
    campaigns: pl.DataFrame

    @classmethod
    def of(cls, verdicts: pl.DataFrame) -> Self:
        """Read capture, publisher, protocol, truth, predicted, label, status and incident_id."""
        names = pl.col("protocol").replace_strict(_PROTOCOL_NAMES, default="other")
        verdicts = verdicts.with_columns(protocol=names)
        campaigns, benign = _campaigns(verdicts.filter(~_BENIGN)), verdicts.filter(_BENIGN)
        by = {}
        for heading, column in (("class", "truth"), ("publisher", "publisher"), ("protocol", "protocol")):
            values = {*campaigns[column], *benign[column].unique()}
            by[heading] = {
                value: Scores.of(*(part.filter(pl.col(column) == value) for part in (campaigns, benign)))
                for value in sorted(values, key=CLASSES.index if column == "truth" else str.casefold)
            }
        return cls(Scores.of(campaigns, benign), by, campaigns)


def _campaigns(attacks: pl.DataFrame) -> pl.DataFrame:
    """A row for each capture with enough attack flows. Its class is right if most certified alerts say so."""
    right = (CERTIFIED_ALERT & (pl.col("label") == pl.col("truth"))).sum()
    captures = attacks.group_by("capture").agg(
        pl.col("truth", "publisher").first(),
        pl.col("protocol").mode().min(),
        flows=pl.len(),
        certified_alerts=CERTIFIED_ALERT.sum(),
        caught=2 * CERTIFIED_ALERT.sum() >= pl.len(),
        right_class=2 * right > CERTIFIED_ALERT.sum(),
    )
    return captures.filter(pl.col("flows") >= CAMPAIGN_FLOWS).sort("capture")
