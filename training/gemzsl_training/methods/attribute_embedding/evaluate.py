"""Evaluates trained models in PyTorch, for comparisons that need no export."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gemzsl.errors import ErrorCode, InvalidInputError
from gemzsl_training.data.dataset import Dataset, Sample
from gemzsl_training.engine.loaders import BatchLoader
from gemzsl_training.evaluation.metrics import ScoreMatrix, average_metrics
from gemzsl_training.methods.attribute_embedding.model import EmbeddingModel
from gemzsl_training.methods.attribute_embedding.training_setup import TrainingSetup
from gemzsl_training.validation.calibration import fit_calibration


def get_test_samples(dataset: Dataset) -> tuple[list[Sample], Tensor]:
    """Return the test samples and their labels, with unseen classes numbered after seen ones.

    Raise `InvalidInputError` if there are no test images of unseen classes.
    """
    seen, unseen = dataset.seen, dataset.unseen
    if not unseen.test:
        detail = "The recipe only evaluates, but the dataset has no test images of unseen classes."
        raise InvalidInputError(ErrorCode.INVALID_DATASET, detail)
    labels = [sample.label for sample in seen.test]
    labels += [sample.label + len(seen.names) for sample in unseen.test]
    return seen.test + unseen.test, torch.tensor(labels)


def compute_test_metrics(scores: Sequence[ScoreMatrix]) -> dict[str, Any]:
    """Calibrate on all of `scores` but the last, and compute the test metrics from the last.

    `without_gamma` omits the seen-class penalty, as the VSE paper does.
    """
    *validation, test = scores
    calibration = fit_calibration(validation, np.zeros(1, np.float32), 0)
    no_gamma = test.compute_metrics(calibration.model_copy(update={"gamma": 0}))
    return {
        **average_metrics([test.compute_metrics(calibration)]),
        "gamma": calibration.gamma,
        "without_gamma": average_metrics([{key: no_gamma[key] for key in ("unseen", "seen", "h")}]),
        "validation": average_metrics([fold.compute_metrics(calibration) for fold in validation]),
    }


def evaluate_models(
    models: Sequence[EmbeddingModel],
    setup: TrainingSetup,
    train_loader: BatchLoader,
    dataset: Dataset,
    test_loader: BatchLoader,
) -> dict[str, Any]:
    """Calibrate on the validation folds' models, and evaluate the last model on the test set."""

    def compute_scores(
        model: EmbeddingModel, loader: BatchLoader, indices: Tensor, labels: Tensor, classes: Tensor
    ) -> ScoreMatrix:
        (embeddings,) = setup.trainer.extract_features(
            model.trainable_layers, lambda features: [model.head.embed(features)], loader, indices
        )
        logits = embeddings @ classes.T
        return ScoreMatrix(logits.numpy(), labels.numpy(), len(model.fold.seen_classes))

    *fold_models, final_model = models
    scores = []
    for model in fold_models:
        fold, indices = model.fold, model.fold.validation_indices
        class_order = torch.cat([fold.seen_classes, fold.unseen_classes])
        classes = model.class_vectors.encode_split(dataset.seen).vectors[class_order]
        labels = fold.remap_labels(setup.labels[indices])
        scores.append(compute_scores(model, train_loader, indices, labels, classes))
    splits, (_, labels) = (dataset.seen, dataset.unseen), get_test_samples(dataset)
    classes = torch.cat([final_model.class_vectors.encode_split(split).vectors for split in splits])
    test = compute_scores(final_model, test_loader, torch.arange(len(labels)), labels, classes)
    return compute_test_metrics([*scores, test])
