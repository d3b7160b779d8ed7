"""Writes the recalibrated copy of a model for `gemzsl calibrate`. It does not need PyTorch."""

from pathlib import Path
from typing import Any

from gemzsl.artifacts.checksums import hash_bytes
from gemzsl.artifacts.model_directory import (
    CARD_FILE,
    CODEBOOK_FILE,
    GRAPH_FILES,
    WEIGHTS_FILE,
    ModelDirectory,
)
from gemzsl.artifacts.output_directory import stage_model_directory
from gemzsl.errors import ErrorCode, InvalidInputError
from gemzsl.exporting import copy_model_files
from gemzsl_training.evaluation.evaluator import EvaluationResult
from gemzsl_training.evaluation.metrics import average_metrics
from gemzsl_training.reporting.model_card import render_recalibrated_card
from gemzsl_training.validation.calibration import refit_calibration

_MIN_IMAGE_COUNT = 20


def calibrate_model(
    model: ModelDirectory, result: EvaluationResult, output_directory: Path, *, overwrite: bool
) -> dict[str, dict[str, Any]]:
    """Write a copy of `model` calibrated on `result`. Return the metrics before and after."""
    scores, original = result.score_matrix, model.manifest
    if (image_count := len(scores.labels)) < _MIN_IMAGE_COUNT:
        detail = f"Calibration requires at least {_MIN_IMAGE_COUNT} images, got {image_count}."
        raise InvalidInputError(ErrorCode.INVALID_DATASET, detail)
    calibration = refit_calibration(original.calibration, [scores])
    metrics = {
        "Before": average_metrics([scores.compute_metrics(original.calibration)]),
        "After": average_metrics([scores.compute_metrics(calibration)]),
    }
    digest = hash_bytes((original.version + calibration.model_dump_json()).encode())
    filenames = [CODEBOOK_FILE, *filter(model.has_file, GRAPH_FILES)]
    if model.has_file(WEIGHTS_FILE):  # A TorchScript export has its weights inside the archives.
        filenames += model.weight_files
    card_path = model.path / CARD_FILE
    card = card_path.read_text(encoding="utf-8") if card_path.is_file() else ""
    with stage_model_directory(output_directory, overwrite=overwrite, source=model) as staging:
        manifest = original.model_copy(
            update={
                "name": output_directory.resolve().name,
                "version": digest[: len(original.version)],
                "calibration": calibration,
                "accuracy": None,  # It was measured with the original calibration.
                "checksums": copy_model_files(model, filenames, staging),
            }
        )
        card = render_recalibrated_card(card, original, manifest, image_count, metrics)
        (staging / CARD_FILE).write_text(card, encoding="utf-8")
        ModelDirectory(staging, manifest).write_manifest()
    return metrics
