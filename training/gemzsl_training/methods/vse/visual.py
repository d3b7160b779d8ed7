"""Trains and evaluates VSE and DeViSE with the visual oracle's supervision (tables 5 and 6)."""

from collections import Counter
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from gemzsl.errors import ErrorCode, InvalidInputError
from gemzsl_training.config.finetune import FinetuneBackboneConfig
from gemzsl_training.context import TrainingContext
from gemzsl_training.engine.backbone_loader import BackboneWithLoader, PretrainedBackbone
from gemzsl_training.engine.loaders import Batch, BatchLoader
from gemzsl_training.engine.trainer import Losses
from gemzsl_training.evaluation.metrics import ScoreMatrix
from gemzsl_training.layers.linalg import compute_class_means
from gemzsl_training.methods.attribute_embedding.evaluate import (
    compute_test_metrics,
    get_test_samples,
)
from gemzsl_training.methods.attribute_embedding.training_setup import (
    TrainingSetup,
    create_training_setup,
)
from gemzsl_training.methods.vse.config import VsePaperConfig
from gemzsl_training.methods.vse.devise import extract_pooled_features
from gemzsl_training.methods.vse.mapping import fit_mapping
from gemzsl_training.methods.vse.oracle import (
    OracleTargets,
    align_parts,
    compute_oracle_loss,
    compute_oracle_scores,
)
from gemzsl_training.methods.vse.train_parts import PARTS_TITLE, PartTrainer
from gemzsl_training.validation.folds import Fold

# `TrainingPlan` titles, which seed the RNG: changing one changes the trained weights.
_ORACLE_TITLE = "Oracle"
_FLAT_TITLE = "Whole photo"
_SUPERVISION_TITLE = "Learning from the oracle"


class _BackboneLoaders(NamedTuple):
    """One backbone with its loaders of the training images and of the test images."""

    train: BackboneWithLoader
    test_loader: BatchLoader


def evaluate_visual_supervision(context: TrainingContext[VsePaperConfig]) -> dict[str, Any] | None:
    """Train an oracle and a learner per fold. Return the metrics of both, or None on ranks above 0.

    Raise `InvalidInputError` if an unseen class has fewer than 2 test images.
    """
    config, (test_samples, test_labels) = context.config, get_test_samples(context.dataset)
    image_counts = Counter(sample.label for sample in context.dataset.unseen.test)
    for label, name in enumerate(context.dataset.unseen.names):
        if (count := image_counts[label]) < 2:
            detail = f"The oracle needs at least 2 test images of class {name!r}, got {count}."
            raise InvalidInputError(ErrorCode.INVALID_DATASET, detail)
    with create_training_setup(context) as setup:

        def load_backbone(backbone_config: FinetuneBackboneConfig) -> _BackboneLoaders:
            backbone = PretrainedBackbone(backbone_config, setup.trainer, context.cache)
            train = backbone.attach_loader(setup.dataset.seen.train, setup.trainer)
            test = backbone.attach_loader(test_samples, setup.trainer)
            return _BackboneLoaders(train, test.loader)

        learner, oracle = load_backbone(config.backbone), load_backbone(config.oracle.backbone)
        learner_scores, oracle_scores = [], []
        for fold in setup.folds:
            experiment = _FoldExperiment(setup, fold, config, test_labels)
            targets = experiment.train_oracle(oracle)
            run = experiment.run_devise if config.learner == "devise" else experiment.run_vse
            learner_scores.append(run(learner, targets))
            oracle_embeddings = targets.eval_embeddings.flatten(1)
            oracle_scores.append(targets.compute_scores(oracle_embeddings, compute_oracle_scores))
    if not setup.trainer.distributed.is_main_process:
        return None
    metrics = compute_test_metrics(learner_scores)
    return metrics | {"oracle": compute_test_metrics(oracle_scores), "zero_shot": False}


class _FoldExperiment:
    """Trains on one fold, and scores its validation images or, for the final fold, the test set."""

    def __init__(
        self, setup: TrainingSetup, fold: Fold, config: VsePaperConfig, test_labels: Tensor
    ) -> None:
        self.setup, self.fold, self.config, self.test_labels = setup, fold, config, test_labels
        # Eq. 12 compares Π directly, with no mapping to amplify the differences of a smooth Π.
        temperature = config.oracle.temperature
        self.mixture_config = config.mixture.model_copy(update={"temperature": temperature})

    def train_oracle(self, backbone: _BackboneLoaders) -> OracleTargets:
        """Train the oracle on the fold's seen classes, and return its embeddings."""
        config, fold = self.config, self.fold
        train_config = config.train.model_copy(update={"epochs": config.oracle.epochs})
        trainer = PartTrainer(self.setup, fold, backbone.train, train_config, config.parts)
        trainer.train(_ORACLE_TITLE, train_config.epochs, trainer.cache)
        labels = fold.remap_labels(self.setup.labels)
        validation_labels = labels[fold.validation_indices]
        return OracleTargets(
            train_embeddings=trainer.fit_types(self.mixture_config),
            train_labels=labels[fold.train_indices],
            eval_embeddings=trainer.embed_images(*self._get_eval_images(backbone)),
            eval_labels=validation_labels if len(validation_labels) else self.test_labels,
        )

    def run_vse(self, backbone: _BackboneLoaders, oracle: OracleTargets) -> ScoreMatrix:
        """Train parts and types, align them with the oracle's, and train further with Eq. 12."""
        setup, fold, config, visual = self.setup, self.fold, self.config, self.config.visual
        flat = config.supervision == "flat"
        trainer = PartTrainer(setup, fold, backbone.train, config.train, config.parts, flat=flat)
        trainer.train(_FLAT_TITLE if flat else PARTS_TITLE, config.train.epochs, trainer.cache)
        embeddings, mixture = trainer.fit_types(self.mixture_config), trainer.head.mixture
        scale = embeddings.shape[1] / config.parts.count  # A flat Π sums to 1, the oracle's to M.
        order = align_parts(embeddings, oracle.train_embeddings.view_as(embeddings))
        aligned = oracle.train_embeddings.flatten(1)[:, order].view_as(embeddings)
        targets = torch.zeros(len(setup.labels), *embeddings.shape[1:])
        targets[fold.train_indices] = scale * aligned

        def compute_losses(features: Tensor, batch: Batch) -> Losses:
            loss = compute_oracle_loss(
                mixture(features), targets[batch.indices].to(features.device)
            )
            return {"oracle": visual.weight / scale * loss}

        cache = trainer.cache.with_key(config.oracle, config.mixture, visual)
        param_group = {"params": [mixture.means], "lr": visual.learning_rate, "weight_decay": 0}
        trainer.train(_SUPERVISION_TITLE, visual.epochs, cache, compute_losses, [param_group])
        outputs = trainer.embed_images(*self._get_eval_images(backbone)).flatten(1)
        return oracle.compute_scores(
            outputs, lambda x, classes: compute_oracle_scores(x, scale * classes[:, order])
        )

    def run_devise(self, backbone: _BackboneLoaders, oracle: OracleTargets) -> ScoreMatrix:
        """Train DeViSE with each class's centered, L2-normalized mean Π_vo as its class vector."""
        setup, layers, labels = self.setup, backbone.train.trainable_layers, oracle.train_labels
        means = compute_class_means(oracle.train_embeddings.flatten(1), labels)

        def normalize_means(classes: Tensor) -> Tensor:
            return F.normalize(classes - means.mean(0), dim=1)

        loader = backbone.train.loader
        inputs = extract_pooled_features(setup, layers, loader, self.fold.train_indices)
        mapping = fit_mapping(
            inputs, labels, normalize_means(means), self.config.devise, setup.seed
        )
        outputs = mapping(extract_pooled_features(setup, layers, *self._get_eval_images(backbone)))
        return oracle.compute_scores(outputs, lambda x, classes: x @ normalize_means(classes).T)

    def _get_eval_images(self, backbone: _BackboneLoaders) -> tuple[BatchLoader, Tensor]:
        """Return the loader and the indices of the images to score."""
        if len(self.fold.validation_indices):
            return backbone.train.loader, self.fold.validation_indices
        return backbone.test_loader, torch.arange(len(self.test_labels))
