"""A packed model's votes from compiled code, on as many threads as torch would use."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from certifier.arrays import Floats, Ints
from certifier.classifiers.compiled import layers, weights
from certifier.classifiers.compiled.lanes import LANES, Rows, rows
from certifier.errors import CertifierError
from certifier.folder import ModelSpec
from certifier.threat import Axis

Part = TypeVar("Part")

_TILES_A_TASK = 1024 // LANES
_PREFIXES_AT_ONCE = 2048


class CompiledClassifier:
    """Gives the logits of `PackedNetwork`, and for one input always the very same ones."""

    device, dtype = "cpu", "float32"

    def __init__(self, spec: ModelSpec, folder: Path, files: Path) -> None:
        learned, axes = safetensors.numpy.load(spec.read_weights(folder)), spec.threat.axes
        self._is_fixed, self._classes = spec.threat.noise == 0, len(spec.classes)
        self._fixed = _Packer([axis for axis in axes if not axis.noise], learned, "fixed")
        self._noised = _Packer([axis for axis in axes if axis.noise], learned, "noised")
        self._width = self._noised.width
        self._last = self._fixed.width // self._width
        self._stack, self._head = weights.read(files, learned, self._last + 1)
        # Compiled code checks no bounds.
        fitting = self._stack.downs.shape[1] == self._width and self._width % self._stack.heads == 0
        if not (fitting and self._fixed.is_whole and self._noised.is_whole):
            raise CertifierError(f"the model in {folder} is damaged: its weights do not fit its base")
        self._threads = _threads()
        self._pool = ThreadPoolExecutor(self._threads)

    def logits(self, points: Floats, noisy: Floats) -> NDArray[np.float32]:
        """(n, k, classes), for (n, d) points whose s noised features take each of (n, k, s) values."""
        logits = np.empty((*noisy.shape[:2], self._classes), np.float32)
        distinct, owners = np.unique(points[:, self._is_fixed], axis=0, return_inverse=True)
        # In this order, the lanes seldom have to take up another prefix.
        order = owners.argsort(kind="stable")
        for start in range(0, len(distinct), _PREFIXES_AT_ONCE):
            part = order[slice(*owners[order].searchsorted([start, start + _PREFIXES_AT_ONCE]))]
            memory = self._remember(distinct[start : start + _PREFIXES_AT_ONCE])
            logits[part] = self._behind(memory, owners[part] - start, noisy[part])
        return logits

    def _remember(self, fixed: Floats) -> NDArray[np.float32]:
        """The keys and values of the prefixes."""
        memory = np.empty((len(fixed), len(self._stack.ups), self._last, 2 * self._width), np.float32)

        def run(part: slice) -> None:
            for position, states in enumerate(np.split(self._fixed.embed(fixed[part]), self._last, axis=1)):
                self._advance(np.ascontiguousarray(states), position, memory, np.arange(len(fixed))[part])

        self._in_parts(run, len(fixed))
        return memory

    def _behind(self, memory: NDArray[np.float32], owners: Ints, noisy: Floats) -> NDArray[np.float32]:
        flows, copies, features = noisy.shape
        values, owners = noisy.reshape(flows * copies, features), owners.repeat(copies)

        def run(part: slice) -> NDArray[np.float32]:
            states = self._noised.embed(values[part])
            self._advance(states, self._last, memory, owners[part])
            scores = rows(len(states), len(self._head))
            layers.project(self._head, states, scores)
            return scores.transpose(0, 2, 1).reshape(-1, len(self._head))

        logits = np.concatenate(self._in_parts(run, len(values)))
        return logits[: len(values), : self._classes].reshape(flows, copies, -1)

    def _in_parts(self, run: Callable[[slice], Part], tokens: int) -> list[Part]:
        step = LANES * min(_TILES_A_TASK, math.ceil(tokens / LANES / self._threads))
        return list(self._pool.map(run, (slice(start, start + step) for start in range(0, tokens, step))))

    def _advance(self, states: Rows, position: int, memory: NDArray[np.float32], owners: Ints) -> None:
        stack, past = self._stack, rows(*memory.shape[1:])
        working = rows(self._width), rows(stack.ups.shape[1]), rows(stack.downs.shape[2] - 1)
        scratch = layers.Scratch(*working, past, np.full(LANES, -1))
        layers.advance(stack, states, position, memory, owners, scratch)


class _Packer:
    """The code and the linear layer of `packed.network.Packer`."""

    def __init__(self, axes: Sequence[Axis], learned: weights.Learned, name: str) -> None:
        self._numbers = [index for index, axis in enumerate(axes) if not axis.categories]
        self._kinds = [(index, axis) for index, axis in enumerate(axes) if axis.categories]
        self._bins = np.stack([learned[f"{name}.starts"], learned[f"{name}.slopes"]], axis=2)
        self._weights = weights.linear(learned, f"{name}.linear")
        self._coded = len(self._numbers) * self._bins.shape[1] + sum(len(axis.categories) for axis in axes)
        self.width = len(self._weights)
        self.is_whole = len(self._bins) == len(self._numbers) and self._weights.shape[1] > self._coded

    def embed(self, values: Floats) -> Rows:
        """The embeddings of (m, d) values, in tiles."""
        count = math.ceil(len(values) / LANES)
        padded = np.zeros((count * LANES, values.shape[1]), np.float32)
        padded[: len(values)] = values
        columns = [padded[:, self._numbers]]
        for index, axis in self._kinds:
            places = np.rint(padded[:, [index]] * axis.scale + axis.origin)
            columns.append(places == np.arange(len(axis.categories)))
        tiles = np.hstack(columns).reshape(count, LANES, -1).transpose(0, 2, 1).copy()
        out = rows(count, self.width)
        layers.embed(self._weights, self._bins, tiles, rows(self._weights.shape[1] - 1), out)
        return out


def _threads() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "")
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (asked.isdecimal() and int(asked)) or cores or 1
