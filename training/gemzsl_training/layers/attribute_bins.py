"""Soft binning: encodes attributes of every kind as proportions in [0, 1].

A value of a group takes one bin. A scalar (ungrouped) attribute becomes a group of bins: no and
yes, or the levels of a number, which is interpolated between its two nearest levels. A number
outside the seen range fills the nearest bin, and its `known_mask` entry encodes the excess.
"""

import torch
from torch import Tensor, nn

from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl_training.data.dataset import Split

_LEVEL_NAMES = {
    2: ("low", "high"),
    3: ("low", "medium", "high"),
    4: ("very low", "low", "high", "very high"),
    5: ("very low", "low", "medium", "high", "very high"),
}
_CLASSES_PER_LEVEL = 12
_MIN_LEVEL_COUNT = 3


class AttributeBins(nn.Module):
    """Maps K attributes to S bins and back. With no scalar attribute, S is K."""

    attribute_indices: Tensor  # [S] each bin's attribute
    knots: Tensor  # [S] the attribute value at which the bin is 1
    slopes: Tensor  # [2, S] how fast the bin decays below and above its knot
    membership: Tensor  # [S, K] 1 where the bin belongs to the attribute
    is_scalar: Tensor  # [K] 1 where the attribute has levels
    bin_polarity: Tensor  # [S] from -1 for an attribute's lowest level to 1 for its highest

    def __init__(self, vocabulary: Vocabulary, seen: Split) -> None:
        super().__init__()
        values, known_mask = torch.from_numpy(seen.attributes), torch.from_numpy(seen.known_mask)
        self.is_identity = bool(vocabulary.is_grouped.all())
        self.is_scale_invariant = bool(vocabulary.is_proportion.all())
        self.mean_vector_sum = float((values.sum(0) / known_mask.sum(0).clamp(min=1)).sum())
        self.levels: list[str] = []  # each bin's level name; empty for a value of a group
        indices, knots, slopes, polarities = [], [], [], []
        for index, attribute in enumerate(vocabulary.attributes):
            points = torch.tensor([0.0, 1.0])
            if attribute.kind == "numeric":
                points = _compute_knots(values[known_mask[:, index] > 0, index])
            names = _LEVEL_NAMES[len(points)] if attribute.kind == "numeric" else ("no", "yes")
            segment_slopes = torch.cat([torch.zeros(1), points.diff().reciprocal(), torch.zeros(1)])
            for level in [1] if attribute.value else range(len(points)):
                self.levels.append("" if attribute.value else names[level])
                indices.append(index)
                knots.append(points[level])
                slopes.append(segment_slopes[level : level + 2])
                polarities.append(2 * level / (len(points) - 1) - 1)
        self.group_indices = vocabulary.group_indices[indices]
        # A group of proportions is not exact: it may be given by its dominant value, on any scale.
        self.is_exact = ~vocabulary.is_grouped_proportion[indices]

        def to_buffer(tensor: Tensor) -> Tensor:
            # No graph reads the tensors of an identity mapping, so the model does not store them.
            return tensor if self.is_identity else nn.Buffer(tensor)

        self.attribute_indices = to_buffer(torch.tensor(indices))
        self.knots = to_buffer(torch.stack(knots))
        self.slopes = to_buffer(torch.stack(slopes, 1))
        self.membership = to_buffer(torch.eye(len(vocabulary))[indices])
        self.is_scalar = to_buffer(torch.from_numpy(~vocabulary.is_grouped).float())
        self.bin_polarity = to_buffer(torch.tensor(polarities))

    def forward(self, values: Tensor, known_mask: Tensor) -> tuple[Tensor, Tensor]:
        """Convert descriptions [C, K] to proportions [C, S] and their known mask [C, S]."""
        if self.is_identity:
            return values, known_mask
        if self.is_scale_invariant:  # A complete vector of proportions may have any scale.
            scaled = values * (self.mean_vector_sum / values.sum(1, keepdim=True).clamp(min=1e-30))
            values = torch.where(known_mask.amin(1, keepdim=True) > 0, scaled, values)
        offsets = values[:, self.attribute_indices] - self.knots
        known_mask = known_mask[:, self.attribute_indices]
        proportions = 1 - (-offsets).relu() * self.slopes[0] - offsets.relu() * self.slopes[1]
        return proportions.relu() * known_mask, known_mask

    def encode_split(self, split: Split) -> Tensor:
        """Return the classes' proportions [C, S], with unknown ones imputed by the mean."""
        proportions, known_mask = self(*map(torch.from_numpy, (split.attributes, split.known_mask)))
        means = proportions.sum(0) / known_mask.sum(0).clamp(min=1)
        return torch.where(known_mask > 0, proportions, means)

    def decode_values(self, proportions: Tensor) -> Tensor:
        """Convert `proportions` [C, S] to values [C, K] in each attribute's unit."""
        proportions = proportions + 1e-9
        totals = self.is_scalar * (self.sum_bins(proportions) - 1) + 1
        return self.sum_bins(proportions * self.knots) / totals

    def sum_bins(self, weights: Tensor) -> Tensor:
        """Sum each attribute's bins: [..., S] to [..., K]."""
        return weights if self.is_identity else weights @ self.membership

    def average_maps(self, maps: Tensor) -> Tensor:
        """Average the `maps` [B, S, N] of each attribute's bins: [B, K, N]."""
        return maps if self.is_identity else (self.membership / self.membership.sum(0)).T @ maps

    def compute_attribute_scores(self, scores: Tensor) -> Tensor:
        """Convert bin `scores` [B, S] to attribute scores [B, K], positive for yes or high."""
        return scores if self.is_identity else (scores * self.bin_polarity) @ self.membership


def _compute_knots(values: Tensor) -> Tensor:
    """Return a numeric attribute's knots, at quantiles of the seen classes' distinct `values`."""
    distinct: Tensor = values.unique()
    if len(distinct) < 2:
        center = distinct.sum()
        return center + torch.tensor([-1.0, 1.0]) * center.abs().clamp(min=1)
    level_count = max(len(values) // _CLASSES_PER_LEVEL, _MIN_LEVEL_COUNT)
    level_count = min(level_count, max(_LEVEL_NAMES), len(distinct))
    return distinct.quantile(torch.linspace(0, 1, level_count))
