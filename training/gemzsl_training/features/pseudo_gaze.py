"""For data with no fixations: gaze labels from the backbone's attention, and the crop decision."""

import logging
import math

import torch
from torch import Tensor
from torch.nn import functional as F

from gemzsl_training.layers.linalg import compute_class_means

log = logging.getLogger(__name__)

_COSINE_SCALE = 20


def compute_attention_density(attention: Tensor, gaze_size: int) -> Tensor:
    """Convert the class token's `attention` [B, M * M] to maps [B, G, G] that sum to 1.

    Squaring suppresses the background attention on every patch, which would widen each crop.
    """
    grid_size = math.isqrt(attention.shape[1])
    maps = attention.view(-1, 1, grid_size, grid_size)
    maps = F.interpolate(maps, gaze_size, mode="bilinear")[:, 0] ** 2
    return maps / maps.sum((1, 2), keepdim=True)


def is_crop_more_separable(crop_tokens: Tensor, full_image_tokens: Tensor, labels: Tensor) -> bool:
    """Return whether crops separate the classes at least as well as full images, and log it."""
    crop_score = compute_class_separability(crop_tokens, labels)
    full_score = compute_class_separability(full_image_tokens, labels)
    choice = "crops" if crop_score >= full_score else "full images"
    log.info("Separability: %.1f cropped, %.1f full. Using %s.", crop_score, full_score, choice)
    return crop_score >= full_score


def compute_class_separability(tokens: Tensor, labels: Tensor) -> float:
    """Return the mean probability of the true class, in percent, under a class-mean classifier.

    Each of `tokens` [B, C] is left out of its own class mean. No description is needed.
    """
    labels = labels.unique(return_inverse=True)[1]
    tokens = F.normalize(tokens - tokens.mean(0), dim=1)
    sums = compute_class_means(tokens, labels) * labels.bincount()[:, None]
    cosines = tokens @ F.normalize(sums, dim=1).T
    rows = torch.arange(len(labels))
    cosines[rows, labels] = F.cosine_similarity(tokens, sums[labels] - tokens)
    return 100 * float((_COSINE_SCALE * cosines).softmax(1)[rows, labels].mean())
