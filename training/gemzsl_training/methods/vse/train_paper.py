"""Trains VSE as published (Zhu, Wang and Saligrama, CVPR 2019), and the paper's baselines."""

from functools import partial
from typing import Any

from gemzsl_training.context import TrainedModel, TrainingContext
from gemzsl_training.methods.attribute_embedding.evaluate import evaluate_models, get_test_samples
from gemzsl_training.methods.attribute_embedding.finetune import FinetuneResult, finetune_folds
from gemzsl_training.methods.attribute_embedding.training_setup import create_training_setup
from gemzsl_training.methods.vse.config import VsePaperConfig
from gemzsl_training.methods.vse.devise import train_devise
from gemzsl_training.methods.vse.semantic import get_part_names, train_semantic_model
from gemzsl_training.methods.vse.visual import evaluate_visual_supervision


def train_vse_paper(context: TrainingContext[VsePaperConfig]) -> TrainedModel | None:
    """Train, calibrate, and build the graphs to export. Return None on all ranks but 0."""
    if (result := _train_folds(context)) is None:
        return None
    description = "Not trained on human gaze: it shows the parts' attention"
    parts = get_part_names(context.config.parts.count)
    return result.build_model(description, method="VSE as published", human_gaze=False, parts=parts)


def evaluate_vse_paper(context: TrainingContext[VsePaperConfig]) -> dict[str, Any] | None:
    """Train VSE or DeViSE with any supervision. Return its metrics, or None on all ranks but 0."""
    if context.config.supervision != "semantic":
        return evaluate_visual_supervision(context)
    test_samples, _ = get_test_samples(context.dataset)
    if (result := _train_folds(context)) is None:
        return None
    setup = result.setup
    test_loader = result.backbone.attach_loader(test_samples, setup.trainer).loader
    return evaluate_models(result.models, setup, result.train_loader, context.dataset, test_loader)


def _train_folds(context: TrainingContext[VsePaperConfig]) -> FinetuneResult | None:
    config = context.config
    with create_training_setup(context) as setup:
        if config.learner == "devise":
            return finetune_folds(context, setup, partial(train_devise, config=config.devise))
        train_fold = partial(train_semantic_model, config=config, normalization="as-given")
        return finetune_folds(context, setup, train_fold)
