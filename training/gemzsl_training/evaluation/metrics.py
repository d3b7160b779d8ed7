"""Zero-shot accuracy and calibration metrics, from the logits of N images over C classes."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemzsl._internal.types import FloatArray
from gemzsl.artifacts.manifest import Calibration
from gemzsl.config import Mode
from gemzsl.inference.scoring import apply_calibration, softmax

type Labels = NDArray[np.intp]

_ECE_BIN_COUNT = 15


@dataclass(frozen=True)
class ScoreMatrix:
    """Uncalibrated logits with their true labels."""

    logits: FloatArray  # [N, C]; the first `seen_class_count` columns are the seen classes
    labels: Labels  # [N] column indices
    seen_class_count: int

    def select_classes(self, columns: Labels) -> ScoreMatrix:
        """Return the submatrix of the sorted `columns` and of the images of those classes."""
        rows = np.isin(self.labels, columns)
        labels = np.searchsorted(columns, self.labels[rows])
        seen_class_count = int((columns < self.seen_class_count).sum())
        return ScoreMatrix(self.logits[rows][:, columns], labels, seen_class_count)

    def select_unseen_classes(self) -> ScoreMatrix:
        """Return the submatrix of the unseen classes and their images."""
        return self.select_classes(np.arange(self.seen_class_count, self.logits.shape[1]))

    def get_top_predictions(
        self, calibration: Calibration, mode: Mode
    ) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        """Return each image's top-1 probability, and whether that prediction is correct."""
        if not self.logits.size:
            return np.zeros(0), np.zeros(0, bool)
        scores = self.get_calibrated_scores(calibration, mode)
        return softmax(scores).max(1), scores.argmax(1) == self.labels

    def get_calibrated_scores(self, calibration: Calibration, mode: Mode) -> FloatArray:
        """Return the logits after the calibration that the server applies in `mode`."""
        is_seen = np.arange(self.logits.shape[1]) < self.seen_class_count
        return apply_calibration(self.logits, is_seen, calibration, mode)

    def compute_seen_margins(self) -> tuple[FloatArray, NDArray[np.bool_], NDArray[np.bool_]]:
        """Return the top seen minus the top unseen logit, and whether each class is correct."""
        seen, unseen = np.split(self.logits, [self.seen_class_count], axis=1)
        is_unseen_correct = unseen.argmax(1) + self.seen_class_count == self.labels
        return seen.max(1) - unseen.max(1), seen.argmax(1) == self.labels, is_unseen_correct

    def compute_accuracies(self, is_correct: NDArray[Any]) -> tuple[float, float, float]:
        """Return U, S and their harmonic mean H. `is_correct` [N] may be fractional."""
        is_seen = self.labels < self.seen_class_count
        unseen = compute_mean_class_accuracy(is_correct[~is_seen], self.labels[~is_seen])
        seen = compute_mean_class_accuracy(is_correct[is_seen], self.labels[is_seen])
        return unseen, seen, 2 * unseen * seen / max(unseen + seen, 1e-9)

    def compute_metrics(self, calibration: Calibration) -> dict[str, float]:
        """Return T1, U, S, H and the GZSL and ZSL ECE in percent; NaN for those without images."""
        confidence, is_correct = self.get_top_predictions(calibration, "gzsl")
        zsl_scores = self.select_unseen_classes()
        zsl_confidence, is_zsl_correct = zsl_scores.get_top_predictions(calibration, "zsl")
        unseen, seen, harmonic_mean = self.compute_accuracies(is_correct)
        return {
            "t1": compute_mean_class_accuracy(is_zsl_correct, zsl_scores.labels),
            "unseen": unseen,
            "seen": seen,
            "h": harmonic_mean,
            "ece": compute_calibration_error(confidence, is_correct),
            "ece_zsl": compute_calibration_error(zsl_confidence, is_zsl_correct),
        }


def compute_mean_class_accuracy(is_correct: NDArray[Any], labels: Labels) -> float:
    """Return the mean per-class accuracy in percent, or NaN if `labels` is empty."""
    counts = np.bincount(labels)
    accuracies = np.bincount(labels, is_correct)[counts > 0] / counts[counts > 0]
    return 100 * float(accuracies.mean()) if len(labels) else math.nan


def compute_calibration_error(confidence: NDArray[np.float64], is_correct: NDArray[Any]) -> float:
    """Return the expected calibration error (ECE) in percent, over equal-width bins."""
    bins = np.minimum((confidence * _ECE_BIN_COUNT).astype(int), _ECE_BIN_COUNT - 1)
    total_error = float(np.abs(np.bincount(bins, confidence - is_correct)).sum())
    return 100 * total_error / (len(is_correct) or math.nan)


def compute_auroc(positives: NDArray[np.floating], negatives: NDArray[np.floating]) -> float:
    """Return the probability that a positive scores above a negative. A tie counts as half."""
    if not (len(positives) and len(negatives)):
        return math.nan
    negatives = np.sort(negatives)
    ranks = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return float(ranks.mean() / 2 / len(negatives))


def average_metrics(runs: list[dict[str, float]]) -> dict[str, Any]:
    """Return each metric's mean over `runs`, rounded for JSON output."""
    return {name: round_metric(float(np.mean([run[name] for run in runs])), 2) for name in runs[0]}


def round_metric(value: float, digits: int) -> float | None:
    """Round `value`, mapping NaN to None."""
    return None if math.isnan(value) else round(value, digits)
