"""Class-wise cross-validation folds, whose held-out classes simulate unseen classes."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gemzsl.errors import ErrorCode, InvalidInputError

_HOLD_OUT_PERIOD = 5  # one image in this many of each seen class is held out


@dataclass(frozen=True)
class Fold:
    """A split of the training classes and of their images, as indices."""

    seen_classes: Tensor
    unseen_classes: Tensor
    train_indices: Tensor
    validation_indices: Tensor

    @property
    def classes(self) -> Tensor:
        """All classes in the fold's order: seen, then unseen."""
        return torch.cat([self.seen_classes, self.unseen_classes])

    def remap_labels(self, labels: Tensor) -> Tensor:
        """Convert dataset `labels` to indices into `classes`."""
        return self.classes.argsort()[labels]


def create_full_fold(labels: Tensor) -> Fold:
    """Return the final model's fold, which holds nothing out."""
    empty = labels[:0]
    return Fold(labels.unique(), empty, torch.arange(len(labels)), empty)


def rank_within_class(labels: Tensor, generator: torch.Generator) -> Tensor:
    """Return each image's index [N] in a random permutation of its class."""
    ranks = torch.zeros_like(labels)
    for indices in labels.argsort(stable=True).split(labels.bincount().tolist()):
        ranks[indices] = torch.randperm(len(indices), generator=generator)
    return ranks


def create_class_folds(labels: Tensor, fold_count: int, seed: int) -> list[Fold]:
    """Split the classes into `fold_count` folds, so that each class is held out once.

    A fold's validation set has every image of its held-out classes and 20% of the other images.
    Raise `InvalidInputError` if a fold would hold out fewer than two classes.
    """
    generator, classes = torch.Generator().manual_seed(seed), labels.unique()
    if len(classes) < 2 * fold_count:
        detail = f"validation.folds={fold_count} requires {2 * fold_count} classes with images"
        raise InvalidInputError(ErrorCode.INVALID_DATASET, f"{detail}, got {len(classes)}.")
    shuffled = classes[torch.randperm(len(classes), generator=generator)]
    rows, ranks, folds = torch.arange(len(labels)), rank_within_class(labels, generator), []
    period = labels.bincount()[labels].clamp(max=_HOLD_OUT_PERIOD)
    for index in range(fold_count):
        unseen = shuffled[index::fold_count].sort().values
        seen = classes[~torch.isin(classes, unseen)]
        is_held_out = (ranks % period == (index + 1) % period) & (period > 1)
        is_held_out |= torch.isin(labels, unseen)
        folds.append(Fold(seen, unseen, rows[~is_held_out], rows[is_held_out]))
    return folds
