"""Logits, calibration, softmax and top-k, shared by serving and training."""

import numpy as np
from numpy.typing import NDArray

from gemzsl._internal.types import FloatArray
from gemzsl.artifacts.manifest import Calibration
from gemzsl.config import Mode


def compute_logits(
    embeddings: FloatArray, prototypes: FloatArray, biases: FloatArray
) -> FloatArray:
    """Return the logits [..., C] of embeddings [..., D] for prototypes [C, D].

    `vecdot` makes each logit independent of the batch, and runs on the calling thread. A matrix
    product would wake a BLAS thread pool that competes with the model.
    """
    scores: FloatArray = np.vecdot(embeddings[..., None, :], prototypes) + biases
    return scores


def get_temperature(calibration: Calibration, mode: Mode) -> float:
    """Return the mode's temperature."""
    return calibration.zsl_temperature if mode == "zsl" else calibration.gzsl_temperature


def apply_calibration(
    logits: FloatArray, is_seen: NDArray[np.bool_], calibration: Calibration, mode: Mode
) -> FloatArray:
    """Apply the seen-class penalty (GEM-ZSL's Eq. 8), then the temperature."""
    scores: FloatArray = logits - is_seen.astype(np.float32) * calibration.gamma
    scores /= get_temperature(calibration, mode)
    return scores


def softmax(scores: FloatArray) -> NDArray[np.float64]:
    """Return the softmax over the last axis."""
    weights = np.exp(scores - scores.max(-1, keepdims=True), dtype=np.float64)
    probabilities: NDArray[np.float64] = weights / weights.sum(-1, keepdims=True)
    return probabilities


def top_k_indices(scores: FloatArray, count: int) -> NDArray[np.intp]:
    """Return the indices of the `count` highest scores, descending, with ties in index order."""
    count = min(count, len(scores))
    candidates = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    return candidates[np.argsort(-scores[candidates], kind="stable")[:count]]
