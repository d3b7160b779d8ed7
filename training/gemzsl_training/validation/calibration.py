"""Fits gamma, the temperatures and the OOD threshold on held-out images."""

from collections.abc import Sequence

import numpy as np

from gemzsl._internal.types import FloatArray
from gemzsl.artifacts.manifest import Calibration
from gemzsl.config import Mode
from gemzsl_training.evaluation.metrics import ScoreMatrix

_GAMMA_GRID_SIZE = 201
_GAMMA_QUANTILES = (0.1, 0.9)  # of the seen-class margins: the search range
_SMOOTHING_WIDTH = 0.04  # as a fraction of the search range
_TEMPERATURE_REGULARIZATION = 0.25  # on the squared log ratio, added to the summed Brier score
_TEMPERATURE_SEARCH_RADII = (4, 0.5, 0.06)  # of successive grids over the log ratio
_TEMPERATURE_GRID_SIZE = 17


def fit_calibration(
    matrices: Sequence[ScoreMatrix], ood_scores: FloatArray, unknown_fraction: float
) -> Calibration:
    """Fit a calibration to score `matrices` of complete descriptions.

    The class graph already puts partial descriptions on the same scale. The OOD threshold is the
    `unknown_fraction` quantile of `ood_scores`, those of the unseen classes' images.
    """
    cutoff = round(float(np.quantile(ood_scores, unknown_fraction)), 4)
    initial = Calibration(gamma=0, gzsl_temperature=1, zsl_temperature=1, least_familiarity=cutoff)
    return refit_calibration(initial, matrices)


def refit_calibration(calibration: Calibration, matrices: Sequence[ScoreMatrix]) -> Calibration:
    """Fit gamma, then the temperatures. A value that `matrices` do not determine is unchanged."""
    if mixed := [m for m in matrices if 0 < (m.labels < m.seen_class_count).mean() < 1]:
        calibration = calibration.model_copy(update={"gamma": _fit_gamma(mixed)})
    calibration = _fit_temperature(calibration, "gzsl", matrices)
    unseen = [matrix.select_unseen_classes() for matrix in matrices]
    unseen = [matrix for matrix in unseen if matrix.logits.size and matrix.logits.shape[1] > 1]
    return _fit_temperature(calibration, "zsl", unseen) if unseen else calibration


def _fit_gamma(matrices: Sequence[ScoreMatrix]) -> float:
    """Maximize H by grid search. A soft seen/unseen decision keeps a few images from deciding."""
    outcomes = [matrix.compute_seen_margins() for matrix in matrices]
    all_margins = np.concatenate([margins for margins, _, _ in outcomes])
    low, high = np.quantile(all_margins, _GAMMA_QUANTILES)
    width = max(_SMOOTHING_WIDTH * (high - low), 1e-6)

    def sum_harmonic_means(gamma: float) -> float:
        total = 0.0
        for matrix, (margins, seen_correct, unseen_correct) in zip(matrices, outcomes, strict=True):
            is_seen = (1 + np.tanh((margins - gamma) / width)) / 2
            is_correct = is_seen * seen_correct + (1 - is_seen) * unseen_correct
            total += matrix.compute_accuracies(is_correct)[2]
        return total

    return round(float(max(np.linspace(low, high, _GAMMA_GRID_SIZE), key=sum_harmonic_means)), 3)


def _fit_temperature(
    initial: Calibration, mode: Mode, matrices: Sequence[ScoreMatrix]
) -> Calibration:
    """Return `initial` with the `mode` temperature that minimizes the top-1 Brier score."""
    field = f"{mode}_temperature"

    def scale_temperature(log_ratio: float) -> Calibration:
        temperature = getattr(initial, field) * np.exp(log_ratio)
        return initial.model_copy(update={field: round(float(temperature), 4)})

    def compute_loss(log_ratio: float) -> float:
        results = (m.get_top_predictions(scale_temperature(log_ratio), mode) for m in matrices)
        brier = sum(np.square(confidence - is_correct).sum() for confidence, is_correct in results)
        return float(brier + _TEMPERATURE_REGULARIZATION * log_ratio**2)

    best = 0.0
    for radius in _TEMPERATURE_SEARCH_RADII:
        best = min(best + np.linspace(-radius, radius, _TEMPERATURE_GRID_SIZE), key=compute_loss)
    return scale_temperature(best)
