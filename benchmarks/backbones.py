"""Compares backbones for the default model: `python -m benchmarks.backbones MANIFEST... --test PUBLISHER...`.

All get the same training flows, noise and number of steps, and are scored on the same sample of the test
publishers' flows. A larger backbone costs so much more that the budget is far below the default model's.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import polars as pl
import torch
import transformers

from certifier import wire
from certifier.classifiers import Recipe, base_files
from certifier.data.captures import Corpus, choose, read_manifests
from certifier.data.mixture import training_set
from certifier.evaluation import judge, labelled
from certifier.folder import NORMAL
from certifier.model import Model
from certifier.scores import CAMPAIGN_FLOWS, CERTIFIED_ALERT, FLAGGED
from certifier.training import train

DEFAULT = "EleutherAI/pythia-14m"
LARGER = ("EleutherAI/pythia-70m", "HuggingFaceTB/SmolLM2-135M")
FLOWS_OF_A_CAMPAIGN, BENIGN_FLOWS = 6, 300


def untrained(name: str, folder: Path) -> str:
    """A backbone of the same shape, with random weights."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(base_files.identify(name)[1])
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return str(folder)


def sample_of(flows: pl.DataFrame) -> pl.DataFrame:
    """A few flows of each campaign, and benign flows with no capture giving more than 20."""
    place = pl.int_range(pl.len()).shuffle(0).over("capture")
    attacks = flows.filter(pl.col("truth") != NORMAL, pl.len().over("capture") >= CAMPAIGN_FLOWS)
    benign = flows.filter(truth=NORMAL).filter(place < 20)
    return pl.concat([attacks.filter(place < FLOWS_OF_A_CAMPAIGN), benign.sample(BENIGN_FLOWS, seed=0)])


def score(model: Model, flows: pl.DataFrame) -> str:
    """One row of the table."""
    model.predict(flows.head(1))  # Compiles, the first time.
    start = time.process_time()
    verdicts = judge(model, flows)
    rate = len(flows) / (time.process_time() - start)
    attacks, benign = verdicts.filter(pl.col("truth") != NORMAL), verdicts.filter(truth=NORMAL)
    caught = attacks.group_by("capture").agg(caught=CERTIFIED_ALERT.mean() >= 0.5)["caught"]
    return (
        f"{caught.sum()}/{len(caught)} | {len(attacks.filter(CERTIFIED_ALERT))}/{len(attacks)} | "
        f"{len(benign.filter(FLAGGED))}/{len(benign)} | {rate:,.1f}"
    )


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifests", nargs="+", type=Path)
    parser.add_argument("--test", nargs="+", required=True, metavar="PUBLISHER")
    parser.add_argument("--leave-out", nargs="*", default=[], metavar="PUBLISHER", help="not used at all")
    parser.add_argument("--steps", type=int, default=200)
    options = parser.parse_args()
    entries = choose(read_manifests(options.manifests), options.leave_out, keep=False)
    corpus = Corpus.extract(entries, wire.PROFILE)
    data, test = training_set(corpus.without(options.test)), sample_of(labelled(corpus, options.test))
    small = replace(Recipe(**wire.RECIPE), steps=options.steps, batch=64)
    print("| Classifier | Training, CPU s | Campaigns | Attack flows | Benign flagged | Flows per CPU s |")
    with tempfile.TemporaryDirectory() as scratch:
        recipes = {
            "LightGBM": replace(small, classifier="lightgbm"),
            "pythia-14m, not pretrained": replace(small, base=untrained(DEFAULT, Path(scratch, "random"))),
            **{name.partition("/")[2]: replace(small, base=name) for name in (DEFAULT, *LARGER)},
        }
        for name, recipe in recipes.items():
            start = time.process_time()
            train(data, wire.wire_threat(), recipe, Path(scratch, name))
            seconds = time.process_time() - start
            print(f"| {name} | {seconds:.0f} | {score(Model.load(Path(scratch, name)), test)} |", flush=True)


if __name__ == "__main__":
    main()
