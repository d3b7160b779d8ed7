"""Episodes, in which a fold's unseen classes are registered and its held-out images are scored."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from gemzsl_training.layers.attribute_groups import AttributeGroups
from gemzsl_training.validation.folds import Fold


class Episode(NamedTuple):
    """The class graph's inputs for a fold's U unseen classes, and the Q images to classify."""

    values: Tensor  # [U, K] in bins
    known_mask: Tensor  # [U, K]
    example_means: Tensor  # [U, D]
    example_counts: Tensor  # [U]
    query_indices: Tensor  # [Q]


# Returns the uncalibrated scores [Q, C] of the query images, in the order of `Fold.classes`.
type Scorer = Callable[[Episode], Tensor]


class FoldPredictor[Gate](Protocol):
    """A model trained on one fold, as validation sees it. `Gate` is its gating network's type."""

    fold: Fold
    groups: AttributeGroups
    labels: Tensor  # [N] indices into `fold.classes`
    embeddings: Tensor  # [N, D] of every image, held out or not
    unseen_table: Tensor  # [U, K] the unseen classes' attributes, in bins
    unseen_ood_scores: Tensor  # of the unseen classes' images

    def create_scorer(self, gate: Gate, /) -> Scorer:
        """Return a scorer that is differentiable in `gate`, and follows updates to it."""


def sample_episode[Gate](
    predictor: FoldPredictor[Gate],
    values: Tensor,
    known_mask: Tensor,
    example_counts: Tensor,
    generator: torch.Generator,
) -> Episode:
    """Split the fold's validation images into examples and shuffled queries.

    Each unseen class gets up to `example_counts` [U] examples, and at most half of its images.
    """
    indices, seen_count = predictor.fold.validation_indices, len(predictor.fold.seen_classes)
    indices = indices[torch.randperm(len(indices), generator=generator)]
    in_class = predictor.labels[indices] == seen_count + torch.arange(len(values))[:, None]
    limits = torch.minimum(example_counts, in_class.sum(1) // 2)
    is_selected = in_class & (in_class.cumsum(1) <= limits[:, None])
    is_example, counts = is_selected.any(0), is_selected.sum(1).float()
    sums = is_selected[:, is_example].float() @ predictor.embeddings[indices[is_example]]
    means = sums / counts.clamp(min=1)[:, None]
    return Episode(values, known_mask, means, counts, indices[~is_example])
