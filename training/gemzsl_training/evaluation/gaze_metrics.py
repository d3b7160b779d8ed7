"""Saliency metrics of gaze maps against human fixations, and localization of attribute maps."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gemzsl._internal.types import FloatArray
from gemzsl_training.data.dataset import Sample
from gemzsl_training.evaluation.metrics import compute_auroc

_METRIC_NAMES = "gaze_auc", "gaze_nss", "gaze_shuffled_auc", "prior_auc", "prior_nss"
_MAP_SIZE = 192  # Maps are resized to this before they are scored.
_NEGATIVE_COUNT = 1000  # training fixations drawn as the negatives of the shuffled AUC
_PART_HIT_RADIUS = 0.25  # as a fraction of the longer side of the object's box


def compute_gaze_metrics(
    maps: Sequence[FloatArray], samples: Sequence[Sample], train: Sequence[Sample]
) -> dict[str, float | None]:
    """Return the mean saliency metrics of `maps` over the `samples` that have fixations.

    `prior_*` score the baseline, a histogram of the training fixations. Every metric is None if
    `samples` or `train` has no fixations.
    """
    train_points = np.concatenate([np.zeros((0, 2)), *(sample.fixations for sample in train)])
    if not len(train_points) or not any(len(sample.fixations) for sample in samples):
        return dict.fromkeys(_METRIC_NAMES)
    negatives = np.random.default_rng(0).choice(train_points, _NEGATIVE_COUNT)
    x, y = train_points.T
    prior = np.histogram2d(y, x, len(maps[0]), [(0, 1)] * 2)[0].astype(np.float32)
    scores = []
    for gaze, sample in zip(maps, samples, strict=True):
        if len(fixations := sample.fixations):
            prior_auc, prior_nss, _ = compute_gaze_scores(prior, fixations, negatives)
            scores.append((*compute_gaze_scores(gaze, fixations, negatives), prior_auc, prior_nss))
    return dict(zip(_METRIC_NAMES, np.mean(scores, axis=0).round(4).tolist(), strict=True))


def compute_gaze_scores(
    gaze: FloatArray, fixations: FloatArray, negatives: FloatArray
) -> tuple[float, float, float]:
    """Return the AUC against all pixels, the NSS, and the shuffled AUC against `negatives`.

    `fixations` and `negatives` are points [F, 2], as fractions of the image size.
    """
    resized = Image.fromarray(gaze).resize((_MAP_SIZE, _MAP_SIZE), Image.Resampling.BILINEAR)
    saliency = np.asarray(resized)

    def sample_map(points: FloatArray) -> FloatArray:
        columns, rows = (points * _MAP_SIZE).astype(int).clip(0, _MAP_SIZE - 1).T
        values: FloatArray = saliency[rows, columns]
        return values

    positives = sample_map(fixations)
    nss = float((positives.mean() - saliency.mean()) / max(float(saliency.std()), 1e-12))
    auc = compute_auroc(positives, saliency.ravel())
    return auc, nss, compute_auroc(positives, sample_map(negatives))


def compute_part_hits(
    maps: FloatArray, sample: Sample, size: tuple[int, int], attribute_parts: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Return, for each attribute with a visible part, whether its map peaks near such a part.

    `maps` is [K, G, G], `size` is the image's width and height, and `attribute_parts` is [K, P].
    """
    rows, columns = np.divmod(maps.reshape(len(maps), -1).argmax(1), maps.shape[2])
    peaks = (np.stack([columns, rows], 1) + 0.5) / maps.shape[2] * size
    assert sample.box is not None
    radius = _PART_HIT_RADIUS * max(sample.box[2:] - sample.box[:2])
    is_near = np.linalg.norm(peaks[:, None] - sample.parts, axis=2) <= radius
    is_visible = attribute_parts & ~np.isnan(sample.parts[:, 0])
    hits: NDArray[np.bool_] = (is_near & is_visible).any(1)[is_visible.any(1)]
    return hits
