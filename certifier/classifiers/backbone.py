"""A Hugging Face causal LM as a backbone, and the LoRA adapters that tune it."""

from collections.abc import Mapping
from pathlib import Path

import torch
import transformers
from torch import Tensor, nn

from certifier.errors import CertifierError

LORA_RANK = 16
LORA_ALPHA = 32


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


def load_decoder(files: Path) -> transformers.PreTrainedModel:
    """The LM without its word head, frozen and with dropout off."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        decoder: transformers.PreTrainedModel = transformers.AutoModel.from_pretrained(
            files, dtype=torch.float32, use_safetensors=True, trust_remote_code=False
        )
    except (OSError, ValueError) as error:
        raise CertifierError(
            f"cannot load the base model in {files}: {str(error).splitlines()[0]}"
        ) from error
    decoder.requires_grad_(False)
    return decoder


def add_adapters(decoder: transformers.PreTrainedModel) -> None:
    """Put a trainable LoRA adapter on every linear layer."""
    import peft  # slow to import, and only training needs it

    layers = [name for name, module in decoder.named_modules() if _is_linear(module)]
    transposed = not isinstance(decoder.get_submodule(layers[0]), nn.Linear)
    config = peft.LoraConfig(
        r=LORA_RANK, lora_alpha=LORA_ALPHA, target_modules=layers, fan_in_fan_out=transposed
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
