"""Evaluates a model on a data directory of any supported layout, for `evaluate` and `calibrate`."""

from collections.abc import Callable
from pathlib import Path

from gemzsl.recognizer import Recognizer
from gemzsl_training.data.custom.reader import read_labeled_images
from gemzsl_training.data.factory import is_image_directory, read_evaluation_data
from gemzsl_training.evaluation.evaluator import EvaluationResult, evaluate_model, evaluate_samples


def evaluate_directory(
    root: Path, benchmark: str | None, load_recognizer: Callable[[bool], Recognizer]
) -> EvaluationResult:
    """Evaluate `<class>/*.jpg` against the registered classes, or a dataset against its own.

    The argument of `load_recognizer` is whether to open the stored state.
    """
    use_state = is_image_directory(root, benchmark)
    with load_recognizer(use_state) as recognizer:
        if use_state:
            class_names = recognizer.classes.get_snapshot().names
            return evaluate_samples(recognizer, read_labeled_images(root, class_names), class_names)
        dataset = read_evaluation_data(root, benchmark, recognizer.manifest)
        return evaluate_model(recognizer, dataset)
