"""The columns that every profile's table starts with: who talked, when, and how much."""

from hashlib import sha1
from socket import AF_INET6, inet_ntop

import numpy as np
import polars as pl

from extractors.flows.view import Column, Flows
from extractors.packets.packet import ICMP, ICMP6, SCTP, TCP, UDP

_OCTETS = pl.Series([str(octet) for octet in range(256)])


def identity_columns(flows: Flows, community_seed: int) -> dict[str, pl.Series | Column]:
    is_ipv6 = flows["version"] == 6
    return {
        "community_id": community_ids(flows, community_seed),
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


def community_ids(flows: Flows, seed: int) -> pl.Series:
    """Version 1 of https://github.com/corelight/community-id-spec."""
    high, low, port = flows["high"].astype(np.uint64), flows["low"].astype(np.uint64), flows["port"]
    swapped = port[:, 0] > port[:, 1]
    for half in (low, high):
        swapped = np.where(half[:, 0] == half[:, 1], swapped, half[:, 0] > half[:, 1])
    swapped = (swapped & ~flows["one_way"])[:, None]
    high, low, port = (np.where(swapped, pair[:, ::-1], pair) for pair in (high, low, port))
    has_ports = np.isin(flows["protocol"], (ICMP, TCP, UDP, ICMP6, SCTP))
    digests = np.empty(len(flows), object)
    for version, addresses in ((4, low.astype(">u4")), (6, np.stack([high, low], axis=2).astype(">u8"))):
        for with_ports in (True, False):
            if not len(rows := np.flatnonzero((flows["version"] == version) & (has_ports == with_ports))):
                continue
            parts = [
                np.full(len(rows), seed, ">u2"),
                addresses[rows],
                flows["protocol"][rows].astype("<u2"),  # The second byte is padding.
                port[rows, : 2 * with_ports].astype(">u2"),
            ]
            messages = np.hstack([part.reshape(len(rows), -1).view(np.uint8) for part in parts])
            texts = messages.view(f"V{messages.shape[1]}").ravel().tolist()
            digests[rows] = [sha1(text, usedforsecurity=False).digest() for text in texts]
    return "1:" + pl.Series(digests.tolist(), dtype=pl.Binary).bin.encode("base64")


def _addresses(high: Column, low: Column, is_ipv6: Column) -> pl.Series:
    octets = (_OCTETS.gather(low >> shift & 0xFF) for shift in (24, 16, 8, 0))
    texts = pl.select(pl.concat_str(*octets, separator=".")).to_series()
    if len(rows := np.flatnonzero(is_ipv6)):
        packed = np.stack([high[rows], low[rows]], axis=1).astype(">i8").view("V16").ravel().tolist()
        spelled = {address: inet_ntop(AF_INET6, address) for address in set(packed)}
        texts = texts.scatter(rows, [spelled[address] for address in packed])
    return texts
