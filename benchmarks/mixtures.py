"""Scores a model on captures merged packet by packet: `python -m benchmarks.mixtures MANIFEST [--only P...]`.

Benign captures share one address as behind a NAT; the busiest server is flooded; and each campaign comes
from the busiest client of a benign capture.
"""

import argparse
import tempfile
from collections.abc import Iterator, Sequence
from ipaddress import IPv4Address
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from certifier.data.captures import Corpus, choose, read_manifests
from certifier.data.variation import commonest
from certifier.evaluation import judge
from certifier.folder import DEFAULT_MODEL, NORMAL
from certifier.model import Model
from certifier.scores import CAMPAIGN_FLOWS, Scores
from extractors.captures.outline import Outline, read_outline
from extractors.extraction import Extraction
from sensor.scoring import report_on

SHARED = "100.64.0.1"
_START_US = 1_700_000_000_000_000
_LONGEST_US = 600_000_000
_SAME_FLOW = ("first_seen", "src_port", "dst_port", "protocol")


class Part(NamedTuple):
    """A capture whose commonest `end`, `src` or `dst`, takes the shared address."""

    path: Path
    flows: pl.DataFrame
    end: str


def parts_of(corpus: Corpus, end: str) -> list[Part]:
    """The captures that have enough labelled IPv4 flows."""
    flows = corpus.flows.drop_nulls("truth").filter(~pl.col("src_ip").str.contains(":"))
    groups = flows.partition_by("capture")
    return [Part(corpus.entries[g["capture"][0]].path, g, end) for g in groups if len(g) >= CAMPAIGN_FLOWS]


def merged(parts: Sequence[Part]) -> pl.DataFrame:
    """Extract ten minutes of each part as one capture, a second apart, and label the flows."""
    packets, headers, labels = [], [], []
    for number, (path, flows, end) in enumerate(parts):
        start = _START_US + number * 1_000_000
        shift = start - flows.select(pl.col("first_seen").dt.epoch("us").min()).item()
        table, rows = read_outline(path, 2_000_000)
        own = np.frombuffer(IPv4Address(commonest(flows, f"{end}_ip")).packed, np.uint8)
        for at in (12, 16):
            is_own = (rows[:, 0] >> 4 == 4) & (rows[:, at : at + 4] == own).all(axis=1)
            rows[is_own, at : at + 4] = list(IPv4Address(SHARED).packed)
        table = table.with_columns(pl.col("time_us") + shift)
        in_time = table["time_us"].is_between(start, start + _LONGEST_US)
        packets.append(table.filter(in_time))
        headers.append(rows[in_time.to_numpy()])
        moved = flows.with_columns(pl.col("first_seen") + pl.duration(microseconds=shift))
        labels.append(moved.select(*_SAME_FLOW, "truth", "capture", "publisher").unique(_SAME_FLOW))
    with tempfile.NamedTemporaryFile() as file:
        Outline(pl.concat(packets), np.concatenate(headers)).write(Path(file.name))
        return pl.concat(Extraction([file.name])).join(pl.concat(labels), on=_SAME_FLOW)


def scores(model: Model, mixtures: Sequence[Sequence[Part]], of_each_attack: int = 200) -> Scores:
    """Score every benign flow and a sample of each attack's. A mixture's benign flows are one network."""
    is_benign, verdicts = pl.col("truth") == NORMAL, []
    for number, parts in enumerate(mixtures):
        flows = merged(parts).with_columns(capture=2 * number + is_benign.cast(pl.Int32))
        is_drawn = pl.int_range(pl.len()).shuffle(0).over("capture") < of_each_attack
        verdicts.append(judge(model, flows.filter(is_benign | is_drawn)))
    return report_on(pl.concat(verdicts)).overall


def _mixtures(corpus: Corpus) -> Iterator[tuple[str, list[list[Part]]]]:
    def share(part: Part) -> float:
        addresses = part.flows[f"{part.end}_ip"]
        return int((addresses == commonest(part.flows, addresses.name)).sum()) / len(addresses)

    sources, targets = parts_of(corpus, "src"), parts_of(corpus, "dst")
    clients = [each for each in sources if each.flows["truth"][0] == NORMAL and share(each) > 0.5]
    campaigns = [each for each in sources if each.flows["truth"][0] != NORMAL and share(each) > 0.5]
    servers = [each for each in targets if each.flows["truth"][0] == NORMAL]
    server = max(servers, key=lambda each: each.flows["src_ip"].n_unique() * share(each))
    yield f"{len(clients)} clients behind a NAT", [clients]
    yield "A flooded server", [[server, each] for each in targets if each.flows["truth"][0] == "DoS"]
    yield "Campaigns alone", [[each] for each in campaigns]
    yield (
        "The same from working hosts",
        [[clients[n % len(clients)], each] for n, each in enumerate(campaigns)],
    )


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--only", nargs="+", metavar="PUBLISHER")
    parser.add_argument("--model", type=Path, default=DEFAULT_MODEL)
    options = parser.parse_args()
    entries = read_manifests([options.manifest])
    corpus = Corpus.extract(choose(entries, options.only, keep=True) if options.only else entries, "sensor")
    model = Model.load(options.model)
    print("| Mixture | Campaigns caught | Benign: certified | Weak or abstained | False incidents |")
    for name, mixtures in _mixtures(corpus):
        if mixtures:
            got = scores(model, mixtures)
            cells = (name, got.caught, got.certified, got.weak_or_abstained, got.false_incidents.hits)
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
