"""Running many last tokens behind a few prefixes, with each prefix computed once.

All prefixes and all last tokens go through the decoder as one sequence. An attention function of our
own lets each last token see its prefix and itself, and nothing else, in time linear in their number.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, PreTrainedModel

_ATTENTION = "flowcert_shared_prefix"
_TOLERANCE = 1e-4


class Decoder(nn.Module):
    """Maps (u, p, h) prefixes, (m, h) last tokens and each token's prefix number to (m, h) final states."""

    def __init__(self, model: PreTrainedModel) -> None:
        super().__init__()
        self.model = model
        self.shares_prefixes = False

    def forward(self, prefixes: Tensor, tokens: Tensor, owner: Tensor) -> Tensor:
        run = self._shared if self.shares_prefixes else self._one_at_a_time
        return run(prefixes, tokens, owner)

    @torch.no_grad()
    def share_if_equal(self, prefixes: Tensor, tokens: Tensor, owner: Tensor) -> None:
        """Switch to sharing only if this backbone then gives what it gives one sequence at a time."""
        own_attention = str(self.model.config._attn_implementation)
        expected = self._one_at_a_time(prefixes, tokens, owner)
        try:
            self.model.set_attn_implementation(_ATTENTION)
            error = (self._shared(prefixes, tokens, owner) - expected).abs().max()
            self.shares_prefixes = bool(error <= _TOLERANCE * expected.abs().max())
        except (TypeError, ValueError, RuntimeError, KeyError):  # it does not pass our arguments on
            self.shares_prefixes = False
        if not self.shares_prefixes:
            self.model.set_attn_implementation(own_attention)

    def _one_at_a_time(self, prefixes: Tensor, tokens: Tensor, owner: Tensor) -> Tensor:
        sequences = torch.cat([prefixes[owner], tokens[:, None]], dim=1)
        states: Tensor = self.model(inputs_embeds=sequences, use_cache=False).last_hidden_state
        return states[:, -1]

    def _shared(self, prefixes: Tensor, tokens: Tensor, owner: Tensor) -> Tensor:
        count, length, _ = prefixes.shape
        positions = torch.cat([torch.arange(length).repeat(count), torch.full((len(tokens),), length)])
        states: Tensor = self.model(
            inputs_embeds=torch.cat([prefixes.flatten(0, 1), tokens])[None],
            position_ids=positions[None].to(tokens.device),
            use_cache=False,
            prefix_shape=(count, length),
            prefix_owner=owner,
        ).last_hidden_state
        return states[0, count * length :]


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    prefix_shape: tuple[int, int],
    prefix_owner: Tensor,
    scaling: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    heads, split = query.shape[1], prefix_shape[0] * prefix_shape[1]
    scale = scaling or query.shape[-1] ** -0.5
    if key.shape[1] != heads:  # grouped-query attention
        key, value = (states.repeat_interleave(heads // key.shape[1], dim=1) for states in (key, value))
    rows = [states[0].transpose(0, 1) for states in (query, key, value)]  # (tokens, heads, width)
    prefix_q, prefix_k, prefix_v = (states[:split].unflatten(0, prefix_shape).unbind(1) for states in rows)
    q, k, v = (states[split:] for states in rows)
    within = [_mix(own * scale, prefix_k[: at + 1], prefix_v[: at + 1]) for at, own in enumerate(prefix_q)]
    keys, values = ([each.index_select(0, prefix_owner) for each in seen] for seen in (prefix_k, prefix_v))
    behind = _mix(q * scale, [*keys, k], [*values, v])
    return torch.cat([torch.stack(within, dim=1).flatten(0, 1), behind])[None], None


def _mix(query: Tensor, keys: Sequence[Tensor], values: Sequence[Tensor]) -> Tensor:
    """Attention in which each token has a few keys of its own. Torch's kernels are slow on so few."""
    if len(keys) == 1:
        return values[0]
    weights = torch.stack([torch.linalg.vecdot(query, key) for key in keys]).softmax(0)[..., None]
    mixed = weights[0] * values[0]
    for weight, value in zip(weights[1:], values[1:], strict=True):
        mixed = torch.addcmul(mixed, weight, value)
    return mixed


AttentionInterface.register(_ATTENTION, _attend)
