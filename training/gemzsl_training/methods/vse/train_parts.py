"""Trains VSE's parts by alternating optimization, and fits the mixture of their types."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Adam, AdamW

from gemzsl_training.engine.backbone_loader import BackboneWithLoader
from gemzsl_training.engine.loaders import Batch, BatchLoader
from gemzsl_training.engine.samplers import sample_shuffled_batches
from gemzsl_training.engine.step_cache import StepCache
from gemzsl_training.engine.trainer import Losses, Network, OptimizerPhase, TrainingPlan
from gemzsl_training.methods.attribute_embedding.training_setup import TrainingSetup
from gemzsl_training.methods.vse.config import MixtureConfig, PartsConfig, PartTrainingConfig
from gemzsl_training.methods.vse.mixture import Mixture, fit_mixture
from gemzsl_training.methods.vse.parts import (
    GlobalPart,
    PartAttention,
    compute_compactness_loss,
    compute_diversity_loss,
    compute_label_loss,
)
from gemzsl_training.models.finetune_backbone import FeatureMap
from gemzsl_training.validation.folds import Fold

# A `TrainingPlan` title, which seeds the RNG: changing it changes the trained weights.
PARTS_TITLE = "Parts"

_MAX_GROUPING_IMAGES = 256
_MAX_MIXTURE_IMAGES = 12_000


class PartHead(nn.Module):
    """The parts, the classifier D of Eq. 10 and, after `PartTrainer.fit_types`, the mixture."""

    mixture: Mixture

    def __init__(self, parts: PartAttention | GlobalPart, channels: int, class_count: int) -> None:
        super().__init__()
        self.parts = parts
        self.classifier = nn.Linear(parts.part_count * channels, class_count)


class PartTrainer:
    """Trains a copy of a backbone's layers and a `PartHead` on one fold.

    The constructor initializes the channel grouping. With `flat`, the only part is the pooled map.
    """

    def __init__(
        self,
        setup: TrainingSetup,
        fold: Fold,
        source: BackboneWithLoader,
        train_config: PartTrainingConfig,
        parts_config: PartsConfig,
        *,
        flat: bool = False,
    ) -> None:
        self._setup, self._fold, self._loader = setup, fold, source.loader
        self._train_config, self._parts_config = train_config, parts_config
        torch.manual_seed(setup.seed)
        self.layers = layers = copy.deepcopy(source.trainable_layers)
        parts = GlobalPart() if flat else PartAttention(layers.channels, parts_config.count)
        if isinstance(parts, PartAttention):
            indices = _subsample_evenly(fold.train_indices, _MAX_GROUPING_IMAGES)
            fields = setup.trainer.extract_features(layers, tuple, source.loader, indices)
            parts.initialize_grouping(FeatureMap(*fields), layers.grid_size, setup.seed)
        self.head = PartHead(parts, layers.channels, len(fold.seen_classes))
        key_inputs = *setup.get_cache_key(fold), train_config, parts_config, parts.part_count
        self.cache = source.cache.with_key(*key_inputs)  # for `train` with no extra losses

    def train(
        self,
        title: str,
        epochs: int,
        cache: StepCache,
        compute_extra_losses: Callable[[Tensor, Batch], Losses] = lambda features, batch: {},
        extra_param_groups: Sequence[dict[str, Any]] = (),
    ) -> None:
        """In each epoch, train G on Eq. 5 (step 1), then the backbone and D on Eq. 10 (step 2).

        `compute_extra_losses`, which receives the part features [B, M, C], and
        `extra_param_groups` are added to step 2.
        """
        setup, fold, head, grid_size = self._setup, self._fold, self.head, self.layers.grid_size
        config, parts_config = self._train_config, self._parts_config
        labels = fold.remap_labels(setup.labels)

        def compute_part_losses(feature_map: FeatureMap, _: Batch) -> Losses:
            attention = head.parts(feature_map).attention
            coordinates = grid_size * feature_map.get_coordinates(grid_size)
            compactness = compute_compactness_loss(attention, coordinates)
            diversity = compute_diversity_loss(attention, parts_config.margin)
            return {"compactness": compactness, "diversity": parts_config.diversity * diversity}

        def compute_label_losses(feature_map: FeatureMap, batch: Batch) -> Losses:
            features = head.parts(feature_map).features
            batch_labels = labels[batch.indices].to(features.device)
            loss = compute_label_loss(head.classifier, features, batch_labels)
            return {"classification": loss, **compute_extra_losses(features, batch)}

        def sample_batches(generator: torch.Generator) -> list[Tensor]:
            batches: list[Tensor] = []
            while len(batches) < max(1, config.least_steps):
                batches += sample_shuffled_batches(fold.train_indices, config.batch, generator)
            return batches

        phases = []
        if part_parameters := list(head.parts.parameters()):
            part_optimizer = Adam(part_parameters, parts_config.learning_rate, fused=True)
            phases.append(OptimizerPhase(part_optimizer, compute_part_losses, train_backbone=False))
        parameters = [*self.layers.parameters(), *head.classifier.parameters()]
        groups: list[dict[str, Any]] = [{"params": parameters}, *extra_param_groups]
        optimizer = AdamW(
            groups, config.learning_rate, weight_decay=config.weight_decay, fused=True
        )
        phases.append(OptimizerPhase(optimizer, compute_label_losses))
        title = setup.format_title(title, fold)
        plan = TrainingPlan(title, setup.seed, epochs, phases, sample_batches)
        setup.trainer.train(Network(self.layers, head), plan, self._loader, cache)

    def fit_types(self, config: MixtureConfig) -> Tensor:
        """Fit the mixture to the fold's training images by EM, and return their Π(x) [N, M, T].

        The flat model gets as many types as all the parts together. Every rank uses rank 0's fit.
        """
        features = self._extract_part_features(self._loader, self._fold.train_indices)
        type_count = config.types * self._parts_config.count // self.head.parts.part_count
        subset, seed = _subsample_evenly(features, _MAX_MIXTURE_IMAGES), self._setup.seed
        mixture = fit_mixture(subset, type_count, config.steps, config.temperature, seed)
        self.head.mixture = self._setup.trainer.distributed.all_gather(mixture)[0]
        embeddings: Tensor = self.head.mixture(features).detach()
        return embeddings

    def embed_images(self, loader: BatchLoader, indices: Tensor) -> Tensor:
        """Return Π(x) [N, M, T] of the images at `indices`, on the CPU."""
        embeddings: Tensor = self.head.mixture.cpu()(self._extract_part_features(loader, indices))
        return embeddings.detach()

    def _extract_part_features(self, loader: BatchLoader, indices: Tensor) -> Tensor:
        return self._setup.trainer.extract_features(
            self.layers, lambda x: [self.head.parts(x).features], loader, indices
        )[0]


def _subsample_evenly(rows: Tensor, max_count: int) -> Tensor:
    return rows[torch.linspace(0, len(rows) - 1, min(len(rows), max_count)).long()]
