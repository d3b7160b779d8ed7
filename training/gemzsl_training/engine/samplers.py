"""Batch samplers. Each returns one epoch's batches of training image indices."""

import torch
from torch import Tensor


def sample_episodes(
    indices: Tensor, labels: Tensor, ways: int, shots: int, count: int, generator: torch.Generator
) -> list[Tensor]:
    """Draw `count` batches of `shots` images from each of `ways` classes (GEM-ZSL, section 3.5).

    `labels` covers all images, and `indices` selects those to draw from. A class with fewer than
    `shots` images repeats them. With fewer than `ways` classes, an episode contains all classes.
    """
    indices_by_class = [indices[labels[indices] == label] for label in labels[indices].unique()]

    def sample_shots(class_indices: Tensor) -> Tensor:
        order = torch.randperm(len(class_indices), generator=generator)
        return class_indices[order[torch.arange(shots) % len(class_indices)]]

    def sample_episode() -> Tensor:
        classes = torch.randperm(len(indices_by_class), generator=generator)[:ways]
        return torch.cat([sample_shots(indices_by_class[label]) for label in classes])

    return [sample_episode() for _ in range(count)]


def sample_shuffled_batches(
    indices: Tensor, batch_size: int, generator: torch.Generator
) -> list[Tensor]:
    """Shuffle `indices` into batches of at least `batch_size`, or into one batch if too few.

    The remainder is spread over the batches, because batch norm fails on a very small batch.
    """
    shuffled = indices[torch.randperm(len(indices), generator=generator)]
    return list(shuffled.tensor_split(max(1, len(indices) // batch_size)))
