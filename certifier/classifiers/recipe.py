"""How to train: the settings, each classifier's own defaults, and the paper's recipe."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from certifier.errors import CertifierError
from certifier.folder import ClassifierKind

LORA_RANK = 16
LORA_ALPHA = 32


@dataclass(frozen=True)
class Recipe:
    """How to train.

    A step draws `batch` flows and `copies` noisy copies of each. The noise is fresh, unless each flow
    has `stored_copies` fixed ones beside its clean self; 0 of them is training without noise.
    `consistency` weighs the agreement between the noisy copies of one flow. `normal_bias` is the
    operating point, added to the logit of Normal.
    """

    classifier: ClassifierKind = "packed"
    base: str = "EleutherAI/pythia-14m"
    steps: int = 2000
    epochs: float | None = None  # if set, it decides the number of steps
    batch: int = 256
    copies: int = 2
    stored_copies: int | None = None
    learning_rate: float = 2e-3
    schedule: Literal["one-cycle", "cosine"] = "one-cycle"
    consistency: float = 1.0
    normal_bias: float = 0.0
    adapters: Literal["all", "attention"] = "all"
    dropout: float = 0.0
    chat: bool = False  # `text` only: wrap the prompt in the backbone's chat template
    seed: int = 0
    device: str = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"  # auto is bfloat16 on CUDA, where it is safe
    gradient_checkpointing: bool = False

    def __post_init__(self) -> None:
        for name in ("steps", "epochs", "batch", "copies", "learning_rate"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise CertifierError(f"{name} must be a finite number above 0, not {value}")
        for name, limit in (("stored_copies", 1000), ("dropout", 1), ("seed", 2**32)):
            if not 0 <= (getattr(self, name) or 0) < limit:
                raise CertifierError(f"{name} must be at least 0 and below {limit:,}")

    def steps_for(self, flows: int) -> int:
        """An epoch is as many draws as there are flows and stored copies."""
        if self.epochs is None:
            return self.steps
        return math.ceil(self.epochs * flows * (1 + (self.stored_copies or 0)) / (self.batch * self.copies))


PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
        "classifier": "text",
        "epochs": 5,
        "batch": 32,
        "copies": 1,
        "stored_copies": 2,
        "learning_rate": 1e-4,
        "schedule": "cosine",
        "consistency": 0.0,
        "adapters": "attention",
        "dropout": 0.05,
        "seed": 42,
    }
}

# A prompt is a hundred times as long as a packed flow.
_TEXT_DEFAULTS: dict[str, Any] = {"steps": 1000, "batch": 16, "copies": 1, "learning_rate": 5e-4}


def recipe_of(preset: str | None = None, usual: Mapping[str, Any] | None = None, /, **chosen: Any) -> Recipe:
    """A preset or the threat model's `usual` settings, then each chosen one that is not None.

    Chosen values may be text, as a command line gives them. `text` has usual settings of its own.
    """
    if preset is not None and preset not in PRESETS:
        raise CertifierError(f"there is no preset {preset!r}: use {', '.join(PRESETS)}")
    known = [field.name for field in fields(Recipe)]
    if unknown := [name for name in chosen if name not in known]:
        raise CertifierError(f"a recipe has no setting {unknown[0]!r}: use one of {', '.join(known)}")
    chosen = {name: value for name, value in chosen.items() if value is not None}
    start = (
        PRESETS[preset] if preset else _TEXT_DEFAULTS if chosen.get("classifier") == "text" else usual or {}
    )
    try:
        return TypeAdapter(Recipe).validate_python(
            {**start, **({"epochs": None} if "steps" in chosen else {}), **chosen}
        )
    except ValidationError as error:
        fault = error.errors()[0]
        cause = fault["msg"].removeprefix("Value error, ")
        raise CertifierError(": ".join([*map(str, fault["loc"]), cause])) from error
