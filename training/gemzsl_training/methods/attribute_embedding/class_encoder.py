"""The papers' class graph. A complete description with no example images gives exactly φ(y)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gemzsl_training.methods.attribute_embedding.class_vectors import (
    ClassVectorOutput,
    ClassVectors,
)

_GATE_INPUT_SIZE = 5  # 3 features of the description, and 2 of the example count
_GATE_HIDDEN_SIZE = 16
_MISSING_FRACTION_EXPONENT = 4  # gives a feature that responds only to very short descriptions
_HALF_SATURATION_COUNT = 3  # the example count at which its input feature is 0.5
_LOG_SCALE_GAIN, _BIAS_GAIN = 0.5, 2


class DescriptionGate(nn.Module):
    """A gating network for partial descriptions and example images, which the papers lack.

    `top_score` is the typical score of a correct class, which a change of scale preserves.
    `temperature` is the score difference that equals one unit of log odds.
    """

    def __init__(self, top_score: float, temperature: float) -> None:
        super().__init__()
        self.top_score, self.temperature = top_score, temperature
        output = nn.Linear(_GATE_HIDDEN_SIZE, 3, bias=False)
        nn.init.zeros_(output.weight)
        # With no biases, the zero features of a complete description give zero gates.
        hidden = nn.Linear(_GATE_INPUT_SIZE, _GATE_HIDDEN_SIZE, bias=False)
        self.mlp = nn.Sequential(hidden, nn.Tanh(), output)

    def forward(
        self, encoded: ClassVectorOutput, example_means: Tensor, example_counts: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the prototypes [C, K] and the biases [C]."""
        counts, statistics = example_counts[:, None], encoded.description_statistics
        has_examples, saturation = (counts > 0).float(), counts / (counts + _HALF_SATURATION_COUNT)
        sparsity = statistics[:, :1] ** _MISSING_FRACTION_EXPONENT
        features = torch.cat([statistics, sparsity, has_examples, saturation], 1)
        example_logit, log_scale, offset = self.mlp(features).unbind(1)
        weight = has_examples * example_logit[:, None].sigmoid()
        scale = (_LOG_SCALE_GAIN * log_scale).exp()
        prototype = torch.lerp(encoded.vectors, F.normalize(example_means, dim=1), weight)
        bias = self.top_score * (1 - scale) + _BIAS_GAIN * self.temperature * offset
        return F.normalize(prototype, dim=1) * scale[:, None], bias


class GatedClassEncoder(nn.Module):
    """Takes the fields of `ClassInputs`, and returns those of `ClassEmbeddings`."""

    def __init__(self, vectors: ClassVectors, gate: DescriptionGate) -> None:
        super().__init__()
        self.vectors, self.gate = vectors, gate
        has_numbers = bool(vectors.is_numeric.any())
        self._extends_below_range = has_numbers and vectors.normalization == "as-given"

    def forward(
        self, values: Tensor, known_mask: Tensor, example_means: Tensor, example_counts: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        encoded = self.vectors(values, known_mask)
        if self._extends_below_range:
            # `as-given` maps a number's first bin to 0, which a `known_mask` above 1 cannot scale.
            bins = self.vectors.bins
            first_bin = bins.sum_bins(bins(values, known_mask)[0] * (bins.bin_polarity == -1))
            offsets = (known_mask - 1).relu() * first_bin
            encoded = encoded._replace(vectors=encoded.vectors - offsets)
        prototype, bias = self.gate(encoded, example_means, example_counts)
        return prototype, bias, encoded.map_weights
