"""Selection of the candidate classes, and their ranking for an image embedding."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemzsl._internal.timing import time_stage
from gemzsl._internal.types import FloatArray
from gemzsl.artifacts.manifest import Calibration
from gemzsl.config import Mode
from gemzsl.errors import ConflictError, ErrorCode
from gemzsl.inference.scoring import apply_calibration, softmax, top_k_indices
from gemzsl.registry.snapshot import ClassSnapshot
from gemzsl.schemas import Prediction


class Candidates(NamedTuple):
    """The classes that one classification ranks: `indices` into an immutable `snapshot`."""

    snapshot: ClassSnapshot
    indices: NDArray[np.intp]


def select_candidates(
    snapshot: ClassSnapshot, class_indices: NDArray[np.intp] | None, mode: Mode
) -> Candidates:
    """Select `class_indices`, or all classes for None. Mode `zsl` excludes the seen classes.

    Raises `ConflictError` if no class remains.
    """
    indices = np.arange(len(snapshot.keys)) if class_indices is None else class_indices
    if mode == "zsl":
        indices = indices[indices >= snapshot.seen_class_count]
        if not indices.size:
            detail = (
                "Mode zsl ranks only registered classes, and the candidates include none. "
                "Register one with POST /classes or `gemzsl classes import`, or use mode gzsl."
            )
            raise ConflictError(ErrorCode.NO_UNSEEN_CLASSES, detail)
    if not indices.size:
        raise ConflictError(ErrorCode.NO_CANDIDATES, "None of the candidate classes is active.")
    return Candidates(snapshot, indices)


@time_stage("score")
def rank_candidates(
    embedding: FloatArray, candidates: Candidates, calibration: Calibration, mode: Mode, top_k: int
) -> list[Prediction]:
    """Return the `top_k` best candidates for `embedding` [D]. The softmax covers all candidates."""
    snapshot, indices = candidates
    is_seen = indices < snapshot.seen_class_count
    logits = snapshot.compute_logits(embedding)[indices]
    scores = apply_calibration(logits, is_seen, calibration, mode)
    probabilities = softmax(scores)
    return [
        Prediction(
            name=snapshot.names[indices[position]],
            probability=probabilities[position],
            score=scores[position],
            seen=bool(is_seen[position]),
        )
        for position in top_k_indices(scores, top_k)
    ]
