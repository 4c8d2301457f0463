"""`flowcert train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sensor.cli.options import DeviceOption
from sensor.cli.output import remark
from sensor.cli.progress import progress_bar
from sensor.settings import load_settings

if TYPE_CHECKING:
    from certifier.data.captures import Corpus
    from certifier.data.manifest import Entry

app = typer.Typer()

DataArgument = Annotated[
    list[Path], typer.Argument(metavar="DATA...", help="Manifests of labelled captures, or their folders.")
]
OutputOption = Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The new model's folder.")]
StepsOption = Annotated[int | None, typer.Option(help="Training steps.", min=1)]
SeedOption = Annotated[int | None, typer.Option(help="The seed of all that is random in training.", min=0)]


@app.command()
def train(
    data: DataArgument,
    output: OutputOption,
    classifier: Annotated[str | None, typer.Option(metavar="KIND", show_default="packed")] = None,
    base: Annotated[str | None, typer.Option(metavar="NAME", help="A causal LM: hub name or folder.")] = None,
    sigma: Annotated[float | None, typer.Option(help="The deviation of the noise.")] = None,
    leave_out: Annotated[
        list[str] | None, typer.Option(metavar="PUBLISHER", help="Do not train on this publisher.")
    ] = None,
    steps: StepsOption = None,
    seed: SeedOption = None,
    device: DeviceOption = None,
) -> None:
    """Train a model on labelled data."""
    from certifier import training, wire
    from certifier.classifiers.recipe import recipe_of
    from certifier.data.captures import choose, read_manifests
    from certifier.data.mixture import training_set
    from certifier.folder import check_free

    check_free(output)
    device = load_settings(device=device).device
    chosen = {"classifier": classifier, "base": base, "steps": steps, "seed": seed, "device": device}
    recipe = recipe_of(
        None, **wire.RECIPE | {name: value for name, value in chosen.items() if value is not None}
    )
    threat = wire.wire_threat(wire.SIGMA if sigma is None else sigma)
    corpus = extract_corpus(choose(read_manifests(data), leave_out or (), keep=False), wire.PROFILE)
    examples = training_set(corpus, recipe.seed)
    with progress_bar("Training", 100) as advance:
        spec = training.train(examples, threat, recipe, output, lambda done, all_: advance(100 * done / all_))
    flows = sum(sum(source.flows.values()) for source in spec.sources)
    remark(f"Wrote model {spec.id} to {output}: {', '.join(spec.classes)}, from {flows:,} labelled flows.")


def extract_corpus(entries: "list[Entry]", profile: str) -> "Corpus":
    """Extract labelled captures behind a progress bar."""
    from certifier.data.captures import Corpus

    with progress_bar("Extracting captures", len(entries)) as advance:
        corpus = Corpus.extract(entries, profile, advance)
    for problem in corpus.problems:
        remark(problem)
    return corpus
