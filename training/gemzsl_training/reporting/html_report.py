"""Renders the training report as one self-contained HTML file."""

import base64
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from gemzsl.images.encode import encode_jpeg
from gemzsl.recognizer import Recognizer
from gemzsl_training.context import TrainedModel
from gemzsl_training.data.dataset import Dataset
from gemzsl_training.evaluation.class_metrics import compute_class_metrics
from gemzsl_training.evaluation.evaluator import EvaluationResult
from gemzsl_training.reporting import charts

_SAMPLE_COUNT = 6
_CONFUSED_PAIR_COUNT = 12
_THUMBNAIL_SIZE = 280


def render_html_report(
    recognizer: Recognizer, dataset: Dataset, trained: TrainedModel, result: EvaluationResult
) -> str:
    """Return the report. The dataset's unseen classes must be registered in `recognizer`."""
    calibration, names = trained.calibration, dataset.seen.names
    folds = [fold.score_matrix for fold in trained.fold_scores]
    fold_names = [[names[label] for label in fold.classes] for fold in trained.fold_scores]
    fold_metrics = [scores.compute_metrics(calibration) for scores in folds]
    series = {key: [metrics[key] for metrics in fold_metrics] for key in fold_metrics[0]}
    fold_classes = compute_class_metrics(list(zip(folds, fold_names, strict=True)), calibration)
    validation_classes = [entry for entry in fold_classes if not entry["seen"]]
    test_classes = result.compute_class_metrics()
    all_runs = {"Validation": folds} | ({"Test": [result.score_matrix]} if test_classes else {})
    curves, reliability = {}, {}
    for title, runs in all_runs.items():
        reliability[title] = charts.compute_reliability_bins(runs, calibration)
        # The curve requires images of both seen and unseen classes.
        if 0 < (runs[0].labels < runs[0].seen_class_count).mean() < 1:
            curves[title] = charts.compute_seen_unseen_curve(runs, calibration.gamma)
    loader = PackageLoader("gemzsl_training", "reporting")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    return environment.get_template("report.html").render(
        manifest=recognizer.manifest,
        model_card_fields=trained.model_card_fields,
        train_image_count=len(dataset.seen.train),
        unseen_class_count=len(dataset.unseen.names),
        extrapolated_t1=charts.extrapolate_accuracy(folds, max(len(dataset.unseen.names), 2)),
        fold_seen_counts=[scores.seen_class_count for scores in folds],
        fold_unseen_counts=[scores.logits.shape[1] - scores.seen_class_count for scores in folds],
        fold_metrics=fold_metrics,
        mean={key: np.mean(values) for key, values in series.items()},
        std={key: np.std(values, ddof=len(values) > 1) for key, values in series.items()},
        validation_metrics=trained.validation_metrics,
        test_metrics=result.metrics,
        validation_classes=validation_classes,
        seen_accuracy={entry["name"]: entry["accuracy"] for entry in fold_classes if entry["seen"]},
        test_classes=test_classes,
        confused_pairs=_find_confused_pairs(validation_classes + test_classes),
        curves=curves,
        reliability=reliability,
        samples=list(_render_samples(recognizer, dataset)),
    )


def _find_confused_pairs(entries: Sequence[dict[str, Any]]) -> list[tuple[str, str, int, int]]:
    """Return (true class, predicted class, errors, images) for the highest error rates."""
    image_counts: Counter[str] = Counter()
    errors: Counter[tuple[str, str]] = Counter()
    for entry in entries:
        image_counts[entry["name"]] += entry["photos"]
        errors.update({(entry["name"], name): count for name, count in entry["taken_for"].items()})
    pairs = sorted(errors, key=lambda pair: -errors[pair] / image_counts[pair[0]])
    return [(*pair, errors[pair], image_counts[pair[0]]) for pair in pairs[:_CONFUSED_PAIR_COUNT]]


def _render_samples(recognizer: Recognizer, dataset: Dataset) -> Iterator[dict[str, Any]]:
    """Yield the prediction and heatmaps of random images, preferably unseen-class test images."""
    split = dataset.unseen if dataset.unseen.test else dataset.seen
    samples, vocabulary = split.test or split.train, recognizer.classes.vocabulary
    for index in np.random.default_rng(0).permutation(len(samples))[:_SAMPLE_COUNT]:
        image = samples[index].load_image(recognizer.manifest.input_side).image
        prediction = recognizer.classify(image, top_k=1, explain=True).predictions[0]
        panels = {"Image": image, "Gaze": recognizer.gaze(image).overlay()}
        for evidence in prediction.explanation.for_[:2] if prediction.explanation else []:
            title = vocabulary.format_trait(vocabulary.get_attribute_index(evidence.attribute))
            panels[title] = recognizer.gaze(image, attribute=evidence.attribute).overlay()
        yield {
            "true_name": split.names[samples[index].label],
            "prediction": prediction,
            "panels": {title: _encode_thumbnail_url(panel) for title, panel in panels.items()},
        }


def _encode_thumbnail_url(image: Image.Image) -> str:
    thumbnail = image.copy()
    thumbnail.thumbnail((_THUMBNAIL_SIZE, _THUMBNAIL_SIZE))
    return f"data:image/jpeg;base64,{base64.b64encode(encode_jpeg(thumbnail, 80)).decode()}"
