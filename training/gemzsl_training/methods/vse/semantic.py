"""VSE with semantic supervision: trains the parts, their types, and the mapping to attributes."""

import torch
from torch import Tensor

from gemzsl_training.engine.backbone_loader import BackboneWithLoader
from gemzsl_training.methods.attribute_embedding.class_vectors import (
    ClassVectors,
    VectorNormalization,
)
from gemzsl_training.methods.attribute_embedding.model import (
    EmbeddingHead,
    EmbeddingModel,
    HeadOutput,
)
from gemzsl_training.methods.attribute_embedding.training_setup import TrainingSetup
from gemzsl_training.methods.vse.config import VseConfig, VsePaperConfig
from gemzsl_training.methods.vse.mapping import SemanticMapping, fit_mapping
from gemzsl_training.methods.vse.train_parts import PARTS_TITLE, PartHead, PartTrainer
from gemzsl_training.models.finetune_backbone import FeatureMap
from gemzsl_training.validation.folds import Fold


class VseHead(EmbeddingHead):
    """Computes V(Π(x)), and each attribute's map as a weighted mean of the part maps.

    A part's weight grows with the change in the attribute's score when that part of the training
    `embeddings` [N, M, T] is replaced by its mean.
    """

    relevance: Tensor  # [K, M] each row sums to 1

    def __init__(self, part_head: PartHead, mapping: SemanticMapping, embeddings: Tensor) -> None:
        super().__init__()
        self.parts, self.mixture, self.mapping = part_head.parts, part_head.mixture, mapping
        scores, changes = mapping(embeddings.flatten(1)), []
        for part_mask in torch.eye(embeddings.shape[1])[:, :, None]:
            ablated = torch.lerp(embeddings, embeddings.mean(0), part_mask)
            changes.append((scores - mapping(ablated.flatten(1))).square().mean(0) + 1e-12)
        self.register_buffer("relevance", (2 * torch.stack(changes, 1).log()).softmax(1))

    def embed(self, feature_map: FeatureMap) -> Tensor:
        return self._embed_parts(self.parts(feature_map).features)

    def forward(self, feature_map: FeatureMap) -> HeadOutput:
        attention, part_features = self.parts(feature_map)
        maps = torch.cat([self.relevance @ attention, attention], 1)
        return HeadOutput(self._embed_parts(part_features), attention.mean(1), maps)

    def _embed_parts(self, part_features: Tensor) -> Tensor:
        embedding: Tensor = self.mapping(self.mixture(part_features).flatten(1))
        return embedding


def train_semantic_model(
    setup: TrainingSetup,
    fold: Fold,
    source: BackboneWithLoader,
    config: VseConfig | VsePaperConfig,
    normalization: VectorNormalization,
) -> EmbeddingModel:
    """Train the parts, the mixture and the mapping on `fold`'s training images, in that order."""
    trainer = PartTrainer(setup, fold, source, config.train, config.parts)
    trainer.train(PARTS_TITLE, config.train.epochs, trainer.cache)
    embeddings = trainer.fit_types(config.mixture)
    class_vectors = ClassVectors(setup.dataset, fold.seen_classes, normalization)
    classes = class_vectors.encode_split(setup.dataset.seen).vectors[fold.seen_classes]
    labels = fold.remap_labels(setup.labels[fold.train_indices])
    mapping = fit_mapping(embeddings.flatten(1), labels, classes, config.mapping, setup.seed)
    head = VseHead(trainer.head, mapping, embeddings).to(setup.trainer.distributed.device)
    return EmbeddingModel(fold, class_vectors, trainer.layers, head)


def get_part_names(part_count: int) -> list[str]:
    """Return the names of the part maps, which follow the attribute maps in `HeadOutput.maps`."""
    return [f"part {number}" for number in range(1, part_count + 1)]
