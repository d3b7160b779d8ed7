"""Imputes a class's full attribute vector from a complete, partial or trait-only description."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gemzsl_training.layers.attribute_groups import AttributeGroups
from gemzsl_training.layers.linalg import solve_ridge

_BETWEEN_GROUP_TAPER = 0.4  # shrinks covariances between groups, which few classes estimate poorly
_OBSERVATION_VARIANCE = 0.02
_SOLVER_STEPS = 8
_TRAIT_DRAWS = 30  # noisy copies of the table that the regression from traits is fitted on
_TRAIT_NOISE_STD = 0.2
_TRAIT_RIDGE = _TRAIT_DRAWS / 5
_RARITY_DECAY = 5  # per seen class that has the trait
_TRAIT_EXPONENT = 3
_PROPORTION_TOLERANCE = 1e-4


class ImputerOutput(NamedTuple):
    """The imputed form of C descriptions."""

    sqrt_values: Tensor  # [C, K] the full vector's square roots, centered and L2-normalized
    traits: Tensor  # [C, K] a soft one-hot encoding of each described group's dominant value
    # [C, 4] the fraction of groups given as traits, its square root, the fraction of groups given
    # as values, and the fraction of bins with a nonzero proportion
    description_statistics: Tensor


class AttributeImputer(nn.Module):
    """Treats each group as exact values, as proportions on any scale, as traits, or as unknown.

    Unknown groups get their conditional mean under a Gaussian fitted to `table` [C, K].
    """

    def __init__(self, groups: AttributeGroups, table: Tensor) -> None:
        super().__init__()
        self.groups = groups
        self.sqrt_mean = nn.Buffer(table.sqrt().mean(0))  # [K]
        self.group_sums = nn.Buffer(groups.sum(table).mean(0))  # [G]
        sqrt_values, same_group = table.sqrt() - self.sqrt_mean, groups.broadcast(groups.membership)
        taper = same_group + _BETWEEN_GROUP_TAPER * (1 - same_group)
        self.covariance = nn.Buffer(sqrt_values.T @ sqrt_values / len(table) * taper)  # [K, K]

        generator = torch.Generator().manual_seed(0)
        traits = groups.sample_traits(table.repeat(_TRAIT_DRAWS, 1), generator, _TRAIT_NOISE_STD)
        traits = groups.normalize(traits)
        self.trait_prior = nn.Buffer(traits.mean(0))  # [K]
        inputs, targets = traits - self.trait_prior, sqrt_values.repeat(_TRAIT_DRAWS, 1)
        weights = torch.zeros_like(same_group)
        for in_group in groups.membership.T.bool():
            block = solve_ridge(inputs[:, in_group], targets[:, in_group], _TRAIT_RIDGE)
            weights[in_group[:, None] & in_group] = block.flatten()
        # A trait that no seen class has still implies a high proportion.
        rarity = 1 / (1 + _RARITY_DECAY * len(table) * self.trait_prior)
        weights += torch.diag(rarity * table[groups.one_hot_argmax(table) > 0].mean().sqrt())
        self.trait_weights = nn.Buffer(weights)  # [K, K] block diagonal: traits to square roots

    def forward(self, values: Tensor, known_mask: Tensor) -> ImputerOutput:
        groups = self.groups
        provided, is_exact = values * known_mask, known_mask * groups.is_exact
        values = provided * (1 - groups.is_exact)
        values = values / values.amax(1, keepdim=True).clamp(min=1e-30)
        relative, sums = groups.scale_to_max(values), groups.sum(values)
        # A group whose values are all either 0 or its maximum lists traits, not proportions.
        has_proportions = (groups.max(relative * (1 - relative)) > _PROPORTION_TOLERANCE).float()
        has_traits = (sums > 0).float() - has_proportions
        provided_sum = (has_proportions * sums).sum(1).clamp(min=1e-12)
        scale = (has_proportions * self.group_sums).sum(1) / provided_sum
        traits = groups.sharpen(provided, _TRAIT_EXPONENT)
        observed = (
            groups.broadcast(has_proportions) * ((values * scale[:, None]).sqrt() - self.sqrt_mean)
            + groups.broadcast(has_traits) * ((traits - self.trait_prior) @ self.trait_weights)
            + is_exact * (provided.sqrt() - self.sqrt_mean)
        )
        is_observed = groups.broadcast(has_proportions + has_traits) + is_exact
        imputed = (1 - is_observed) * (self._solve_system(observed, is_observed) @ self.covariance)
        statistics = [
            has_traits.mean(1),
            has_traits.mean(1).sqrt(),
            (has_proportions + groups.max(is_exact)).mean(1),
            (groups.broadcast(has_proportions) * (values > 0).float()).mean(1),
        ]
        sqrt_values = F.normalize(observed + imputed, dim=1)
        return ImputerOutput(sqrt_values, traits, torch.stack(statistics, 1))

    def _solve_system(self, target: Tensor, mask: Tensor) -> Tensor:
        """Solve (covariance + noise) x = `target` on the bins in `mask`, by conjugate gradients."""
        solution, residual, direction = torch.zeros_like(target), target, target
        for _ in range(_SOLVER_STEPS):
            product = mask * (direction @ self.covariance) + _OBSERVATION_VARIANCE * direction
            # Clamp, because the ONNX optimizer removes the addition of so small an epsilon.
            squared_norm = residual.square().sum(1, keepdim=True).clamp(min=1e-12)
            step = squared_norm / (direction * product).sum(1, keepdim=True).clamp(min=1e-12)
            solution, residual = solution + step * direction, residual - step * product
            direction = residual + residual.square().sum(1, keepdim=True) / squared_norm * direction
        return solution
