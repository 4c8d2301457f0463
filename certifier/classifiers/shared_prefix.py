"""Running many last tokens behind a few prefixes, with each prefix computed once.

All prefixes and all last tokens go through the decoder as one sequence. An attention function of our
own lets each last token see its prefix and itself, and nothing else, in time linear in their number.
"""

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
    prefix_q, prefix_k, prefix_v = (states[:split].unflatten(0, prefix_shape) for states in rows)
    q, k, v = (states[split:] for states in rows)

    within = nn.functional.scaled_dot_product_attention(
        prefix_q.transpose(1, 2),
        prefix_k.transpose(1, 2),
        prefix_v.transpose(1, 2),
        is_causal=True,
        scale=scale,
    )
    keys = [k, *(earlier.index_select(0, prefix_owner) for earlier in prefix_k.unbind(1))]
    weights = (torch.stack([torch.linalg.vecdot(q, seen) for seen in keys]) * scale).softmax(0)[..., None]
    behind = weights[0] * v
    for weight, earlier in zip(weights[1:], prefix_v.unbind(1), strict=True):
        behind = torch.addcmul(behind, weight, earlier.index_select(0, prefix_owner))
    return torch.cat([within.transpose(1, 2).flatten(0, 1), behind])[None], None


AttentionInterface.register(_ATTENTION, _attend)
