"""Simulates the partial, trait-only and erroneous descriptions that users register."""

import torch
from torch import Tensor

from gemzsl_training.layers.attribute_groups import AttributeGroups

_EXACT_TABLE_RATE = 0.3  # complete tables are the most common input
_TRAIT_NOISE_STD = 0.1
_MULTIPLE_TRAITS_RATE, _SECONDARY_TRAIT_RATIO = 0.15, 0.6
_WRONG_TRAIT_RATE = 0.02
_TRUNCATION_RATE, _TRUNCATION_RATIO = 0.15, 0.25  # small proportions are omitted
# Cumulative: a class has only traits, else traits in some groups, else only proportions.
_ONLY_TRAITS_RATE, _ANY_TRAITS_RATE, _TRAIT_GROUP_RATE = 0.55, 0.6, 0.5
_COMPLETE_TRAITS_RATE, _COMPLETE_PROPORTIONS_RATE = 0.2, 0.65
_GROUP_COUNT_EXPONENT = 1.2  # above 1, it favors short descriptions


def sample_known_mask(
    counts: Tensor, groups: AttributeGroups, generator: torch.Generator
) -> Tensor:
    """Choose `counts` [C] random groups for each class, and return their known mask [C, K]."""
    ranks = torch.rand(len(counts), groups.group_count, generator=generator).argsort(1)
    return groups.broadcast((ranks < counts[:, None]).float())


def sample_descriptions(
    table: Tensor, groups: AttributeGroups, generator: torch.Generator, *, same_style: bool
) -> tuple[Tensor, Tensor]:
    """Return the values and the known mask, both [C, K], of a description of each `table` row.

    With `same_style`, all classes share the random choices of format and length.
    """
    if torch.rand((), generator=generator) < _EXACT_TABLE_RATE:
        return table, torch.ones_like(table)
    class_count, group_count = len(table), groups.group_count

    def sample_uniform(column_count: int = 1) -> Tensor:
        draws = torch.rand(1 if same_style else class_count, column_count, generator=generator)
        return draws.expand(class_count, -1)

    relative = groups.scale_to_max(table)
    traits = groups.sample_traits(table, generator, _TRAIT_NOISE_STD)
    multiple_traits = (relative > _SECONDARY_TRAIT_RATIO).float()
    traits = torch.where(sample_uniform() < _MULTIPLE_TRAITS_RATE, multiple_traits, traits)
    traits = torch.where(groups.is_exact > 0, table, traits)
    is_wrong = torch.rand(class_count, group_count, generator=generator) < _WRONG_TRAIT_RATE
    wrong_traits = traits[torch.randperm(class_count, generator=generator)]
    traits = torch.where(groups.broadcast(is_wrong.float()) > 0, wrong_traits, traits)

    truncated = table * (relative > _TRUNCATION_RATIO * (1 - groups.is_exact))
    proportions = torch.where(sample_uniform() < _TRUNCATION_RATE, truncated, table)

    style = sample_uniform()
    has_traits = style < _ANY_TRAITS_RATE
    is_trait_group = groups.broadcast(sample_uniform(group_count)) < _TRAIT_GROUP_RATE
    use_traits = (style < _ONLY_TRAITS_RATE) | (has_traits & is_trait_group)
    complete_rate = torch.where(has_traits, _COMPLETE_TRAITS_RATE, _COMPLETE_PROPORTIONS_RATE)
    is_complete = sample_uniform() < complete_rate
    counts = 1 + (sample_uniform() ** _GROUP_COUNT_EXPONENT * group_count).long()
    counts = torch.where(is_complete, group_count, counts)
    known_mask = sample_known_mask(counts[:, 0], groups, generator)
    return torch.where(use_traits, traits, proportions) * known_mask, known_mask
