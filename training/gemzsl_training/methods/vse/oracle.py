"""The visual oracle, whose part types from another backbone replace the class attributes.

It describes an unseen class by labeled images of that class, so it is not zero-shot.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from gemzsl_training.evaluation.metrics import ScoreMatrix
from gemzsl_training.layers.linalg import compute_class_means
from gemzsl_training.validation.folds import rank_within_class

ScoreFunction = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class OracleTargets:
    """The oracle's Π_vo(x) [N, M, T] and the labels of one fold's training and evaluation sets."""

    train_embeddings: Tensor
    train_labels: Tensor
    eval_embeddings: Tensor
    eval_labels: Tensor

    def compute_scores(self, embeddings: Tensor, score_function: ScoreFunction) -> ScoreMatrix:
        """Score the evaluation images' `embeddings` [N, F] against the class means [C, M * T].

        An unseen class's images are split in two, and each half is scored against the other's
        mean Π_vo. So no image contributes to its own class's description.
        """
        seen_means = compute_class_means(self.train_embeddings.flatten(1), self.train_labels)
        seen_count = len(seen_means)
        labels, targets = self.eval_labels, self.eval_embeddings.flatten(1)
        is_first_half = rank_within_class(labels, torch.Generator().manual_seed(0)) % 2 == 0
        logits = torch.empty(len(labels), int(labels.max()) + 1)
        for is_query in (is_first_half, ~is_first_half):
            is_support = ~is_query & (labels >= seen_count)
            unseen_means = compute_class_means(targets[is_support], labels[is_support] - seen_count)
            class_means = torch.cat([seen_means, unseen_means])
            logits[is_query] = score_function(embeddings[is_query], class_means)
        return ScoreMatrix(logits.numpy(), labels.numpy(), seen_count)


def compute_oracle_loss(learner: Tensor, oracle: Tensor) -> Tensor:
    """Return Eq. 12: the mean squared Frobenius distance between two embeddings [B, M, T]."""
    return (learner - oracle).square().sum((1, 2)).mean()


def compute_oracle_scores(embeddings: Tensor, classes: Tensor) -> Tensor:
    """Return the negated Eq. 12 between each image [N, F] and each class [C, F]."""
    return -torch.cdist(embeddings, classes).square()


def align_parts(learner: Tensor, oracle: Tensor) -> Tensor:
    """Return the permutation [M * T] of the flattened Π_vo that minimizes Eq. 12.

    Both embeddings are [N, M, T]. Hungarian matching is applied to the types of each pair of
    parts, and then to the parts.
    """
    part_count, type_count = learner.shape[1:]
    similarity = torch.einsum("nas,nbt->abst", learner, oracle).numpy()
    part_scores, type_orders = np.zeros((part_count, part_count)), {}
    for pair in np.ndindex(part_count, part_count):
        learner_types, type_orders[pair] = linear_sum_assignment(similarity[pair], maximize=True)
        part_scores[pair] = similarity[pair][learner_types, type_orders[pair]].sum()
    matches = zip(*linear_sum_assignment(part_scores, maximize=True), strict=True)
    return torch.cat([torch.from_numpy(b * type_count + type_orders[a, b]) for a, b in matches])
