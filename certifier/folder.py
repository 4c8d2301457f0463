"""Model folders: `model.json` says what a model is, and `weights.safetensors` holds what it learned."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, FiniteFloat, ValidationError, model_validator

from certifier.errors import CertifierError
from certifier.threat import ThreatModel

FORMAT = 1
DEFAULT_MODEL = Path(__file__).with_name("default_model")
SPEC_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"
CARD_FILE = "README.md"
REHEARSAL_FILE = "rehearsal.parquet"
BASE_FOLDER = "base"

NORMAL = "Normal"
CLASSES = (NORMAL, "Probe", "DoS", "CredentialAccess", "Exploitation")

ClassifierKind = Literal["packed", "text", "lightgbm", "xgboost"]

_NO_EFFECT_ON_VERDICTS = {"format", "base", "recipe", "sources"}  # the base counts by its hash alone


class Base(BaseModel):
    """A pretrained backbone: its name on the hub or its folder, and a hash of its files."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    revision: str | None = None
    sha256: str


class Source(BaseModel):
    """Training data from one publisher."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    publisher: str
    licences: tuple[str, ...] = ()
    flows: dict[str, int]


class ModelSpec(BaseModel):
    """Everything about a model but its weights. `bias` is the operating point, added to the logits."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format: int
    profile: str
    classes: tuple[str, ...]
    threat: ThreatModel
    classifier: ClassifierKind
    options: dict[str, Any]
    bias: tuple[FiniteFloat, ...]
    base: Base | None
    weights_sha256: str
    recipe: dict[str, Any] = {}
    sources: tuple[Source, ...] = ()

    @model_validator(mode="after")
    def _bias_fits_classes(self) -> Self:
        if len(self.bias) != len(self.classes):
            raise ValueError("bias needs one number for each class")
        return self

    @cached_property
    def id(self) -> str:
        """A hash of all that affects a verdict. Defaults are left out, so a new field keeps old ids."""
        facts = self.model_dump(mode="json", exclude_defaults=True, exclude=_NO_EFFECT_ON_VERDICTS)
        facts["base"] = self.base and self.base.sha256
        return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:16]

    def to_json(self) -> str:
        """The text of `model.json`."""
        return json.dumps({"id": self.id, **self.model_dump(mode="json", exclude_defaults=True)}, indent=1)

    @classmethod
    def from_json(cls, text: str | bytes, origin: str = "the model") -> Self:
        """Parse `model.json`, and check that it is still what was written."""
        try:
            facts = dict(json.loads(text))
            newer = facts["format"] > FORMAT
            written_id = facts.pop("id")
        except (ValueError, TypeError, KeyError) as error:
            raise CertifierError(f"{origin} is damaged: {SPEC_FILE} does not describe a model") from error
        if newer:
            raise CertifierError(f"{origin} was written by a newer flowcert: upgrade flowcert to use it")
        try:
            spec = cls.model_validate(facts)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            raise CertifierError(f"{origin} is damaged: {SPEC_FILE}: {place}: {fault['msg']}") from error
        if spec.id != written_id:
            raise CertifierError(f"{origin} is damaged: {SPEC_FILE} has changed since it was written")
        return spec

    @classmethod
    def read(cls, folder: Path) -> Self:
        """The description of the model in a folder."""
        if not (folder / SPEC_FILE).is_file():
            raise CertifierError(f"{folder} is not a model folder: it has no {SPEC_FILE}")
        return cls.from_json((folder / SPEC_FILE).read_bytes(), f"the model in {folder}")

    def read_weights(self, folder: Path) -> bytes:
        """The bytes of this model's weights, which are checked against their hash."""
        path = folder / WEIGHTS_FILE
        if not path.is_file():
            raise CertifierError(f"the model in {folder} is damaged: {WEIGHTS_FILE} is missing")
        weights = path.read_bytes()
        if hashlib.sha256(weights).hexdigest() != self.weights_sha256:
            raise CertifierError(f"the model in {folder} is damaged: {WEIGHTS_FILE} does not match its hash")
        return weights


def check_free(folder: Path) -> None:
    """Refuse a place for a new model that holds anything already."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise CertifierError(f"{folder} already exists: choose a new folder for the model")


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """A draft that becomes `folder` only once it is whole. What is already there is never replaced."""
    check_free(folder)
    draft = folder.absolute().with_name(f".{folder.absolute().name}.{os.getpid()}.draft")
    draft.mkdir(parents=True)
    try:
        yield draft
        draft.replace(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
