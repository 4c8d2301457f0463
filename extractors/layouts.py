"""Which columns a written table has."""

from socket import AF_INET, AF_INET6, inet_pton

import polars as pl

from extractors.profiles.feature import Profile
from extractors.profiles.rules import Rules

_SIGNED = bytes(byte ^ 0x80 for byte in range(256))


def laid_out(batch: pl.DataFrame, profile: Profile, suffix: str) -> pl.DataFrame:
    """For `cic2018`, the original tool's columns. Its CSV has no others, so that it can stand in."""
    if profile.rules is not Rules.CIC:
        return batch.drop("input")
    return batch.select(
        _flow_id(batch).alias("Flow ID"),
        pl.col("src_ip").alias("Src IP"),
        pl.col("src_port").alias("Src Port"),
        pl.col("dst_ip").alias("Dst IP"),
        *profile.names[:2],
        pl.col("first_seen").dt.strftime("%d/%m/%Y %I:%M:%S").alias("Timestamp"),
        *profile.names[2:],
        pl.lit("No Label").alias("Label"),
        *(() if suffix == ".csv" else ("community_id", "first_seen")),
    )


def _flow_id(batch: pl.DataFrame) -> pl.Expr:
    """The tool puts the lower address first, and compares their bytes as signed numbers."""
    addresses = pl.concat([batch["src_ip"], batch["dst_ip"]]).unique().to_list()
    packed = (inet_pton(AF_INET6 if ":" in text else AF_INET, text) for text in addresses)
    in_order = [
        text for _, text in sorted(zip((each.translate(_SIGNED) for each in packed), addresses, strict=True))
    ]
    source, target = (pl.col(end).cast(pl.Enum(in_order)).to_physical() for end in ("src_ip", "dst_ip"))
    forward = pl.concat_str("src_ip", "dst_ip", "src_port", "dst_port", "protocol", separator="-")
    backward = pl.concat_str("dst_ip", "src_ip", "dst_port", "src_port", "protocol", separator="-")
    return pl.when(source <= target).then(forward).otherwise(backward)
