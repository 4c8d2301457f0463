"""The state of a run in progress, kept so that it can go on after an interruption."""

import time
from collections.abc import Sequence
from pathlib import Path

import safetensors.torch
import torch
from torch import nn

from certifier.errors import CertifierError

_EVERY_S = 30
_ADAM_STATE = ("step", "exp_avg", "exp_avg_sq")


class Checkpoint:
    """The trainable weights, AdamW's state and the number of steps done. Without a path it keeps nothing."""

    def __init__(
        self, path: Path | None, weights: Sequence[nn.Parameter], optimizer: torch.optim.AdamW
    ) -> None:
        self._path = path
        self._weights = weights
        self._optimizer = optimizer
        self._saved_at = time.monotonic()

    @torch.no_grad()
    def restore(self) -> int:
        """Load what was saved, if anything, and return its number of steps."""
        if self._path is None or not self._path.exists():
            return 0
        try:
            saved = safetensors.torch.load(self._path.read_bytes())
            for index, weight in enumerate(self._weights):
                weight.copy_(saved[f"{index}.weight"])
                if f"{index}.step" in saved:
                    state = {name: saved[f"{index}.{name}"].to(weight.device) for name in _ADAM_STATE}
                    self._optimizer.state[weight] = state
            return int(saved["done"])
        except (safetensors.SafetensorError, KeyError, RuntimeError) as error:
            raise CertifierError(f"{self._path} is damaged: delete it to train from the start") from error

    def save_if_due(self, done: int) -> None:
        """Save every half minute. The earlier save stays until the new one is whole."""
        if self._path is None or time.monotonic() - self._saved_at < _EVERY_S:
            return
        tensors = {"done": torch.tensor(done)}
        for index, weight in enumerate(self._weights):
            state = {"weight": weight.detach(), **self._optimizer.state.get(weight, {})}
            tensors |= {f"{index}.{name}": tensor.cpu() for name, tensor in state.items()}
        draft = self._path.with_suffix(".draft")
        draft.write_bytes(safetensors.torch.save(tensors))
        draft.replace(self._path)
        self._saved_at = time.monotonic()
