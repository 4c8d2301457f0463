"""The arithmetic of a GPT-NeoX, for one tile of tokens at a time. A row is a feature, a lane a token."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from certifier.classifiers.compiled.lanes import (
    LANES,
    Lanes,
    Rows,
    larger,
    load,
    magnitude,
    multiply_add,
    nearest,
    power_of_two,
    root,
    smaller,
    spread,
    store,
)
from extractors.compiled import inner, kernel

Weights = NDArray[np.float32]  # (outputs, inputs + 1), with the bias last; outputs come in fours
Indices = NDArray[np.int64]


class Stack(NamedTuple):
    """A backbone. Attention and MLP read the same normalised state, so a layer is two matrices."""

    ups: Weights  # for each layer: the state -> queries, keys, values and the MLP's hidden units
    downs: Weights  # for each layer: what was attended to, and those units -> the state's change
    turns: NDArray[np.float32]  # the rotary embedding: (position, pair of features, cosine and sine)
    heads: int
    epsilon: float


class Scratch(NamedTuple):
    """One thread's working memory."""

    narrow: Rows
    projected: Rows
    mixed: Rows
    past: Rows  # (layer, position, keys and values)
    holds: Indices  # whose past each lane holds


@kernel
def embed(weights: Weights, bins: NDArray[np.float32], tiles: Rows, code: Rows, out: Rows) -> None:
    """A linear layer on coded numbers. `bins` is (number, bin, start and slope). Later rows are flags."""
    numbers, each, _ = bins.shape
    for tile in range(len(tiles)):
        for number in range(numbers):
            value = load(tiles[tile], number)
            for place in range(each):
                ramp = (value - bins[number, place, 0]) * bins[number, place, 1]
                store(code, number * each + place, smaller(larger(ramp, 0), 1) - 0.5)
        for row in range(numbers, tiles.shape[1]):
            store(code, numbers * (each - 1) + row, load(tiles[tile], row))
        _linear(weights, code, out[tile])


@kernel
def project(weights: Weights, tiles: Rows, out: Rows) -> None:
    """A linear layer."""
    for tile in range(len(tiles)):
        _linear(weights, tiles[tile], out[tile])


@kernel
def advance(
    stack: Stack, states: Rows, position: int, memory: NDArray[np.float32], owners: Indices, scratch: Scratch
) -> None:
    """Turn the embeddings of tokens at one position into their final, normalised states.

    `memory` is (prefix, layer, position, keys and values). A token sees itself and the earlier positions
    of its owner's prefix. A token that is part of a prefix is entered there.
    """
    narrow, projected, mixed, past, holds = scratch
    width = states.shape[1]
    for tile in range(len(states)):
        state, owner = states[tile], owners[tile * LANES : (tile + 1) * LANES]
        _recall(memory, owner, position, past, holds)
        for layer in range(len(stack.ups)):
            _normalise(state, stack.epsilon, narrow)
            _linear(stack.ups[layer], narrow, projected)
            _attend(stack, projected, past[layer], position, mixed[:width])
            for row in range(width, len(mixed)):
                store(mixed, row, _gelu(load(projected, 2 * width + row)))
            _linear(stack.downs[layer], mixed, narrow)
            for row in range(width):
                store(state, row, load(state, row) + load(narrow, row))
            if position < memory.shape[2]:
                for lane in range(len(owner)):
                    for row in range(2 * width):
                        memory[owner[lane], layer, position, row] = projected[width + row, lane]
        _normalise(state, stack.epsilon, state)


@inner
def _recall(memory: NDArray[np.float32], owner: Indices, position: int, past: Rows, holds: Indices) -> None:
    changed = False
    for lane in range(len(owner)):
        changed |= holds[lane] != owner[lane]
        holds[lane] = owner[lane]
    for layer in range(len(past) if changed else 0):
        for earlier in range(position):
            for row in range(past.shape[2]):
                for lane in range(len(owner)):
                    past[layer, earlier, row, lane] = memory[owner[lane], layer, earlier, row]


@inner
def _linear(weights: Weights, inputs: Rows, out: Rows) -> None:
    count = len(inputs)
    for row in range(0, len(weights), 4):
        w, x, y, z = weights[row], weights[row + 1], weights[row + 2], weights[row + 3]
        a, b, c, d = spread(w[count]), spread(x[count]), spread(y[count]), spread(z[count])
        for k in range(count):
            value = load(inputs, k)
            a, b = multiply_add(w[k], value, a), multiply_add(x[k], value, b)
            c, d = multiply_add(y[k], value, c), multiply_add(z[k], value, d)
        store(out, row, a)
        store(out, row + 1, b)
        store(out, row + 2, c)
        store(out, row + 3, d)


@inner
def _normalise(state: Rows, epsilon: float, out: Rows) -> None:
    """Layer normalisation. Its gain and offset are part of the weights that follow."""
    total = squares = spread(0)
    for row in range(len(state)):
        total = total + load(state, row)
    mean = total / len(state)
    for row in range(len(state)):
        squares = multiply_add(load(state, row) - mean, load(state, row) - mean, squares)
    scale = 1 / root(squares / len(state) + epsilon)
    for row in range(len(state)):
        store(out, row, (load(state, row) - mean) * scale)


@inner
def _attend(stack: Stack, projected: Rows, past: Rows, position: int, out: Rows) -> None:
    width, size = len(out), len(out) // stack.heads
    for first in range(0, 2 * width, size):
        _turn(projected[first:], stack.turns[position])
    for first in range(0, width, size):
        # The softmax runs along: each position rescales what those before it have added up to.
        highest, total = spread(-math.inf), spread(0)
        for row in range(first, first + size):
            store(out, row, total)
        for earlier in range(position + 1):
            seen = past[earlier] if earlier < position else projected[width:]
            score = spread(0)
            for row in range(first, first + size):
                score = multiply_add(load(projected, row), load(seen, row), score)
            score = score / math.sqrt(size)
            top = larger(highest, score)
            kept, weight = _exp(highest - top), _exp(score - top)
            highest, total = top, multiply_add(total, kept, weight)
            for row in range(first, first + size):
                store(out, row, multiply_add(load(out, row), kept, weight * load(seen, width + row)))
        for row in range(first, first + size):
            store(out, row, load(out, row) / total)


@inner
def _turn(head: Rows, turns: NDArray[np.float32]) -> None:
    for row in range(len(turns)):
        x, y = load(head, row), load(head, len(turns) + row)
        store(head, row, x * turns[row, 0] - y * turns[row, 1])
        store(head, len(turns) + row, y * turns[row, 0] + x * turns[row, 1])


@inner
def _gelu(x: Lanes) -> Lanes:
    """x·Φ(x), with the tail of Φ from Abramowitz and Stegun, 26.2.17, which errs by less than 1e-7."""
    t = 1 / multiply_add(0.2316419, magnitude(x), 1)
    series = spread(1.330274429)
    for coefficient in (-1.821255978, 1.781477937, -0.356563782, 0.319381530, 0.0):
        series = multiply_add(series, t, coefficient)
    tail = series * _exp(x * x * -0.5) * (1 / math.sqrt(2 * math.pi))
    return larger(x, 0) - magnitude(x) * tail


@inner
def _exp(x: Lanes) -> Lanes:
    """For x up to 0. Far below it the result is tiny but never subnormal, as those are slow."""
    x = larger(x, -40)
    halvings = nearest(x * (1 / math.log(2)))
    rest, series = multiply_add(halvings, -math.log(2), x), spread(1 / 720)
    for coefficient in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = multiply_add(series, rest, coefficient)
    return series * power_of_two(halvings)
