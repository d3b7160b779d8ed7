"""φ(y): encodes a description as the unit vector that both papers compare an image with."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gemzsl_training.data.dataset import Dataset, Split
from gemzsl_training.layers.attribute_bins import AttributeBins
from gemzsl_training.layers.attribute_groups import AttributeGroups
from gemzsl_training.layers.imputer import AttributeImputer

VectorNormalization = Literal["as-given", "centred-roots"]


class ClassVectorOutput(NamedTuple):
    """The encoded form of C descriptions."""

    vectors: Tensor  # [C, K]
    # [C, 2] the fraction of unknown attributes, and 1 if given as traits; 0 for a complete vector
    description_statistics: Tensor
    map_weights: Tensor  # [C, K]


class ClassVectors(nn.Module):
    """Encodes descriptions, imputing their unknown attributes from `seen_classes`.

    `as-given` only L2-normalizes a complete vector, as the papers do. `centred-roots` first takes
    square roots and subtracts the seen classes' mean, as the default recipe does.
    """

    def __init__(
        self, dataset: Dataset, seen_classes: Tensor, normalization: VectorNormalization
    ) -> None:
        super().__init__()
        self.normalization = normalization
        self.bins = AttributeBins(dataset.vocabulary, dataset.seen)
        table = self.bins.encode_split(dataset.seen)[seen_classes]
        self.imputer = AttributeImputer(AttributeGroups(self.bins), table)
        self._sqrt_norm = float((table.sqrt() - self.imputer.sqrt_mean).norm(dim=1).mean())
        is_numeric = [attribute.kind == "numeric" for attribute in dataset.vocabulary.attributes]
        self.is_numeric = nn.Buffer(torch.tensor(is_numeric))  # [K]

    def forward(self, values: Tensor, known_mask: Tensor) -> ClassVectorOutput:
        proportions, bin_mask = self.bins(values, known_mask)
        sqrt_values, _, statistics = self.imputer(proportions, bin_mask)
        trait_fraction, _, value_fraction, _ = statistics.split(1, 1)
        uses_traits = (trait_fraction > value_fraction).float()
        if self.normalization == "centred-roots":
            vectors = self.bins.compute_attribute_scores(sqrt_values)
        else:
            imputed = (self.imputer.sqrt_mean + self._sqrt_norm * sqrt_values).relu() ** 2
            imputed, mask = self._to_levels(imputed), known_mask * (1 - uses_traits)
            values = mask * torch.where(self.is_numeric, self._to_levels(proportions), values)
            scale = (mask * imputed).sum(1) / values.sum(1).clamp(min=1e-20)
            vectors = values * scale[:, None] + (1 - mask) * imputed
        statistics = torch.cat([(1 - known_mask).mean(1, keepdim=True), uses_traits], 1)
        map_weights = self.bins.sum_bins(sqrt_values.relu()) + 1e-6
        return ClassVectorOutput(F.normalize(vectors, dim=1), statistics, map_weights)

    def encode_split(self, split: Split) -> ClassVectorOutput:
        """Encode the classes of `split`."""
        return self.forward(torch.from_numpy(split.attributes), torch.from_numpy(split.known_mask))

    def _to_levels(self, proportions: Tensor) -> Tensor:
        """Map bins [C, S] to attributes [C, K] in [0, 1], where 0 is no or the lowest level."""
        return self.bins.sum_bins(proportions * (1 + self.bins.bin_polarity) / 2)
