"""Tuning a language model to answer a flow's prompt with its class."""

from typing import cast

import safetensors.torch
import torch
from transformers import PreTrainedModel

from certifier.classifiers import Fitted, Job, backbone, base_files
from certifier.classifiers.fitting import fine_tune
from certifier.classifiers.text.network import TextNetwork
from certifier.classifiers.text.prompts import Prompts


def fit(job: Job) -> Fitted:
    """Train new adapters on a pretrained backbone."""
    recipe = job.recipe
    torch.manual_seed(recipe.seed)
    base, files = base_files.identify(recipe.base)
    prompts = Prompts(files, job.threat, job.classes, recipe.chat)
    network = TextNetwork(backbone.load_decoder(files, with_head=True), prompts)
    in_bfloat16 = backbone.trains_in_bfloat16(network.model, recipe)
    if not recipe.gradient_checkpointing:  # which keeps no keys and values
        network.try_sharing()
    decoder = cast(PreTrainedModel, network.model.base_model)
    backbone.add_adapters(decoder, recipe.adapters == "attention", recipe.dropout)
    network.shift.requires_grad_(recipe.adapters == "all")
    fine_tune(network, network.model, job, in_bfloat16)
    adapters = {name: tensor.cpu() for name, tensor in network.state_dict().items() if ".lora_" in name}
    options = {"chat": recipe.chat, "tokenizer_sha256": prompts.digest}
    return Fitted(safetensors.torch.save(adapters | {"shift": network.shift.detach().cpu()}), options, base)
