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
    in_order = pl.Enum(sorted(addresses, key=_signed_bytes))
    is_forward = pl.lit(batch["src_ip"].cast(in_order) <= batch["dst_ip"].cast(in_order))
    ends = (
        pl.when(is_forward).then(f"{one}_{part}").otherwise(f"{other}_{part}")
        for part in ("ip", "port")
        for one, other in (("src", "dst"), ("dst", "src"))
    )
    return pl.concat_str(*ends, "protocol", separator="-")


def _signed_bytes(address: str) -> bytes:
    return inet_pton(AF_INET6 if ":" in address else AF_INET, address).translate(_SIGNED)
