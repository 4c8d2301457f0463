"""Reads a GPT-NeoX and its adapters into the matrices that the compiled layers take."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from certifier.arrays import Floats
from certifier.classifiers.compiled.layers import Stack, Weights
from certifier.classifiers.recipe import LORA_ALPHA, LORA_RANK

Learned = Mapping[str, NDArray[np.float32]]

_BASE_FILE = "model.safetensors"
_WIDEST = 512  # A tile of a wider model no longer fits a core's cache.
_ARCHITECTURE = {
    "architectures": ["GPTNeoXForCausalLM"],
    "use_parallel_residual": True,
    "hidden_act": "gelu",
    "attention_bias": True,
    "rope_scaling": None,
    "rope_parameters": None,
}
_SHAPE = {"num_hidden_layers", "num_attention_heads", "layer_norm_eps", "rotary_pct", "rotary_emb_base"}


def fits(files: Path) -> bool:
    """Whether a base model is built and saved as the small Pythias are. Torch runs all others."""
    config = _config(files)
    return (
        all(config.get(name) == value for name, value in _ARCHITECTURE.items())
        and config.keys() >= _SHAPE
        and config.get("hidden_size") in range(4, _WIDEST + 1, 4)
        and config.get("intermediate_size", 1) % 4 == 0
        and config.get("torch_dtype") in ("float16", "float32")
        and (files / _BASE_FILE).is_file()
    )


def read(files: Path, learned: Learned, positions: int) -> tuple[Stack, Weights]:
    """The backbone with its adapters merged, and the head."""
    config = _config(files)
    heads, width = config["num_attention_heads"], config["hidden_size"]
    # Pythia keeps each head's query, key and value together.
    by_role = np.arange(3 * width).reshape(heads, 3, -1).transpose(1, 0, 2).ravel()
    with safe_open(files / _BASE_FILE, "numpy") as base:

        def layer(name: str) -> Floats:
            weight, bias = (base.get_tensor(f"gpt_neox.{name}.{part}") for part in ("weight", "bias"))
            down, up = (learned.get(f"decoder.model.{name}.lora_{half}.default.weight") for half in "AB")
            if down is not None and up is not None:
                weight = weight + up.astype(float) @ down * (LORA_ALPHA / LORA_RANK)
            return np.column_stack([weight, bias]).astype(float)

        ups, downs = [], []
        for name in (f"layers.{number}" for number in range(config["num_hidden_layers"])):
            roles = _behind(layer(f"{name}.input_layernorm"), layer(f"{name}.attention.query_key_value"))
            units = _behind(layer(f"{name}.post_attention_layernorm"), layer(f"{name}.mlp.dense_h_to_4h"))
            ups.append(np.vstack([roles[by_role], units]))
            attended, fed = layer(f"{name}.attention.dense"), layer(f"{name}.mlp.dense_4h_to_h")
            downs.append(np.column_stack([attended[:, :-1], fed[:, :-1], attended[:, -1] + fed[:, -1]]))
        head = _behind(layer("final_layer_norm"), linear(learned, "head").astype(float))
    turned = int(width // heads * config["rotary_pct"])
    angles = np.outer(range(positions), config["rotary_emb_base"] ** -(np.arange(0, turned, 2) / turned))
    turns = np.stack([np.cos(angles), np.sin(angles)], axis=2)
    stack = Stack(_single(ups), _single(downs), _single(turns), heads, config["layer_norm_eps"])
    return stack, _single(head)


def linear(learned: Learned, name: str) -> Weights:
    """A learned linear layer, filled up with zeros to a multiple of four outputs."""
    weights = np.column_stack([learned[f"{name}.weight"], learned[f"{name}.bias"]])
    return _single(np.pad(weights, ((0, -len(weights) % 4), (0, 0))))


def _behind(norm: Floats, layer: Floats) -> Floats:
    """A linear layer that takes in the gain and offset of the normalisation before it."""
    (gain, offset), weight = norm.T, layer[:, :-1]
    return np.column_stack([weight * gain, layer[:, -1] + weight @ offset])


def _single(values: Any) -> NDArray[np.float32]:
    return np.ascontiguousarray(values, np.float32)


def _config(files: Path) -> dict[str, Any]:
    return {"attention_bias": True, **json.loads((files / "config.json").read_bytes())}
