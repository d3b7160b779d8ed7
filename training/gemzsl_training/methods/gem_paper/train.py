"""Trains GEM-ZSL end to end, as published (Liu et al., CVPR 2021)."""

import copy
import math
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from gemzsl_training.context import TrainedModel, TrainingContext
from gemzsl_training.data.dataset import Dataset
from gemzsl_training.engine.backbone_loader import BackboneWithLoader
from gemzsl_training.engine.loaders import Batch
from gemzsl_training.engine.samplers import sample_episodes, sample_shuffled_batches
from gemzsl_training.engine.step_cache import StepCache
from gemzsl_training.engine.trainer import Losses, Network, OptimizerPhase, TrainingPlan
from gemzsl_training.evaluation.gaze_metrics import compute_gaze_metrics
from gemzsl_training.features.word_file import read_word_vectors
from gemzsl_training.features.word_vectors import get_bin_word_vectors
from gemzsl_training.layers.attribute_bins import AttributeBins
from gemzsl_training.methods.attribute_embedding.class_vectors import ClassVectors
from gemzsl_training.methods.attribute_embedding.evaluate import evaluate_models, get_test_samples
from gemzsl_training.methods.attribute_embedding.finetune import FinetuneResult, finetune_folds
from gemzsl_training.methods.attribute_embedding.model import EmbeddingModel
from gemzsl_training.methods.attribute_embedding.training_setup import (
    TrainingSetup,
    create_training_setup,
)
from gemzsl_training.methods.gem_paper.config import GemPaperConfig, WordVectorConfig
from gemzsl_training.methods.gem_paper.head import ConstantQueries, GemHead
from gemzsl_training.methods.gem_paper.losses import compute_gaze_targets
from gemzsl_training.models.finetune_backbone import FeatureMap
from gemzsl_training.validation.folds import Fold

# A `TrainingPlan` title, which seeds the RNG: changing it changes the trained weights.
_PLAN_TITLE = "GEM-ZSL"


def train_gem_paper(context: TrainingContext[GemPaperConfig]) -> TrainedModel | None:
    """Train, calibrate, and build the graphs to export. Return None on all ranks but 0."""
    if (result := _train_folds(context)) is None:
        return None
    human_gaze = bool(result.models[-1].head.human_gaze)
    description = "Trained on human fixations" if human_gaze else "Not trained on human gaze"
    return result.build_model(description, method="GEM-ZSL as published", human_gaze=human_gaze)


def evaluate_gem_paper(context: TrainingContext[GemPaperConfig]) -> dict[str, Any] | None:
    """Train, calibrate, and return accuracy and gaze metrics. Return None on all ranks but 0."""
    test_samples, _ = get_test_samples(context.dataset)
    if (result := _train_folds(context)) is None:
        return None
    setup, dataset, model = result.setup, context.dataset, result.models[-1]
    test_loader = result.backbone.attach_loader(test_samples, setup.trainer).loader
    layers = model.trainable_layers
    unseen_indices = torch.arange(len(dataset.seen.test), len(test_samples))
    (gaze,) = setup.trainer.extract_features(
        layers, lambda features: [model.head(features).gaze], test_loader, unseen_indices
    )
    gaze_maps = list(gaze.unflatten(1, (layers.grid_size, -1)).numpy())
    return {
        **evaluate_models(result.models, setup, result.train_loader, dataset, test_loader),
        **compute_gaze_metrics(gaze_maps, dataset.unseen.test, dataset.seen.train),
        "sigma": round(float(model.head.get_parameter("sigma").detach()), 3),
    }


def _train_folds(context: TrainingContext[GemPaperConfig]) -> FinetuneResult | None:
    with create_training_setup(context) as setup:
        with setup.trainer.distributed.local_main_process_first():
            word_vectors = _load_word_vectors(setup.dataset, context.config.words, context.cache)
        return finetune_folds(context, setup, partial(_train_fold, context.config, word_vectors))


def _train_fold(
    config: GemPaperConfig,
    word_vectors: Tensor,
    setup: TrainingSetup,
    fold: Fold,
    source: BackboneWithLoader,
) -> EmbeddingModel:
    """Minimize Eq. 6 on `fold`'s training images. The episode count scales with their number."""
    train, device = config.train, setup.trainer.distributed.device
    fixations = [sample.fixation_sequences for sample in setup.dataset.seen.train]
    class_vectors = ClassVectors(setup.dataset, fold.seen_classes, "as-given")
    classes = class_vectors.encode_split(setup.dataset.seen).vectors[fold.seen_classes]
    labels = fold.remap_labels(setup.labels)
    torch.manual_seed(config.seed)
    head = GemHead(source.trainable_layers, word_vectors, config, has_gaze=any(fixations))
    network = Network(copy.deepcopy(source.trainable_layers), head)

    def compute_losses(feature_map: FeatureMap, batch: Batch) -> Losses:
        crops = zip(batch.indices, batch.regions, strict=True) if head.human_gaze else ()
        gaze = [compute_gaze_targets(fixations[index], box, head.grid_size) for index, box in crops]
        batch_labels = labels[batch.indices].to(device)
        return head.compute_losses(feature_map, classes.to(device), batch_labels, gaze)

    def sample_batches(generator: torch.Generator) -> list[Tensor]:
        if not train.shots:
            return sample_shuffled_batches(fold.train_indices, train.batch, generator)
        count = math.ceil(train.episodes * len(fold.train_indices) / len(labels))
        ways = train.batch // train.shots
        return sample_episodes(fold.train_indices, labels, ways, train.shots, count, generator)

    # Not fused: if the gradient scaler skips step 1, fused SGD leaves its momentum uninitialized.
    optimizer = torch.optim.SGD(
        network.parameters(), train.learning_rate, train.momentum, weight_decay=train.weight_decay
    )
    cache = source.cache.with_key(*setup.get_cache_key(fold), classes.numpy(), word_vectors.numpy())
    cache = cache.with_key(train, config.classifier, config.words.hidden, config.loss)
    if head.human_gaze:
        cache = cache.with_key(*(sequence for sequences in fixations for sequence in sequences))
    title, phase = setup.format_title(_PLAN_TITLE, fold), OptimizerPhase(optimizer, compute_losses)
    plan = TrainingPlan(title, config.seed, train.epochs, [phase], sample_batches)
    setup.trainer.train(network, plan, source.loader, cache)
    head.queries = ConstantQueries(head.queries())
    return EmbeddingModel(fold, class_vectors, network.trainable_layers, head)


def _load_word_vectors(dataset: Dataset, config: WordVectorConfig, cache: StepCache) -> Tensor:
    """Return one vector per attribute from `config.file`, the dataset or else the text encoder."""
    if config.file:
        return torch.from_numpy(read_word_vectors(Path(config.file), dataset.vocabulary.names))
    if dataset.word_vectors is not None:
        return torch.from_numpy(dataset.word_vectors)
    bins = AttributeBins(dataset.vocabulary, dataset.seen)
    return bins.average_maps(get_bin_word_vectors(dataset, bins, config.text_encoder, cache))
