"""Noise-augmented fine-tuning, for any network that maps points and their noisy copies to logits."""

import numpy as np
import torch
import transformers
from peft.helpers import disable_input_dtype_casting
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler, OneCycleLR

from certifier.classifiers import Job, Recipe, backbone
from certifier.classifiers.checkpoint import Checkpoint
from certifier.classifiers.draws import Draws

_WARM_UP = 0.05


def fine_tune(network: nn.Module, model: transformers.PreTrainedModel, job: Job, in_bfloat16: bool) -> None:
    """Train what is trainable in `network`, whose backbone is `model`. Those weights stay in float32."""
    recipe, device = job.recipe, backbone.choose_device(job.recipe.device)
    for weight in model.parameters():
        if in_bfloat16 and not weight.requires_grad:
            weight.data = weight.data.bfloat16()
    if recipe.gradient_checkpointing:
        model.activation_checkpointing_enable({"use_reentrant": False})
    network.to(device).train(recipe.dropout > 0 or recipe.gradient_checkpointing)

    steps, draws = recipe.steps_for(len(job.examples.points)), Draws(job.examples, job.threat, recipe)
    trainable = [weight for weight in network.parameters() if weight.requires_grad and weight.numel()]
    optimizer = torch.optim.AdamW(trainable, recipe.learning_rate, weight_decay=0.05, fused=True)
    schedule, saved = _schedule(optimizer, recipe, steps), Checkpoint(job.checkpoint, trainable, optimizer)
    done = saved.restore()
    with disable_input_dtype_casting(model):  # or each adapter widens what autocast then narrows again
        for step in range(steps):
            if step >= done:
                points, noisy, labels = draws.batch(step + 1, recipe.batch, recipe.copies)
                torch.manual_seed(recipe.seed * steps + step)  # for dropout
                with torch.autocast(device.type, torch.bfloat16, enabled=in_bfloat16):
                    logits = network(points, noisy)
                _loss(logits.float(), torch.from_numpy(labels).to(device), recipe.consistency).backward()
                nn.utils.clip_grad_norm_(trainable, 1.0)
            optimizer.step()  # Without gradients it does nothing, and only the schedule catches up.
            optimizer.zero_grad()
            schedule.step()
            if step >= done:
                saved.save_if_due(step + 1)
                job.on_step(step + 1, steps)
    network.eval()


def _schedule(optimizer: torch.optim.Optimizer, recipe: Recipe, steps: int) -> LRScheduler:
    if recipe.schedule == "one-cycle":
        return OneCycleLR(optimizer, recipe.learning_rate, total_steps=max(steps, 20), pct_start=0.1)
    cosine: LRScheduler = transformers.get_cosine_schedule_with_warmup(
        optimizer, round(_WARM_UP * steps), steps
    )
    return cosine


def _loss(logits: Tensor, labels: Tensor, consistency: float) -> Tensor:
    """Cross-entropy, plus each copy's divergence from its flow's mean, which makes votes agree."""
    log_chances = logits.log_softmax(dim=-1)
    mistakes = nn.functional.nll_loss(log_chances.flatten(0, 1), labels.repeat_interleave(logits.shape[1]))
    if logits.shape[1] == 1:
        return mistakes
    log_mean = log_chances.logsumexp(dim=1, keepdim=True) - np.log(logits.shape[1])
    disagreement = (log_mean.exp() * (log_mean - log_chances)).sum(dim=-1).mean()
    loss: Tensor = mistakes + consistency * disagreement
    return loss
