"""Manifests: a table that names captures, their classes, and which of their flows are the attack."""

import csv
import re
from collections.abc import Callable
from dataclasses import dataclass
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path
from typing import TypeVar

import polars as pl

from certifier.data.sheets import find_header, plain
from certifier.errors import CertifierError
from certifier.folder import CLASSES, NORMAL

T = TypeVar("T")
Networks = tuple[IPv4Network | IPv6Network, ...]

COLUMNS = ("file", "label", "publisher", "attacker", "victim", "proto", "victim_port", "licence")
_PROTOCOLS = {"tcp": (6,), "udp": (17,), "icmp": (1, 58), "icmpv6": (58,), "sctp": (132,)}
_CLASS_BY_SPELLING = {plain(name): name for name in CLASSES} | {"benign": NORMAL}
_MAX_BYTES = 50_000_000


@dataclass(frozen=True)
class Entry:
    """One capture. An empty filter matches anything."""

    path: Path
    label: str
    publisher: str
    licence: str = ""
    attackers: Networks = ()
    victims: Networks = ()
    protocols: tuple[int, ...] = ()
    victim_ports: tuple[int, ...] = ()

    def labels(self, flows: pl.DataFrame) -> pl.Series:
        """Each flow's class. The flows of an attack capture that miss the filter have none."""
        matches = pl.repeat(True, pl.len())
        if self.label != NORMAL:
            matches &= self._sent(flows, "src", "dst")
            # Which end began a connection is a guess when the capture missed its start.
            guessed = (pl.col("protocol") == _PROTOCOLS["tcp"][0]) & (
                pl.lit(bool(self.attackers)) | (pl.col("fwd_packets") == 0)
            )
            matches |= guessed & self._sent(flows, "dst", "src")
            if self.protocols:
                matches &= pl.col("protocol").is_in(self.protocols)
        return flows.select(truth=pl.when(matches).then(pl.lit(self.label))).to_series()

    def _sent(self, flows: pl.DataFrame, attacker: str, victim: str) -> pl.Expr:
        port = pl.col(f"{victim}_port").is_in(self.victim_ports) if self.victim_ports else pl.lit(True)
        return (
            port
            & _within(flows[f"{attacker}_ip"], self.attackers)
            & _within(flows[f"{victim}_ip"], self.victims)
        )


def read_manifest(path: Path) -> list[Entry]:
    """The entries of a manifest. File names count from its folder."""
    if path.stat().st_size > _MAX_BYTES:
        raise CertifierError(f"{path} is not a manifest: it is larger than {_MAX_BYTES // 1_000_000} MB")
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        lines = file.readlines()
    header = find_header(lines, COLUMNS)
    names = [plain(name) for name in header.names] if header else []
    if header is None or not {"file", "label"} <= set(names):
        raise CertifierError(f"{path} is not a manifest: it needs UTF-8 text with the columns file and label")
    if twice := [name for name in COLUMNS if names.count(plain(name)) > 1]:
        raise CertifierError(f"{path} has the column {twice[0]} twice")
    rows = csv.reader(lines[header.line + 1 :], delimiter=header.separator, skipinitialspace=True)
    entries = []
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            if any(cells[len(names) :]):
                raise ValueError("it has more cells than the header")
            if any(cells) and [plain(cell) for cell in cells] != names:
                entries.append(_entry(dict(zip(names, cells, strict=False)), path.parent))
    except (ValueError, csv.Error) as error:
        raise CertifierError(f"{path}, line {header.line + 1 + rows.line_num}: {error}") from error
    if not entries:
        raise CertifierError(f"{path} lists no captures")
    return entries


def _entry(cells: dict[str, str], folder: Path) -> Entry:
    name, label = cells.get("file", ""), cells.get("label", "")
    if plain(label) not in _CLASS_BY_SPELLING:
        raise ValueError(f"unknown label {label!r}: use one of {', '.join(CLASSES)}")
    path = folder / name.replace("\\", "/")
    if not path.is_file():
        raise ValueError(f"there is no capture {str(path)!r}")
    return Entry(
        path=path,
        label=_CLASS_BY_SPELLING[plain(label)],
        publisher=cells.get("publisher") or name,
        licence=cells.get("licence", ""),
        attackers=_values(cells.get("attacker", ""), _network),
        victims=_values(cells.get("victim", ""), _network),
        protocols=sum(_values(cells.get("proto", ""), _protocols), ()),
        victim_ports=_values(cells.get("victimport", ""), lambda text: _number(text, "port", 65535)),
    )


def _values(cell: str, parse: Callable[[str], T]) -> tuple[T, ...]:
    parts = [part.strip() for part in cell.split(";") if part.strip()]
    return () if "*" in parts else tuple(map(parse, parts))


def _network(text: str) -> IPv4Network | IPv6Network:
    return ip_network(text, strict=False)


def _protocols(text: str) -> tuple[int, ...]:
    return _PROTOCOLS.get(text.casefold()) or (_number(text, "protocol", 255),)


def _number(text: str, what: str, most: int) -> int:
    whole = re.fullmatch(r"(\d+)([.,]0{1,2})?", text)  # a spreadsheet may write 22 as 22.0
    if not whole or int(whole[1]) > most:
        raise ValueError(f"{text!r} is not a {what}")
    return int(whole[1])


def _within(addresses: pl.Series, networks: Networks) -> pl.Expr:
    if not networks:
        return pl.lit(True)
    inside = [text for text in addresses.unique() if any(ip_address(text) in net for net in networks)]
    return pl.col(addresses.name).is_in(inside)
