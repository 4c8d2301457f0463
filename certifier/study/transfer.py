"""A text model, tuned on one data set, reads the prompts of another."""

from typing import Any

import polars as pl

from certifier import classifiers
from certifier.accuracy import Accuracy
from certifier.data.splits import SEED
from certifier.folder import ModelSpec
from certifier.measuring import SAMPLES, accuracy_of, measure
from certifier.model import Model
from certifier.study.experiments import TA_RS
from certifier.study.trial import Trial

_NEVER = -1e9


def transferred(source: Trial, target: Trial) -> Accuracy | None:
    """The source's model on the target's flows, with only their shared classes, if they share two."""
    folder, workshop, alpha = source.model(TA_RS.training), source.workshop, source.design.alpha
    spec = ModelSpec.read(folder)
    flows = target.scored().filter(pl.col("truth").is_in(spec.classes))
    shared = set(flows["truth"])
    if len(shared) < 2:
        return None

    def certify() -> dict[str, list[Any]]:
        bias = tuple(0.0 if name in shared else _NEVER for name in spec.classes)
        abroad = spec.model_copy(update={"threat": target.threat, "bias": bias})
        model = Model(abroad, classifiers.kind(spec.classifier).load(abroad, folder, workshop.device))
        with workshop.progress(
            f"Certifying {target.dataset} with the model of {source.dataset}", len(flows)
        ) as advance:
            return measure(model, flows, alpha=alpha, seed=SEED, advance=advance).verdicts.to_dict(
                as_series=False
            )

    seen = flows.select(*target.threat.inputs, "truth")
    verdicts = workshop.remembered(certify, "transfer", spec.id, seen, target.threat, alpha)
    return accuracy_of(pl.DataFrame(verdicts), target.threat, SAMPLES, alpha)
