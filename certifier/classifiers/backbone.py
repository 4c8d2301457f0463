"""A Hugging Face causal LM as a backbone, and the LoRA adapters that tune it."""

import re
from collections.abc import Mapping
from pathlib import Path

import torch
import transformers
from torch import Tensor, nn

from certifier.classifiers.recipe import LORA_ALPHA, LORA_RANK, Recipe
from certifier.errors import CertifierError

_MOST_BFLOAT16_ERROR = 0.1


def choose_device(name: str) -> torch.device:
    """`auto` is CUDA where there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise CertifierError("there is no CUDA device here, or torch was built without CUDA")
    try:
        return torch.device(name)
    except RuntimeError as error:
        raise CertifierError(f"{name!r} is not a device: use auto, cpu or cuda") from error


def load_decoder(files: Path, with_head: bool = False) -> transformers.PreTrainedModel:
    """The LM, frozen and with dropout off, and without its word head unless that is asked for."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    kind = transformers.AutoModelForCausalLM if with_head else transformers.AutoModel
    try:
        decoder: transformers.PreTrainedModel = kind.from_pretrained(
            files, dtype=torch.float32, use_safetensors=True, trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        raise CertifierError(
            f"cannot load the base model in {files}: {str(error).splitlines()[0]}"
        ) from error
    if decoder.config.is_encoder_decoder or decoder.main_input_name != "input_ids":
        raise CertifierError(f"the base model in {files} is a {decoder.config.model_type}, not a causal LM")
    decoder.requires_grad_(False)
    return decoder


def trains_in_bfloat16(model: transformers.PreTrainedModel, recipe: Recipe) -> bool:
    """`auto` takes it on CUDA, unless it garbles this backbone's states, as it does the small Pythias'."""
    if recipe.precision != "auto":
        return recipe.precision == "bfloat16"
    return choose_device(recipe.device).type == "cuda" and _bfloat16_error(model) < _MOST_BFLOAT16_ERROR


@torch.no_grad()
def _bfloat16_error(model: transformers.PreTrainedModel) -> float:
    """Against how much the states of a short sequence differ from each other."""
    tokens = (torch.arange(64)[None] * 37 + 11) % model.config.get_text_config().vocab_size
    exact = model.base_model(input_ids=tokens).last_hidden_state[0]
    with torch.autocast("cpu", torch.bfloat16):
        rough = model.base_model(input_ids=tokens).last_hidden_state[0]
    return float((rough - exact).norm() / (exact - exact.mean(0)).norm())


def add_adapters(
    decoder: transformers.PreTrainedModel, attention_only: bool = False, dropout: float = 0.0
) -> None:
    """Put a trainable LoRA adapter on every linear layer, or on the attention projections alone."""
    import peft  # slow to import, and only training needs it

    layers = [name for name, module in decoder.named_modules() if _is_linear(module)]
    if attention_only:
        layers = [name for name in layers if re.search("attn|attention", name)]
    if not layers:
        raise CertifierError("this base model has no layers of the kind that the adapters go on")
    config = peft.LoraConfig(
        r=LORA_RANK,
        lora_alpha=LORA_ALPHA,
        lora_dropout=dropout,
        target_modules=layers,
        fan_in_fan_out=not isinstance(decoder.get_submodule(layers[0]), nn.Linear),
    )
    peft.inject_adapter_in_model(config, decoder)


@torch.no_grad()
def merge_adapters(network: nn.Module, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Add saved adapters into their layers, so that they cost nothing. Returns the other weights."""
    for name, down in weights.items():
        if ".lora_A." in name:
            layer = network.get_submodule(name.partition(".lora_A.")[0])
            update = weights[name.replace(".lora_A.", ".lora_B.")] @ down * (LORA_ALPHA / LORA_RANK)
            layer.get_parameter("weight").add_(update if isinstance(layer, nn.Linear) else update.T)
    return {name: tensor for name, tensor in weights.items() if ".lora_" not in name}


def _is_linear(module: nn.Module) -> bool:
    """GPT-2 and its kin keep their linear layers, transposed, under the name Conv1D."""
    return isinstance(module, nn.Linear | transformers.Conv1D)
