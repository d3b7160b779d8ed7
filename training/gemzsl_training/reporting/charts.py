"""Computes the HTML report's chart data and accuracy extrapolation, all in percent."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gemzsl.artifacts.manifest import Calibration
from gemzsl_training.evaluation.metrics import ScoreMatrix

_CURVE_POINT_COUNT = 60
_RELIABILITY_BIN_COUNT = 10
_MIN_EXPONENT = 0.3
_DEFAULT_EXPONENT = 0.7  # for folds with two validation classes, from which none can be fitted


class ReliabilityBin(NamedTuple):
    """A bin of the reliability diagram."""

    confidence: float
    accuracy: float
    image_count: int


def compute_seen_unseen_curve(runs: Sequence[ScoreMatrix], gamma: float) -> list[list[float]]:
    """Return [S, U], averaged over `runs`, for rising seen-class penalties and then for `gamma`."""
    margins = [scores.compute_seen_margins() for scores in runs]
    pooled = np.concatenate([margin for margin, _, _ in margins])
    points = []
    for penalty in (*np.quantile(pooled, np.linspace(0, 1, _CURVE_POINT_COUNT)), np.inf, gamma):
        accuracies = [
            scores.compute_accuracies(np.where(margin >= penalty, seen_correct, unseen_correct))
            for scores, (margin, seen_correct, unseen_correct) in zip(runs, margins, strict=True)
        ]
        unseen, seen, _ = np.mean(accuracies, 0).tolist()
        points.append([seen, unseen])
    return points


def extrapolate_accuracy(folds: Sequence[ScoreMatrix], class_count: int) -> float:
    """Extrapolate T1 from the folds' validation classes to `class_count` unseen classes.

    -log(accuracy) is modeled as a power of the number of distractor classes. The exponent is
    fitted to the accuracy against one distractor, and against all distractors of a fold.
    """
    distractor_counts, fold_win_rates = [], []
    for scores in map(ScoreMatrix.select_unseen_classes, folds):
        true_logits = np.take_along_axis(scores.logits, scores.labels[:, None], 1)
        distractor_counts.append(scores.logits.shape[1] - 1)
        fold_win_rates.append((scores.logits < true_logits).sum(1) / distractor_counts[-1])
    distractors, win_rates = np.mean(distractor_counts), np.concatenate(fold_win_rates)
    pair_loss, fold_loss = (
        -np.log((wins.sum() + 0.5) / (len(wins) + 1)) for wins in (win_rates, win_rates == 1)
    )
    exponent = _DEFAULT_EXPONENT
    if distractors > 1:
        exponent = np.clip(np.log(fold_loss / pair_loss) / np.log(distractors), _MIN_EXPONENT, 1)
    accuracy = float(np.exp(-fold_loss * ((class_count - 1) / distractors) ** exponent))
    return max(100 * accuracy, 100 / class_count)


def compute_reliability_bins(
    runs: Sequence[ScoreMatrix], calibration: Calibration
) -> list[ReliabilityBin]:
    """Bin the top-1 predictions of `runs` by confidence. Empty bins are omitted."""
    predictions = (scores.get_top_predictions(calibration, "gzsl") for scores in runs)
    confidence, is_correct = map(np.concatenate, zip(*predictions, strict=True))
    bins = np.minimum((confidence * _RELIABILITY_BIN_COUNT).astype(int), _RELIABILITY_BIN_COUNT - 1)
    masks = (bins == index for index in np.unique(bins))
    return [
        ReliabilityBin(100 * confidence[mask].mean(), 100 * is_correct[mask].mean(), mask.sum())
        for mask in masks
    ]
