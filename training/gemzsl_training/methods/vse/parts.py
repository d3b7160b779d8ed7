"""VSE's multi-attention parts (Eq. 2 and 3), and their losses (Eq. 5 to 7 and 10)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gemzsl_training.layers.attribute_attention import distance_loss
from gemzsl_training.methods.vse.mixture import fit_mixture
from gemzsl_training.models.finetune_backbone import FeatureMap

_INITIAL_LOGIT_STD = 1.5
_INITIAL_LOGIT_MEAN = -4.0  # in the sigmoid's lower tail, so that high activations do not saturate
_GROUPING_EM_STEPS = 30


class PartsOutput(NamedTuple):
    """The attention maps and features of M parts, over N cells."""

    attention: Tensor  # [B, M, N] A(x), normalized to sum to 1
    features: Tensor  # [B, M, C] f(x)


class PartAttention(nn.Module):
    """The channel grouping G: a linear layer from the pooled map to each part's channel weights."""

    def __init__(self, channels: int, part_count: int) -> None:
        super().__init__()
        self.part_count = part_count
        self.grouping = nn.Linear(channels, part_count * channels)
        self.logit_bias = nn.Parameter(torch.full((part_count, 1), _INITIAL_LOGIT_MEAN))
        nn.init.zeros_(self.grouping.weight)

    def forward(self, feature_map: FeatureMap) -> PartsOutput:
        weights = self.grouping(feature_map.features.mean(1)).unflatten(1, (self.part_count, -1))
        logits = weights @ feature_map.features.transpose(1, 2) + self.logit_bias
        attention = (-F.softplus(-logits)).softmax(2)  # sigmoid / its sum, safe from underflow
        return PartsOutput(attention, attention @ feature_map.features)

    @torch.no_grad()
    def initialize_grouping(self, feature_map: FeatureMap, grid_size: int, seed: int) -> None:
        """Cluster the channels into parts by the positions of their peaks, as MA-CNN does.

        From a random initialization, Eq. 5 would only sharpen the maps at arbitrary positions.
        """
        features = feature_map.features
        peak_cells = features.argmax(1)[:, :, None].expand(-1, -1, 2)
        peaks = feature_map.get_coordinates(grid_size).gather(1, peak_cells)  # [B, C, 2]
        peaks = peaks.transpose(0, 1).flatten(1)[:, None]  # [C, 1, 2 * B]: a sample per channel
        mixture = fit_mixture(peaks, self.part_count, _GROUPING_EM_STEPS, temperature=1, seed=seed)
        memberships = mixture.compute_log_joint(peaks)[:, 0].softmax(1).T
        weights = memberships / memberships.sum(1, keepdim=True).clamp(min=1)
        weights = weights - weights.mean(0)
        logits = weights @ features.transpose(1, 2)
        logit_std = logits.var(2, correction=0).mean(0).sqrt().clamp(min=1e-6)
        weights = weights * _INITIAL_LOGIT_STD / logit_std[:, None]
        self.grouping.bias.copy_(weights.flatten())
        self.logit_bias.copy_(_INITIAL_LOGIT_MEAN - weights @ features.mean((0, 1))[:, None])


class GlobalPart(nn.Module):
    """The flat model of table 5, whose only part is the pooled feature map."""

    part_count = 1

    def forward(self, feature_map: FeatureMap) -> PartsOutput:
        attention = torch.ones_like(feature_map.positions[:, None]).float()
        return PartsOutput(attention, feature_map.pooled[:, None])


def compute_compactness_loss(attention: Tensor, coordinates: Tensor) -> Tensor:
    """Return Eq. 6, summed over the parts: each map's squared distance from its peak, in cells."""
    return attention.shape[1] * distance_loss(attention, coordinates)


def compute_diversity_loss(attention: Tensor, margin: float) -> Tensor:
    """Return Eq. 7, summed over the parts: each map's overlap with the maximum of the others.

    The other maps are scaled to a peak of 1, and their values below `margin` are not penalized.
    """
    scaled = attention / attention.amax(2, keepdim=True)
    off_diagonal = 1 - torch.eye(attention.shape[1], device=attention.device)
    max_of_others = (scaled[:, None] * off_diagonal[:, :, None]).amax(2)
    return (attention * (max_of_others - margin).relu()).sum((1, 2)).mean()


def compute_label_loss(classifier: nn.Module, features: Tensor, labels: Tensor) -> Tensor:
    """Return Eq. 10: the cross-entropy of classifier D on the concatenated `features` [B, M, C]."""
    return F.cross_entropy(classifier(features.flatten(1)), labels)
