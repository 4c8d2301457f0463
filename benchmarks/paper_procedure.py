"""The paper's own way to certify, as the baseline that ours is timed against.

Every noisy copy is a whole prompt, answered by greedy generation in batches of 64, and every flow takes
20 + 200 of them. Generation ends at the first class token, which only helps the baseline.
"""

import numpy as np
import polars as pl
import torch

from certifier import smoothing
from certifier.arrays import Floats, Ints
from certifier.classifiers.text.inference import TextClassifier
from certifier.model import Model
from certifier.stopping import Plan
from certifier.voting import fresh_seeds, tally

SAMPLES = 200
_BATCH = 64
_MAX_NEW_TOKENS = 16


class PaperProcedure:
    """Certifies with a `text` model. An untuned one names no class, so it generates all 16 tokens."""

    def __init__(self, model: Model, alpha: float = 0.001) -> None:
        if not isinstance(model.classifier, TextClassifier):
            raise TypeError("the paper's procedure needs a `text` model")
        self._spec = model.spec
        self._network = model.classifier.network
        self._plan = Plan.fixed(model.spec.threat.sigma, alpha, SAMPLES)

    def certify(self, flows: pl.DataFrame, seeds: Ints | None = None) -> pl.DataFrame:
        """Each flow's `label`, which is null for an abstention, its `radius` and its `votes`."""
        threat = self._spec.threat
        seeds = fresh_seeds(len(flows)) if seeds is None else seeds
        counted = tally(self._vote, threat.encode(flows), threat.noise, self._plan, seeds)
        label = pl.Series([*self._spec.classes, None]).gather(counted.label)
        radius = smoothing.radius(counted.bound, threat.sigma)
        certificates = pl.DataFrame({"label": label, "radius": radius, "votes": counted.votes})
        return certificates.with_columns(label=pl.when(pl.col("radius") > 0).then("label"))

    def prompt_tokens(self, flows: pl.DataFrame) -> float:
        """The mean length of these flows' prompts."""
        threat = self._spec.threat
        points = threat.encode(flows)
        prompts = self._network.prompts.whole(points, points[:, None, threat.noise > 0])
        return float(np.mean([len(prompt) for prompt in prompts]))

    def _vote(self, points: Floats, noisy: Floats) -> Ints:
        prompts = self._network.prompts.whole(*self._spec.threat.legal(points, noisy))
        answers = [
            self._generate(prompts[start : start + _BATCH]) for start in range(0, len(prompts), _BATCH)
        ]
        return np.concatenate(answers).reshape(noisy.shape[:2])

    def _generate(self, prompts: list[list[int]]) -> list[int]:
        """The first class token of each answer. An answer without one votes for a class of its own."""
        model, classes = self._network.model, self._network.prompts.class_tokens
        longest = max(map(len, prompts))
        tokens = torch.tensor([[0] * (longest - len(prompt)) + prompt for prompt in prompts])
        mask = torch.tensor([[0] * (longest - len(prompt)) + [1] * len(prompt) for prompt in prompts])
        written = model.generate(  # type: ignore[operator]
            input_ids=tokens.to(model.device),
            attention_mask=mask.to(model.device),
            max_new_tokens=_MAX_NEW_TOKENS,
            do_sample=False,
            eos_token_id=classes,
            pad_token_id=0,
        )
        return [
            next((classes.index(token) for token in answer if token in classes), len(classes))
            for answer in written[:, longest:].tolist()
        ]
