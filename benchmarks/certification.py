"""Certification beside its peers, in one process. docs/performance.md gives the method."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import polars as pl
import typer

from benchmarks import toolbox
from benchmarks.paper_procedure import SAMPLES, PaperProcedure
from benchmarks.workloads import Run, Workloads, timed
from certifier.classifiers.recipe import recipe_of
from certifier.data.captures import Corpus, choose
from certifier.data.mixture import as_recorded
from certifier.folder import DEFAULT_MODEL
from certifier.model import Model
from certifier.paper import paper_threat
from certifier.training import train
from sensor.cli.output import print_whole, remark, say, table

TEXT_PROFILE = "cic2018"
TEXT_FEATURES = 41  # which makes a prompt of about 250 tokens
TEXT_STEPS = 150


def text_model(work: Workloads, folder: Path, device: str) -> Model:
    """Trained once, so that its first generated token is a class, as that of the paper's model is."""
    if not folder.exists():
        remark(f"Training a text model in {folder}, which later runs use again")
        seen = [entry for entry in work.entries if entry.publisher not in work.unseen] or work.entries
        data = as_recorded(Corpus.extract(seen, TEXT_PROFILE))
        features = paper_threat(data.flows, TEXT_PROFILE).inputs[:TEXT_FEATURES]
        recipe = recipe_of(classifier="text", steps=TEXT_STEPS, device=device)
        train(data, paper_threat(data.flows, TEXT_PROFILE, features=features), recipe, folder)
    return Model.load(folder, device)


def papers_way(model: Model, flows: pl.DataFrame) -> Run:
    procedure, started = PaperProcedure(model), time.perf_counter()
    certified = int((procedure.certify(flows)["radius"] >= model.spec.threat.target).sum())
    return Run(len(flows), time.perf_counter() - started, (20 + SAMPLES) * len(flows), certified)


def show(title: str, runs: Mapping[str, Run]) -> None:
    """Each run beside the first one."""
    first = next(iter(runs.values()))
    headers = ("", "flows", "certified", "passes a flow", "seconds", "flows a second", "× the first row")
    rows = (
        (name, run.flows, run.certified, run.passes / run.flows, run.seconds, run.rate, run.rate / first.rate)
        for name, run in runs.items()
    )
    print_whole(table(headers, rows, title))
    say()


def main(
    data: Path,
    folder: Annotated[Path, typer.Option("--model")] = DEFAULT_MODEL,
    flows: int = 1000,
    text_flows: int = 40,
    paper_flows: int = 8,
    device: str = "auto",
    keep: Path = Path("build/bench"),
) -> None:
    """DATA is a folder of captures with a manifest."""
    model = Model.load(folder, device)
    spec, work = model.spec, Workloads(data, model.spec)
    text = text_model(work, keep / "text-model", device)
    prompts = Corpus.extract(choose(work.entries, work.publishers, keep=True), TEXT_PROFILE).flows
    prompts = prompts.unique(text.spec.threat.inputs, maintain_order=True).sample(text_flows, seed=0)
    distinct = work.distinct().head(flows)
    seen = "has seen none of them" if work.unseen else "was trained on them"
    say(f"Distinct flows are from {len(work.publishers)} publishers. Model {spec.id} {seen}.")
    say(f"The device is {model.classifier.device}.")
    say()

    paper, ours = papers_way(text, prompts.head(paper_flows)), timed(model, distinct, runs=5)
    tokens = PaperProcedure(text).prompt_tokens(prompts.head(paper_flows))
    against_paper = {
        f"The paper's procedure, {tokens:.0f} tokens a prompt": paper,
        f"The same text model, {SAMPLES} votes": timed(text, prompts.head(paper_flows), SAMPLES),
        "The same text model, stopping early": timed(text, prompts),
        "The packed model": ours,
    }
    if (unlisted := work.unlisted()) is not None:
        against_paper["The packed model, on captures without a label"] = timed(model, unlisted, runs=5)
    show("Distinct flows, against the paper", against_paper)
    plain = toolbox.plain(spec, folder, model.classifier.device)
    against_toolbox = {
        "The Toolbox": toolbox.certify(plain, spec, distinct),
        "The Toolbox, given flowcert's forward pass": toolbox.certify(model.classifier, spec, distinct),
        "flowcert": timed(model, distinct, runs=3),
    }
    show("Distinct flows, against the Toolbox on the packed model", against_toolbox)
    show(
        "Scans and floods", {"Distinct flows": ours} | {n: timed(model, f) for n, f in work.floods().items()}
    )


if __name__ == "__main__":
    typer.run(main)
