"""Features become embeddings, the language model reads them, and a linear head names the class."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from certifier.arrays import Floats
from certifier.classifiers.shared_prefix import Decoder
from certifier.threat import Axis, ThreatModel

_BINS = 24
_PREFIX_TOKENS = 2


class Packer(nn.Module):
    """A piecewise-linear code of each number and a one-hot code of each category, then one linear layer."""

    starts: Tensor
    slopes: Tensor
    numbers: Tensor
    kinds: Tensor
    places: Tensor
    origins: Tensor
    scales: Tensor

    def __init__(self, axes: Sequence[Axis], width: int) -> None:
        super().__init__()
        numbers = [index for index, axis in enumerate(axes) if not axis.categories]
        slots = [(index, place) for index, axis in enumerate(axes) for place in range(len(axis.categories))]
        kinds, places = torch.tensor(slots, dtype=torch.long).reshape(-1, 2).T
        self.register_buffer("numbers", torch.tensor(numbers, dtype=torch.long), persistent=False)
        self.register_buffer("kinds", kinds, persistent=False)
        self.register_buffer("places", places, persistent=False)
        self.register_buffer("origins", torch.tensor([axes[i].origin for i, _ in slots]), persistent=False)
        self.register_buffer("scales", torch.tensor([axes[i].scale for i, _ in slots]), persistent=False)
        self.register_buffer("starts", torch.zeros(len(numbers), _BINS))
        self.register_buffer("slopes", torch.zeros(len(numbers), _BINS))
        self.linear = nn.Linear(max(len(numbers) * _BINS + len(slots), 1), width)

    def place_bins(self, sample: Tensor) -> None:
        """Spread each feature's bins over a sample. Values beyond the outer bins count as their edge."""
        if len(self.numbers):
            edges = torch.stack([_edges(values) for values in sample[:, self.numbers].T])
            widths = edges.diff(dim=1)
            self.starts.copy_(edges[:, :-1])
            self.slopes.copy_(torch.where(widths > 1e-8, 1 / widths, 0))

    def forward(self, values: Tensor) -> Tensor:
        code = ((values[:, self.numbers, None] - self.starts) * self.slopes).clamp_(0, 1).sub_(0.5).flatten(1)
        if len(self.kinds):
            places = (values[:, self.kinds] * self.scales + self.origins).round()
            code = torch.cat([code, places == self.places], dim=1)
        # A group without features, as some baselines have, is a constant.
        embedding: Tensor = self.linear(code if code.shape[1] else code.new_zeros(len(code), 1))
        return embedding


def _edges(values: Tensor) -> Tensor:
    """Quantiles in which a value weighs the root of its count, or a common one would take most bins."""
    distinct, counts = values.unique(return_counts=True)
    reach = counts.sqrt().cumsum(0)
    wanted = torch.linspace(0.001, 0.999, _BINS + 1) * reach[-1]
    edges: Tensor = distinct[torch.searchsorted(reach, wanted)]
    return edges


class PackedNetwork(nn.Module):
    """The fixed features are the prefix, so flows that agree on them share it, and so do noisy copies."""

    def __init__(self, model: PreTrainedModel, threat: ThreatModel, classes: int) -> None:
        super().__init__()
        width = int(model.get_input_embeddings().weight.shape[1])  # type: ignore[index]
        self._is_fixed = threat.noise == 0
        self.fixed = Packer([axis for axis in threat.axes if not axis.noise], width * _PREFIX_TOKENS)
        self.noised = Packer([axis for axis in threat.axes if axis.noise], width)
        self.decoder = Decoder(model)
        self.head = nn.Linear(width, classes)

    def place_bins(self, points: Floats, noisy: Floats) -> None:
        """Fit both codes to a sample of training points, with one noisy copy of each."""
        self.fixed.place_bins(self._tensor(points[:, self._is_fixed]))
        self.noised.place_bins(self._tensor(noisy[:, 0]))

    def try_sharing(self) -> None:
        """Share prefixes from now on, if a probe shows that the backbone's output stays the same."""
        random = np.random.default_rng(0)
        points = random.integers(0, 3, (4, len(self._is_fixed))).astype(np.float64)
        with torch.no_grad():
            inputs = self._embed(points, random.normal(1, 2, (4, 3, (~self._is_fixed).sum())))
        self.decoder.share_if_equal(*inputs)

    def forward(self, points: Floats, noisy: Floats) -> Tensor:
        logits: Tensor = self.head(self.decoder(*self._embed(points, noisy)))
        return logits.reshape(*noisy.shape[:2], -1)

    def learned(self) -> dict[str, Tensor]:
        """All that a model folder keeps: everything but the frozen backbone."""
        state = self.state_dict()
        return {
            name: state[name].cpu() for name in state if ".lora_" in name or not name.startswith("decoder.")
        }

    def _embed(self, points: Floats, noisy: Floats) -> tuple[Tensor, Tensor, Tensor]:
        distinct, owner = np.unique(points[:, self._is_fixed], axis=0, return_inverse=True)
        flows, copies, features = noisy.shape
        return (
            self.fixed(self._tensor(distinct)).unflatten(1, (_PREFIX_TOKENS, -1)),
            self.noised(self._tensor(noisy.reshape(flows * copies, features))),
            torch.from_numpy(owner.repeat(copies)).to(self.head.weight.device),
        )

    def _tensor(self, values: Floats) -> Tensor:
        return torch.from_numpy(values).to(self.head.weight)
