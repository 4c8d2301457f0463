"""A causal LM reads prompts, and its own word head scores the first token of each class's name."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from transformers import Cache, PreTrainedModel

from certifier.arrays import Floats
from certifier.classifiers.text.prompts import Prompts, Tokens
from certifier.errors import CertifierError

_TOLERANCE = 1e-3


class TextNetwork(nn.Module):
    """`shift` is learned for the head's rows of the classes, which in a small LM are too alike."""

    def __init__(self, model: PreTrainedModel, prompts: Prompts) -> None:
        super().__init__()
        self.model = model
        self.prompts = prompts
        self.shares_prefixes = False
        width = model.get_output_embeddings().weight.shape[1]
        self.shift = nn.Parameter(torch.zeros(len(prompts.class_tokens), width))

    def forward(self, points: Floats, noisy: Floats) -> Tensor:
        """The logit of each class and, last, one for all other words together, which training lowers."""
        if self.shares_prefixes:
            states = self.last_states(self.prompts.bodies(points, noisy), self.read(self.prompts.heading))
        else:
            states = self.last_states(self.prompts.whole(points, noisy))
        words = self.model.get_output_embeddings()(states).float()
        answers = torch.tensor(self.prompts.class_tokens, device=words.device)
        others = words.index_fill(1, answers, -torch.inf).logsumexp(1, keepdim=True)
        classes = words[:, answers] + nn.functional.linear(states, self.shift)
        return torch.cat([classes, others], dim=1).reshape(*noisy.shape[:2], -1)

    @torch.no_grad()
    def merge_shift(self, shift: Tensor) -> None:
        """Add a saved shift into the head, so that the LM itself would generate the class."""
        head = self.model.get_output_embeddings()
        answers = torch.tensor(self.prompts.class_tokens)
        # A new tensor, since the input embeddings may share the old one.
        head.weight = nn.Parameter(head.weight.index_add(0, answers, shift), requires_grad=False)

    def class_logits(self, states: Tensor) -> Tensor:
        """The classes' logits, without those of the rest of the vocabulary."""
        head, answers = self.model.get_output_embeddings(), self.prompts.class_tokens
        return nn.functional.linear(
            states, head.weight[answers], None if head.bias is None else head.bias[answers]
        )

    @torch.no_grad()
    def try_sharing(self) -> None:
        """Share prefixes from now on, if a probe shows that the backbone's output stays the same."""
        heading = self.prompts.heading
        endings = [heading[:3], heading[1:8], heading[-5:]]
        expected = torch.cat([self.last_states([heading + heading[:2] + ending]) for ending in endings])
        try:
            shared = self.last_states(endings, self.read(heading[:2], self.read(heading)))
        except (AttributeError, TypeError, ValueError, RuntimeError):  # its state is not keys and values
            self.shares_prefixes = False
        else:
            self.shares_prefixes = bool((shared - expected).abs().max() <= _TOLERANCE * expected.abs().max())

    def last_states(self, sequences: Sequence[Tokens], past: Cache | None = None) -> Tensor:
        """The final state of each sequence, behind one prefix if its `past` is given. That is used up.

        Padding comes after a sequence's last token, so it is never seen.
        """
        lengths = [len(sequence) for sequence in sequences]
        longest = max(lengths)
        self._check_fits(longest + (0 if past is None else past.get_seq_length()))
        if past is not None:
            past.batch_repeat_interleave(len(sequences))
        padded = torch.tensor([sequence + [0] * (longest - len(sequence)) for sequence in sequences])
        states: Tensor = self.model.base_model(
            input_ids=padded.to(self.model.device), cache=past, use_cache=past is not None
        ).last_hidden_state
        return states[range(len(lengths)), [length - 1 for length in lengths]]

    def read(self, prefix: Sequence[int], past: Cache | None = None) -> Cache:
        """The keys and values of a prefix, which are added to `past` if it is given."""
        self._check_fits(len(prefix) + (0 if past is None else past.get_seq_length()))
        tokens = torch.tensor([prefix], device=self.model.device)
        read: Cache = self.model.base_model(input_ids=tokens, cache=past, use_cache=True).cache
        return read

    def _check_fits(self, length: int) -> None:
        if length > (limit := getattr(self.model.config, "max_position_embeddings", length)):
            raise CertifierError(f"a prompt has {length} tokens, and this base model reads {limit} at most")
