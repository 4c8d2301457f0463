"""A study's TOML recipe: its data sets, its classifiers and their experiments."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, model_validator

from certifier import paper
from certifier.classifiers.recipe import Recipe, recipe_of
from certifier.data.splits import ROWS_PER_LABEL
from certifier.errors import CertifierError
from certifier.study.experiments import EXPERIMENTS, TRANSFER

Paths = Annotated[tuple[Path, ...], Field(min_length=1)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Subject(_Section):
    """A classifier under study. `features` narrows, for each data set, what it reads."""

    preset: str | None = None
    recipe: dict[str, Any] = {}
    datasets: tuple[str, ...] | None = None
    features: dict[str, tuple[str, ...]] = {}
    experiments: tuple[str, ...] | None = None

    @model_validator(mode="after")
    def _is_runnable(self) -> Self:
        _only_known("experiment", self.experiments or (), EXPERIMENTS)
        if self.training().classifier != "text" and TRANSFER in (self.experiments or ()):
            raise ValueError("only `text` can read another data set's features, as transfer needs")
        return self

    def training(self, **changes: Any) -> Recipe:
        """The recipe of this classifier, with each change that is not None."""
        chosen = {name: value for name, value in changes.items() if value is not None}
        return recipe_of(self.preset, paper.RECIPE, **self.recipe | chosen)

    def runs(self, experiment: str) -> bool:
        """By default, every experiment that its kind can take part in."""
        if self.experiments is not None:
            return experiment in self.experiments
        return experiment != TRANSFER or self.training().classifier == "text"


class Captures(_Section):
    """Labelled captures to train a `paper` and a `wire` model on, and captures whose packets are edited."""

    manifests: Paths
    attacked: Paths
    recipe: dict[str, Any] = {}


class Design(_Section):
    """Settings are chosen with `score = "validation"`. For "test", the validation flows join the training."""

    datasets: Annotated[dict[str, Paths], Field(min_length=1)]
    classifiers: Annotated[dict[str, Subject], Field(min_length=1)]
    captures: Captures | None = None
    score: Literal["validation", "test"] = "test"
    seeds: Annotated[tuple[Annotated[int, Field(ge=0, lt=2**32)], ...], Field(min_length=1)] = (42,)
    rows_per_label: PositiveInt = ROWS_PER_LABEL
    rows_per_class: PositiveInt = 40
    headline_rows_per_class: PositiveInt = 400
    alpha: Annotated[float, Field(gt=0, lt=1)] = 0.001

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        for subject in self.classifiers.values():
            _only_known("data set", [*(subject.datasets or ()), *subject.features], self.datasets)
        return self

    @classmethod
    def read(cls, path: Path) -> Self:
        """Parse and check a recipe, so that no mistake in it shows only after hours of training."""
        try:
            return cls.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            cause = fault["msg"].removeprefix("Value error, ")
            raise CertifierError(": ".join(filter(None, (str(path), place, cause)))) from error
        except ValueError as error:
            raise CertifierError(f"{path} is not TOML: {error}") from error


def _only_known(what: str, names: Any, known: Any) -> None:
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"unknown {what} {unknown[0]!r}: use one of {', '.join(known)}")
