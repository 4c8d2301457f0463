"""The grid: for each experiment, which models are trained and under which noise each is certified."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

from certifier.folder import ClassifierKind
from certifier.paper import SIGMA

SIGMAS = (0.25, 0.5, 1.0)
MASK_SEEDS = (99, 101, 103, 107, 109, 113, 131, 137, 139, 149)
ANISOTROPIC_SIGMA = 0.05


@dataclass(frozen=True)
class Training:
    """How a model differs from the recipe's own. `repeat` counts through the study's seeds."""

    noise: Literal["dc", "isotropic", "clean", "no-dc"] = "dc"
    sigma: float = SIGMA
    stored_copies: int | None = None
    trees: ClassifierKind | None = None
    repeat: int = 0


@dataclass(frozen=True)
class Cell:
    """One model under one noise. A `wide` cell takes more flows than the paper's 40 a class."""

    training: Training = Training()
    noise: Literal["dc", "isotropic", "anisotropic", "random"] = "dc"
    sigma: float = SIGMA
    mask_seed: int = 0
    samples: int = 200
    wide: bool = False


# A row's figures are the mean of its cells.
Rows = dict[str, list[Cell]]


class Experiment(NamedTuple):
    """`rows` is given the number of seeds."""

    title: str
    question: str
    rows: Callable[[int], Rows]


TA_RS = Cell()
NO_DC = Training("no-dc")
_ISO_TRAINED = Training("isotropic")
_CLEAN = Training("clean")


def _headline(seeds: int, wide: bool = True) -> Rows:
    def repeated(training: Training) -> list[Cell]:
        return [Cell(replace(training, repeat=n), sigma=training.sigma, wide=wide) for n in range(seeds)]

    return {
        "TA-RS, σ=0.25": repeated(Training()),
        "TA-RS, σ=1": repeated(Training(sigma=1.0)),
        "No DC feature": repeated(NO_DC),
    }


def _sigma(_: int) -> Rows:
    rows = {f"TA-RS, σ={sigma:g}": [Cell(sigma=sigma)] for sigma in SIGMAS}
    rows |= {f"Isotropic, σ={sigma:g}": [Cell(noise="isotropic", sigma=sigma)] for sigma in SIGMAS}
    return rows | {
        f"Trained at σ, σ={sigma:g}": [Cell(Training(sigma=sigma), sigma=sigma)] for sigma in SIGMAS
    }


def _trees(_: int) -> Rows:
    rows = {}
    for kind in ("lightgbm", "xgboost"):
        rows[f"{kind}, clean-trained, TA-RS"] = [Cell(replace(_CLEAN, trees=kind))]
        rows[f"{kind}, clean-trained, isotropic"] = [Cell(replace(_CLEAN, trees=kind), "isotropic")]
        rows[f"{kind}, noise-trained, TA-RS"] = [Cell(Training(trees=kind))]
        rows[f"{kind}, no DC feature"] = [Cell(replace(NO_DC, trees=kind))]
    return rows


def _beside_ta_rs(rows: Rows) -> Callable[[int], Rows]:
    return lambda _: {"TA-RS": [TA_RS]} | rows


GRID = {
    "headline": Experiment(
        "Headline", "Certified accuracy over several seeds, on more flows than the paper takes.", _headline
    ),
    "protocol": Experiment(
        "Headline under the paper's protocol",
        "The same models, on as few flows of each class as the paper takes.",
        partial(_headline, wide=False),
    ),
    "no-dc": Experiment(
        "A model that sees no DC feature",
        "No budget can move it, so its accuracy is certified at every ε. Does smoothing do better?",
        _beside_ta_rs({"No DC feature": [Cell(NO_DC)]}),
    ),
    "clean": Experiment(
        "Clean against noise-trained",
        "Can a model that never saw noise be certified?",
        _beside_ta_rs({"Clean-trained": [Cell(_CLEAN)]}),
    ),
    "isotropic": Experiment(
        "Isotropic noise",
        "The same model, with noise on every feature.",
        _beside_ta_rs({"Isotropic": [Cell(noise="isotropic")]}),
    ),
    "iso-trained": Experiment(
        "Iso-trained",
        "A model both trained and certified with noise on every feature.",
        _beside_ta_rs({"Iso-trained": [Cell(_ISO_TRAINED, "isotropic")]}),
    ),
    "subspace": Experiment(
        "Random subspaces",
        "Noise on ten random sets of features, each as large as DC. Matched rows use the iso-trained model.",
        _beside_ta_rs(
            {
                "Random subspace": [Cell(noise="random", mask_seed=seed) for seed in MASK_SEEDS],
                "Matched, DC subspace": [Cell(_ISO_TRAINED)],
                "Matched, random subspace": [
                    Cell(_ISO_TRAINED, "random", mask_seed=seed) for seed in MASK_SEEDS
                ],
            }
        ),
    ),
    "anisotropic": Experiment(
        "Anisotropic noise",
        f"The same model, with a σ of {ANISOTROPIC_SIGMA} on the other features.",
        _beside_ta_rs({"Anisotropic": [Cell(noise="anisotropic")]}),
    ),
    "sigma": Experiment(
        "The σ trade-off",
        "The paper certifies at each σ a model trained at 0.25. The last rows train anew.",
        _sigma,
    ),
    "copies": Experiment(
        "Stored noisy copies",
        "One clean copy of each flow and 2 or 4 noisy ones, against the recipe's own noise.",
        _beside_ta_rs(
            {f"{copies} copies": [Cell(Training(stored_copies=copies))] for copies in (2, 4)}
            | {"4 copies, iso-trained": [Cell(replace(_ISO_TRAINED, stored_copies=4), "isotropic")]}
        ),
    ),
    "budget": Experiment(
        "Sample budget",
        "The first 200 samples are the same in both rows.",
        lambda _: {"N=200": [TA_RS], "N=1,000": [Cell(samples=1000)]},
    ),
    "trees": Experiment("Trees", "Boosted trees under the same certifier.", _trees),
}
ATTACK = "attack"
TRANSFER = "transfer"
EXPERIMENTS = (*GRID, ATTACK, TRANSFER)
