"""Selects class-balanced subsets of the training images."""

from collections.abc import Sequence

import torch
from torch import Tensor

from gemzsl_training.data.dataset import Sample
from gemzsl_training.validation.folds import rank_within_class

_MIN_IMAGES_PER_CLASS = 6
_GUARANTEED_IMAGES_PER_CLASS = 2


def sort_subset_first(samples: Sequence[Sample], size: int) -> tuple[list[Sample], int]:
    """Return `samples` reordered to start with a balanced subset, and the subset's actual size.

    After each class's guaranteed images, images with fixations have priority.
    """
    labels = torch.tensor([sample.label for sample in samples])
    size = max(size, _MIN_IMAGES_PER_CLASS * len(labels.unique()))
    if len(samples) <= size:
        return list(samples), len(samples)
    ranks = rank_within_class(labels, torch.Generator().manual_seed(0)).tolist()

    def get_sort_key(index: int) -> tuple[bool, int]:
        is_optional = ranks[index] >= _GUARANTEED_IMAGES_PER_CLASS
        return is_optional and not samples[index].fixation_sequences, ranks[index]

    return [samples[index] for index in sorted(range(len(samples)), key=get_sort_key)], size


def select_pseudo_labeled_images(labels: Tensor, max_count: int) -> Tensor:
    """Return the indices of the images whose attention is the gaze label: a few of each class."""
    count_per_class = max(max_count // len(labels.unique()), _MIN_IMAGES_PER_CLASS)
    ranks = rank_within_class(labels, torch.Generator().manual_seed(0))
    return (ranks < count_per_class).nonzero()[:max_count, 0]
