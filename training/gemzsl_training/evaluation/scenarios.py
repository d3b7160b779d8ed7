"""Evaluation scenarios: full and partial descriptions, few-shot examples and class subsets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gemzsl._internal.types import FloatArray
from gemzsl.descriptions.description import Description
from gemzsl.recognizer import Recognizer
from gemzsl_training.data.dataset import Dataset
from gemzsl_training.evaluation.metrics import (
    ScoreMatrix,
    average_metrics,
    compute_auroc,
    compute_calibration_error,
    round_metric,
)

_EXAMPLES_PER_CLASS = 5
_DRAW_COUNT = 20  # random draws of traits or class lists that a metric is averaged over


def get_trait_counts(group_count: int) -> list[int]:
    """Return the numbers of traits at which partial descriptions are evaluated, largest first."""
    return sorted({group_count, min(group_count, 12), min(group_count, 6)}, reverse=True)


def score_images(
    recognizer: Recognizer, embeddings: Sequence[FloatArray], true_names: Sequence[str]
) -> tuple[ScoreMatrix, list[str]]:
    """Score `embeddings` against all classes. Return the scores and their columns' class names."""
    snapshot = recognizer.classes.get_snapshot()
    rows = [snapshot.compute_logits(embedding) for embedding in embeddings]
    logits = np.array(rows, np.float32).reshape(-1, len(snapshot.names))
    class_indices = {name: snapshot.get_class_index(name) for name in set(true_names)}
    labels = np.array([class_indices[name] for name in true_names], np.intp)
    return ScoreMatrix(logits, labels, snapshot.seen_class_count), snapshot.names


class EvaluationScenarios:
    """Registers the unseen classes in `recognizer` in different ways, and scores the test set.

    `embeddings` are those of `dataset.seen.test`, followed by those of `dataset.unseen.test`.
    """

    def __init__(
        self, recognizer: Recognizer, dataset: Dataset, embeddings: list[FloatArray]
    ) -> None:
        self._recognizer, self._embeddings = recognizer, embeddings
        self._calibration = recognizer.manifest.calibration
        self._vocabulary, self._unseen = dataset.vocabulary, dataset.unseen
        self._rng = np.random.default_rng(0)
        splits = [(split.names, split.test) for split in (dataset.seen, dataset.unseen)]
        self._true_names = [names[sample.label] for names, test in splits for sample in test]

    def score_full_descriptions(self) -> tuple[ScoreMatrix, list[str]]:
        """Register the dataset's descriptions, and return the result of `score_images`."""
        self._recognizer.classes.add(self._unseen.descriptions, replace=True)
        return score_images(self._recognizer, self._embeddings, self._true_names)

    def evaluate_traits(self) -> dict[str, dict[str, Any]]:
        """Return the mean metrics for randomly drawn partial descriptions, by trait count."""
        return {
            str(count): average_metrics([self._evaluate_draw(count) for _ in range(_DRAW_COUNT)])
            for count in get_trait_counts(len(self._vocabulary.groups))
        }

    def evaluate_examples(self, class_stride: int) -> dict[str, Any]:
        """Return the metrics with example images for one in `class_stride` unseen classes.

        The examples are at most half of a class's test images, and are excluded from the metrics.
        """
        recognizer, samples, names = self._recognizer, self._unseen.test, self._unseen.names
        recognizer.classes.add(self._unseen.descriptions, replace=True)
        input_size = recognizer.manifest.input_side
        labels = np.array([sample.label for sample in samples])
        is_test = np.ones(len(self._true_names), bool)
        selected_labels = self._rng.permutation(np.unique(labels))[::class_stride]
        for label in selected_labels:
            indices = self._rng.permutation(np.flatnonzero(labels == label))
            indices = indices[: min(_EXAMPLES_PER_CLASS, len(indices) // 2)]
            images = [samples[index].load_image(input_size).image for index in indices]
            recognizer.examples.add(names[label], images)
            is_test[indices - len(samples)] = False  # The unseen samples are the last rows.
        scores, _ = score_images(recognizer, self._embeddings, self._true_names)
        for label in selected_labels:
            recognizer.examples.remove(names[label])
        scores = replace(scores, logits=scores.logits[is_test], labels=scores.labels[is_test])
        return average_metrics([scores.compute_metrics(self._calibration)])

    def compute_class_list_ece(self, scores: ScoreMatrix) -> float | None:
        """Return the ECE pooled over random class lists, each with a quarter of the classes."""
        class_count, predictions = scores.logits.shape[1], []
        for _ in range(_DRAW_COUNT):
            columns = self._rng.choice(class_count, class_count // 4 + 1, replace=False)
            subset = scores.select_classes(np.sort(columns))
            predictions.append(subset.get_top_predictions(self._calibration, "gzsl"))
        confidence, is_correct = map(np.concatenate, zip(*predictions, strict=True))
        return round_metric(compute_calibration_error(confidence, is_correct), 2)

    def compute_unregistered_auroc(self, scores: ScoreMatrix) -> float | None:
        """Return the AUROC of the top probability for seen against unregistered classes' images."""
        seen_only = replace(scores, logits=scores.logits[:, : scores.seen_class_count])
        confidence, _ = seen_only.get_top_predictions(self._calibration, "gzsl")
        seen, unseen = np.split(confidence, [len(confidence) - len(self._unseen.test)])
        return round_metric(compute_auroc(seen, unseen), 3)

    def _evaluate_draw(self, trait_count: int) -> dict[str, float]:
        """Register each unseen class with `trait_count` random traits, and return the metrics."""
        descriptions = [
            Description(name, self._sample_traits(label, trait_count))
            for label, name in enumerate(self._unseen.names)
        ]
        self._recognizer.classes.add(descriptions, replace=True)
        scores, _ = score_images(self._recognizer, self._embeddings, self._true_names)
        return scores.compute_metrics(self._calibration)

    def _sample_traits(self, label: int, count: int) -> dict[str, Any]:
        """Draw `count` attribute groups of a class. A group of proportions gives its argmax."""
        vocabulary = self._vocabulary
        values, known_mask = self._unseen.attributes[label], self._unseen.known_mask[label]
        use_argmax = vocabulary.is_grouped_proportion
        groups = np.unique(vocabulary.group_indices[np.where(use_argmax, values, known_mask) > 0])
        traits: dict[str, Any] = {}
        for group in self._rng.choice(groups, min(count, len(groups)), replace=False):
            indices = np.flatnonzero(vocabulary.group_indices == group)
            if use_argmax[indices[0]]:
                traits[vocabulary.names[indices[values[indices].argmax()]]] = True
            else:
                traits |= {vocabulary.names[index]: float(values[index]) for index in indices}
        return traits
