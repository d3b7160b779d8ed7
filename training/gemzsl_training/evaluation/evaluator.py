"""Evaluates an exported model on test images, through the same code that serves it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemzsl._internal.parallel import map_in_threads
from gemzsl._internal.progress import track_progress
from gemzsl._internal.types import FloatArray
from gemzsl.artifacts.manifest import Calibration
from gemzsl.images.decode import Box
from gemzsl.recognizer import Recognizer
from gemzsl_training.data.dataset import Dataset, Sample
from gemzsl_training.evaluation.class_metrics import compute_class_metrics
from gemzsl_training.evaluation.gaze_metrics import compute_gaze_metrics, compute_part_hits
from gemzsl_training.evaluation.metrics import ScoreMatrix, average_metrics
from gemzsl_training.evaluation.scenarios import EvaluationScenarios, score_images

_MIN_BACKGROUND_SIZE = 100  # pixels
_BACKGROUND_MARGIN = 10  # pixels between the object's box and a background crop

# A sample, and the mask [K, P] of `Dataset.attribute_parts` if its part hits are to be computed.
type _Task = tuple[Sample, NDArray[np.bool_] | None]


class EvaluationResult(NamedTuple):
    """The metrics of `gemzsl evaluate --json`, and the scores that they were computed from."""

    metrics: dict[str, Any]
    score_matrix: ScoreMatrix
    class_names: list[str]  # of the columns of `score_matrix`
    calibration: Calibration

    def compute_class_metrics(self) -> list[dict[str, Any]]:
        """Return the GZSL accuracy of each class that has test images, lowest first."""
        return compute_class_metrics([(self.score_matrix, self.class_names)], self.calibration)


class _SampleOutput(NamedTuple):
    embedding: FloatArray
    gaze: FloatArray
    is_ood: bool
    part_hits: list[bool]
    background_is_ood: list[bool]  # empty if the sample has no background crop


def evaluate_samples(
    recognizer: Recognizer, samples: Sequence[Sample], class_names: Sequence[str]
) -> EvaluationResult:
    """Evaluate against the recognizer's current classes. A label indexes `class_names`."""
    outputs = _run_inference(recognizer, [(sample, None) for sample in samples])
    true_names = [class_names[sample.label] for sample in samples]
    scores, columns = score_images(recognizer, [output.embedding for output in outputs], true_names)
    metrics = _compute_base_metrics(recognizer, scores, outputs) | compute_gaze_metrics([], [], [])
    return EvaluationResult(metrics, scores, columns, recognizer.manifest.calibration)


def evaluate_model(recognizer: Recognizer, dataset: Dataset) -> EvaluationResult:
    """Evaluate in every scenario.

    This registers the dataset's unseen classes, so `recognizer` must have no stored state.
    """
    seen, unseen = dataset.seen, dataset.unseen
    tasks: list[_Task] = [(sample, None) for sample in seen.test]
    tasks += [(sample, dataset.attribute_parts) for sample in unseen.test]
    outputs = _run_inference(recognizer, tasks)
    unseen_gaze = [output.gaze for output in outputs[len(seen.test) :]]
    scenarios = EvaluationScenarios(recognizer, dataset, [output.embedding for output in outputs])
    scores, columns = scenarios.score_full_descriptions()
    # The scenarios share one random generator, so their order is part of the results.
    class_list_ece = scenarios.compute_class_list_ece(scores)
    background_flags = [flag for output in outputs for flag in output.background_is_ood]
    metrics = {
        **_compute_base_metrics(recognizer, scores, outputs),
        **compute_gaze_metrics(unseen_gaze, unseen.test, seen.train),
        "traits": scenarios.evaluate_traits() if unseen.test else {},
        "examples": scenarios.evaluate_examples(class_stride=1) if unseen.test else None,
        "examples_for_half": scenarios.evaluate_examples(class_stride=2) if unseen.test else None,
        "ece_list": class_list_ece,
        "parts": _compute_percentage([hit for output in outputs for hit in output.part_hits]),
        "unknown_backgrounds": _compute_percentage(background_flags),
        "unregistered_auroc": scenarios.compute_unregistered_auroc(scores),
    }
    return EvaluationResult(metrics, scores, columns, recognizer.manifest.calibration)


def _compute_base_metrics(
    recognizer: Recognizer, scores: ScoreMatrix, outputs: list[_SampleOutput]
) -> dict[str, Any]:
    runtime = recognizer.get_runtime_info()
    return {
        **average_metrics([scores.compute_metrics(recognizer.manifest.calibration)]),
        "photos": len(outputs),
        "unknown_test_photos": _compute_percentage([output.is_ood for output in outputs]),
        "served": f"{runtime.name}, {runtime.device}, {runtime.precision}",
    }


def _run_inference(recognizer: Recognizer, tasks: list[_Task]) -> list[_SampleOutput]:
    thread_count = recognizer.get_runtime_info().concurrency
    outputs = map_in_threads(lambda task: _process_sample(recognizer, *task), tasks, thread_count)
    return list(track_progress(outputs, "Evaluating", len(tasks)))


def _process_sample(
    recognizer: Recognizer, sample: Sample, attribute_parts: NDArray[np.bool_] | None
) -> _SampleOutput:
    """Embed `sample`. Compute its part hits, or without `attribute_parts` test its background."""
    decoded = sample.load_image(recognizer.manifest.input_side)
    size = decoded.width, decoded.height
    hits, background_is_ood = [], []
    if attribute_parts is not None:
        output, maps = recognizer.compute_attribute_maps(decoded.image)
        attribute_maps = maps[: len(attribute_parts)]
        hits = compute_part_hits(attribute_maps, sample, size, attribute_parts).tolist()
    else:
        output = recognizer.embed_image(decoded.image)
        if box := _find_background_box(sample, *size):
            background_is_ood.append(recognizer.classify(sample.path, box=box, top_k=1).unknown)
    calibration = recognizer.manifest.calibration
    is_out_of_distribution = calibration.is_out_of_distribution(float(output.in_distribution_score))
    embedding, gaze = output.embedding.copy(), output.gaze.copy()
    return _SampleOutput(embedding, gaze, is_out_of_distribution, hits, background_is_ood)


def _find_background_box(sample: Sample, width: int, height: int) -> Box | None:
    """Return the widest border strip outside the object's box, or None if it is too narrow."""
    if sample.box is None:
        return None
    x0, y0, x1, y1 = (sample.box + np.array([-1, -1, 1, 1]) * _BACKGROUND_MARGIN).tolist()
    strips = {  # keyed by thickness
        x0: Box(0, 0, x0, height),
        y0: Box(0, 0, width, y0),
        width - x1: Box(x1, 0, width, height),
        height - y1: Box(0, y1, width, height),
    }
    return strips[max(strips)] if max(strips) >= _MIN_BACKGROUND_SIZE else None


def _compute_percentage(flags: list[bool]) -> float | None:
    return round(100 * float(np.mean(flags)), 1) if flags else None
