"""What is particular to CICFlowMeter's tables: which release wrote them, and their two flow rates."""

import polars as pl

from certifier.data.layouts import CIC_2018, profile_named
from certifier.data.sheets import plain

_TOLERATED = 0.01  # the share of rows that may break a rule, since published files have a few damaged ones
_UDP = 17


def feature(published: str) -> pl.Expr:
    """A feature by the name that it has in the header of CIC-IDS-2018."""
    return pl.col(next(name for name in profile_named(CIC_2018).names if plain(name) == plain(published)))


def with_exact_rates(flows: pl.DataFrame) -> pl.DataFrame:
    """Some copies cut the two flow rates to whole numbers, from which a model would learn a row's source."""
    seconds = feature("Flow Duration") / 1e6
    totals = {
        "Flow Byts/s": feature("TotLen Fwd Pkts") + feature("TotLen Bwd Pkts"),
        "Flow Pkts/s": feature("Tot Fwd Pkts") + feature("Tot Bwd Pkts"),
    }
    return flows.with_columns(
        **{feature(rate).meta.output_name(): total / seconds for rate, total in totals.items()}
    )


def departures_from_2018(flows: pl.DataFrame) -> list[str]:
    """The rules of the March 2018 CICFlowMeter that these flows break. Later releases fixed its quirks."""
    packets = feature("Tot Fwd Pkts") + feature("Tot Bwd Pkts")
    flags = [feature(f"{flag} Flag Cnt") for flag in ("FIN", "SYN", "RST", "PSH", "ACK", "URG", "ECE")]
    bulks = [
        feature(f"{way} {what} Avg") for way in ("Fwd", "Bwd") for what in ("Byts/b", "Pkts/b", "Blk Rate")
    ]
    mean = feature("Pkt Size Avg") * packets / (packets + 1)
    rules = {
        "SYN Flag Cnt equals Fwd PSH Flags": feature("SYN Flag Cnt") == feature("Fwd PSH Flags"),
        "no flag count exceeds 1": pl.max_horizontal(*flags, feature("CWE Flag Count")) <= 1,
        "a flow is one subflow": feature("Subflow Fwd Pkts") == feature("Tot Fwd Pkts"),
        "the bulk columns are 0": pl.max_horizontal(bulks) == 0,
        "the first packet counts twice in Pkt Len Mean": (feature("Pkt Len Mean") - mean).abs()
        <= 0.01 + mean / 1e4,
        "every flow has a forward packet": feature("Tot Fwd Pkts") > 0,
    }
    if feature("Protocol").meta.output_name() in flows.columns:
        udp = feature("Protocol").cast(pl.Float64) == _UDP
        rules["UDP has a window of -1"] = (feature("Init Fwd Win Byts") == -1).filter(udp)
    broken = flows.select(**{rule: (~kept).mean() for rule, kept in rules.items()}).row(0, named=True)
    return [rule for rule, share in broken.items() if (share or 0) > _TOLERATED]
