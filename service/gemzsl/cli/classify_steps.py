"""The two steps of `gemzsl classify`, with their progress and summary messages."""

import logging
import sys
from contextlib import closing
from pathlib import Path

from gemzsl._internal.progress import track_progress
from gemzsl.batch.detections import read_detections
from gemzsl.batch.runner import BatchRunner
from gemzsl.batch.task_queue import TaskQueue
from gemzsl.batch.tasks import escape_control_characters
from gemzsl.cli.destination import ResultDestination
from gemzsl.errors import ErrorCode, GemzslError, InvalidInputError

logger = logging.getLogger(__name__)


def load_boxes(
    tasks: TaskQueue, boxes_path: Path, min_confidence: float, *, all_categories: bool = False
) -> None:
    """Add the boxes in `boxes_path` to `tasks`. Raise `InvalidInputError` if all are unmatched."""
    detections = list(read_detections(boxes_path))
    matched_count, unmatched_count = tasks.add_boxes(
        detections, boxes_path, min_confidence, all_categories=all_categories
    )
    if unmatched_count and not matched_count:
        detector_path = next(detection.path for detection in detections if detection.box)
        detail = (
            f"No box in {boxes_path} matches an input image: it has paths like {detector_path}, "
            f"not {next(tasks.iter_pending()).path}."
        )
        raise InvalidInputError(ErrorCode.INVALID_BOXES, escape_control_characters(detail))
    if unmatched_count:
        logger.info(f"Boxes for other images, ignored: {unmatched_count:,}.")
    box_count, image_count = tasks.count_skipped()
    if box_count:
        logger.info(
            f"Boxes of people and vehicles, skipped: {box_count:,}. Images with no other box, "
            f"skipped: {image_count:,}. --all-categories classifies them."
        )
    if full_image_count := tasks.count_full_images():
        logger.info(f"Images with no box, classified uncropped: {full_image_count:,}.")


def run_batch(runner: BatchRunner, tasks: TaskQueue, destination: ResultDestination) -> None:
    """Classify the pending tasks. Raise `InvalidInputError` if every task of the run has failed."""
    task_count, last_error = tasks.count_pending(), "No image could be classified."
    with destination.open(runner, tasks) as (write_result, failed_count):
        results = runner.classify_tasks(tasks.iter_pending())
        pending_count = tasks.count_pending()
        if pending_count and (destination.path or not sys.stdout.isatty()):
            results = track_progress(results, "Classifying", pending_count)
        try:
            with closing(results):
                for task, result in results:
                    write_result(task, result)
                    if isinstance(result, GemzslError):
                        failed_count += 1
                        last_error = escape_control_characters(f"{task.path}: {result}")
        except KeyboardInterrupt:
            if destination.path:
                logger.info(f"Interrupted. Run the same command to resume {destination.path}.")
            raise
    if task_count and failed_count == task_count:
        raise InvalidInputError(ErrorCode.NO_PHOTOS, last_error)
    if failed_count:
        logger.info(f"{failed_count:,} of {task_count:,} could not be classified.")
    if destination.path:
        logger.info(f"Wrote the results to {destination.path}.")
