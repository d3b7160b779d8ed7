"""GEM-ZSL's gaze loss (Eq. 5), with its Hungarian matching (figure 3)."""

from collections.abc import Sequence

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional as F

from gemzsl._internal.types import FloatArray
from gemzsl_training.layers.gaze_head import compute_fixation_density


def compute_gaze_targets(sequences: Sequence[FloatArray], region: Tensor, grid_size: int) -> Tensor:
    """Return G(x) [V, N]: one map with a peak of 1 per fixation sequence that enters `region`."""
    maps = torch.zeros(0, grid_size * grid_size)
    for fixations in sequences:
        points = (torch.from_numpy(fixations) - region[:2]) / (region[2:] - region[:2])
        points_inside = points[((points >= 0) & (points <= 1)).all(1)]
        if len(points_inside):
            density = compute_fixation_density(points_inside, grid_size).view(1, -1)
            maps = torch.cat([maps, density / density.max()])
    return maps


def compute_gaze_loss(logits: Tensor, human_maps: Sequence[Tensor]) -> Tensor:
    """Return the binary cross-entropy of `logits` [B, D, N] and each image's matched maps [V, N].

    The matching has the min(D, V) pairs of least total L1 distance. An image with V = 0 adds 0.
    """
    targets, weights = torch.zeros(logits.shape), torch.zeros(*logits.shape[:2], 1)
    predicted = logits.detach().sigmoid().nan_to_num().cpu()
    for index, maps in enumerate(human_maps):
        costs = torch.cdist(predicted[index], maps, p=1).numpy()
        rows, columns = map(torch.from_numpy, linear_sum_assignment(costs))
        targets[index, rows], weights[index, rows] = maps[columns], 1 / max(len(rows), 1)
    losses = F.binary_cross_entropy_with_logits(logits, targets.to(logits), reduction="none")
    return (losses * weights.to(logits)).sum(1).mean()
