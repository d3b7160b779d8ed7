"""Builds an exportable model from the embedding models of the folds."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from gemzsl_training.config.recipe import CrossValidationConfig
from gemzsl_training.context import TrainedModel
from gemzsl_training.data.dataset import Split
from gemzsl_training.engine.loaders import BatchLoader
from gemzsl_training.layers.linalg import compute_class_means, solve_ridge
from gemzsl_training.methods.attribute_embedding.class_encoder import GatedClassEncoder
from gemzsl_training.methods.attribute_embedding.fold_evaluator import (
    FoldEvaluator,
    fit_description_gate,
)
from gemzsl_training.methods.attribute_embedding.image_graph import ImageHead
from gemzsl_training.methods.attribute_embedding.model import EmbeddingModel
from gemzsl_training.methods.attribute_embedding.training_setup import TrainingSetup
from gemzsl_training.validation.cross_validation import CrossValidator, calibrate_folds

_ATTRIBUTE_RIDGE = 0.01
_CODEBOOK_DESCRIPTION = "The codebook holds their rows of the attribute table, at unit length"


def build_trained_model(
    models: Sequence[EmbeddingModel],
    setup: TrainingSetup,
    loader: BatchLoader,
    config: CrossValidationConfig,
    create_image_graph: Callable[[ImageHead], nn.Module],
    model_card_fields: dict[str, str],
    **metadata: Any,
) -> TrainedModel:
    """Calibrate and fit the gate on `models[:-1]`, and return `models[-1]` ready for export.

    The dictionary argument holds rows of the model card. `metadata` are fields of `TrainedModel`.
    """
    *folds, final = (FoldEvaluator(model, setup, loader) for model in models)
    matrices = [fold.score_complete_descriptions() for fold in folds]
    calibration, fold_scores = calibrate_folds(folds, matrices, config.unknown_share)
    gate = fit_description_gate(folds, calibration, config.steps)
    metrics = CrossValidator(folds, gate).compute_metrics(matrices, calibration, draw_count=1)
    graph = create_image_graph(ImageHead(models[-1], final.ood_scorer)).cpu().requires_grad_(False)
    seen = final.vectors.encode_split(setup.dataset.seen)
    return TrainedModel(
        image_graph=graph.to(memory_format=torch.contiguous_format).eval(),
        class_graph=GatedClassEncoder(final.vectors, gate),
        codebook={
            "prototype": seen.vectors,
            "bias": torch.zeros(len(seen.vectors)),
            "map_weights": seen.map_weights,
            "predicted_attributes": _predict_attributes(final, setup.dataset.seen),
        },
        calibration=calibration,
        fold_scores=fold_scores,
        validation_metrics=metrics,
        model_card_fields=model_card_fields | {"Seen classes": _CODEBOOK_DESCRIPTION},
        **metadata,
    )


def _predict_attributes(final: FoldEvaluator, seen: Split) -> Tensor:
    """Regress the class table on the image embeddings, and average each class's predictions."""
    bins, inputs = final.vectors.bins, final.embeddings - final.embeddings.mean(0)
    targets = bins.encode_split(seen)[final.labels]
    penalty = _ATTRIBUTE_RIDGE * float(inputs.square().sum()) / inputs.shape[1] + 1e-9
    weights = solve_ridge(inputs, targets - targets.mean(0), penalty)
    proportions = compute_class_means(inputs, final.labels) @ weights + targets.mean(0)
    return bins.decode_values(proportions.clamp(0, 1))
