"""Which model judges which stored flows."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from certifier.errors import CertifierError
from certifier.folder import DEFAULT_MODEL, SPEC_FILE, WEIGHTS_FILE, ModelSpec
from sensor.errors import SensorError
from sensor.settings import Settings
from storage import flows, models, queue
from storage.models import ModelRecord
from storage.store import Store

if TYPE_CHECKING:
    from certifier.flows import FlowCertifier
    from certifier.model import Model

_FLOWS_A_TRANSACTION = 50_000


@dataclass
class ChosenModel:
    """A model folder. Its weights, and torch, are loaded only once there is work for them."""

    settings: Settings
    folder: Path
    spec: ModelSpec

    @classmethod
    def of(cls, settings: Settings, folder: Path | None = None) -> "ChosenModel":
        """The model in a folder: by default the one that the settings name, or else the packaged one."""
        folder = folder or settings.model or DEFAULT_MODEL
        return cls(settings, folder, ModelSpec.read(folder))

    @cached_property
    def model(self) -> "Model":
        with _never_collected():
            from certifier.model import Model

            model = Model.load(self.folder, self.settings.device)
        if model.spec.id != self.spec.id:
            raise SensorError(f"the model in {self.folder} was replaced just now: run this again")
        return model

    @cached_property
    def certifier(self) -> "FlowCertifier":
        from certifier.flows import FlowCertifier

        if not self.settings.ray:
            return FlowCertifier(self.model, self.settings.alpha)
        if not find_spec("ray"):
            raise SensorError("Ray is not installed: pip install 'flowcert[ray]'")
        from sensor.cluster.certifier import RayCertifier

        return RayCertifier(self.spec, self.folder, self.settings)


def adopt(store: Store, chosen: ChosenModel, *, take_over: bool = False) -> None:
    """Make a model known to the store. It inherits this sensor's work from any that it replaced on disk.

    With `take_over` it inherits all the work of its profile. It never gets flows that lack its inputs.
    """
    spec, folder = chosen.spec, str(chosen.folder.absolute())
    record = ModelRecord(spec.id, spec.profile, spec.threat.name, spec.threat.target, spec.to_json(), folder)
    with store.write() as db:
        models.register(db, record)
        if chosen.folder == DEFAULT_MODEL:  # The next upgrade of the package may delete it.
            models.keep_weights(db, spec.id, spec.read_weights(DEFAULT_MODEL))
        readable = flows.layouts_with(db, spec.threat.inputs)
        for other in models.by_id(db).values():
            if other.model_id != spec.id and other.profile == spec.profile:
                if take_over:
                    queue.hand_over(db, other.model_id, spec.id, layout_ids=readable)
                elif other.folder == folder:
                    queue.hand_over(db, other.model_id, spec.id, chosen.settings.sensor, readable)


def queue_again(store: Store, chosen: ChosenModel) -> None:
    """Queue for an adopted model every stored flow of its profile that another model judged."""
    after: str | None = ""
    while after is not None:
        with store.write() as db:
            readable = flows.layouts_with(db, chosen.spec.threat.inputs)
            after = queue.add_again(db, chosen.spec.id, readable, after, _FLOWS_A_TRANSACTION)


def with_work(store: Store, chosen: ChosenModel) -> tuple[list[ChosenModel], list[ModelRecord]]:
    """The models that flows wait for: those found on this machine, and those not."""
    with store.read() as db:
        records = models.by_id(db)
        waiting = [records[model_id] for model_id in queue.waiting_models(db)]
    found = {each.model_id: find(store, each, chosen) for each in waiting}
    return list(filter(None, found.values())), [each for each in waiting if not found[each.model_id]]


def find(store: Store, record: ModelRecord, chosen: ChosenModel) -> ChosenModel | None:
    """A stored model, if it is the chosen one, is where it last was, or is or was the packaged one."""
    if record.model_id == chosen.spec.id:
        return chosen
    for folder in (Path(record.folder), DEFAULT_MODEL):
        try:
            candidate = ChosenModel.of(chosen.settings, folder)
        except CertifierError:
            continue
        if candidate.spec.id == record.model_id:
            return candidate
    unpacked = _unpack(store, record)
    return ChosenModel.of(chosen.settings, Path(unpacked.name)) if unpacked else None


@cache  # The folder lasts as long as the cache holds it.
def _unpack(store: Store, record: ModelRecord) -> TemporaryDirectory[str] | None:
    with store.read() as db:
        weights = models.weights(db, record.model_id)
    if not weights:
        return None
    folder = TemporaryDirectory(prefix="flowcert-model-")
    Path(folder.name, SPEC_FILE).write_text(record.spec, encoding="utf-8")
    Path(folder.name, WEIGHTS_FILE).write_bytes(weights)
    return folder


@contextmanager
def _never_collected() -> Iterator[None]:
    """Torch brings a million objects that live for good. Searching them for garbage costs seconds."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
