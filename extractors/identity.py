"""The columns that every profile's table starts with: who talked, when, and how much."""

from socket import AF_INET6, inet_ntop

import numpy as np
import polars as pl

from extractors.community import community_ids
from extractors.flows.view import Column, Flows

_OCTETS = pl.Series([str(octet) for octet in range(256)])


def identity_columns(flows: Flows, community_seed: int) -> dict[str, pl.Series | Column]:
    is_ipv6 = flows["version"] == 6
    return {
        "community_id": community_ids(flows.records, community_seed),
        "first_seen": pl.Series(flows["first_us"]).cast(pl.Datetime("us", "UTC")),
        "last_seen": pl.Series(flows["last_us"]).cast(pl.Datetime("us", "UTC")),
        "src_ip": _addresses(flows.fwd("high"), flows.fwd("low"), is_ipv6),
        "src_port": flows.fwd("port").astype(np.int64),
        "dst_ip": _addresses(flows.bwd("high"), flows.bwd("low"), is_ipv6),
        "dst_port": flows.bwd("port").astype(np.int64),
        "protocol": flows["protocol"].astype(np.int64),
        "fwd_packets": flows.fwd("packets"),
        "bwd_packets": flows.bwd("packets"),
        "fwd_bytes": flows.fwd("bytes"),
        "bwd_bytes": flows.bwd("bytes"),
        "input": flows["input"].astype(np.int64),
    }


def _addresses(high: Column, low: Column, is_ipv6: Column) -> pl.Series:
    distinct, places = np.unique(low.astype(np.uint32), return_inverse=True)
    octets = (_OCTETS.gather(distinct >> shift & 0xFF) for shift in (24, 16, 8, 0))
    texts = pl.select(pl.concat_str(*octets, separator=".")).to_series().gather(places)
    if len(rows := np.flatnonzero(is_ipv6)):
        packed = np.stack([high[rows], low[rows]], axis=1).astype(">i8").view("V16").ravel().tolist()
        spelled = {address: inet_ntop(AF_INET6, address) for address in set(packed)}
        texts = texts.scatter(rows, [spelled[address] for address in packed])
    return texts
