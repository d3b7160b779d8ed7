"""The layers of GEM-ZSL after the image encoder (figure 1), and its total loss (Eq. 6)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gemzsl_training.engine.trainer import Losses
from gemzsl_training.layers.attribute_attention import (
    WordEncoder,
    cosine_loss,
    distance_loss,
    localization_loss,
)
from gemzsl_training.methods.attribute_embedding.model import EmbeddingHead, HeadOutput
from gemzsl_training.methods.gem_paper.config import GemPaperConfig
from gemzsl_training.methods.gem_paper.losses import compute_gaze_loss
from gemzsl_training.models.finetune_backbone import FeatureMap, TrainableLayers


class ConstantQueries(nn.Module):
    """Replaces a trained word encoder by its output [K, C], so no word vector is exported."""

    vectors: Tensor

    def __init__(self, vectors: Tensor) -> None:
        super().__init__()
        self.register_buffer("vectors", vectors.detach())

    def forward(self) -> Tensor:
        return self.vectors


class GemHead(EmbeddingHead):
    """The cosine classifier and the gaze estimation module, for K attributes' `word_vectors`."""

    def __init__(
        self, layers: TrainableLayers, word_vectors: Tensor, config: GemPaperConfig, has_gaze: bool
    ) -> None:
        super().__init__()
        self.grid_size, self.loss_weights = layers.grid_size, config.loss
        self.use_cosine = config.classifier.cosine
        self.human_gaze = has_gaze and config.loss.gaze > 0
        self.projection = nn.Linear(layers.channels, len(word_vectors), bias=False)  # V
        learn_sigma = self.use_cosine and config.classifier.learn_sigma
        self.sigma = nn.Parameter(torch.tensor(config.classifier.sigma), requires_grad=learn_sigma)
        encoder = WordEncoder(
            word_vectors, config.words.hidden, layers.channels, 1, flatten_spectrum=False
        )
        self.queries: nn.Module = encoder
        self.transition = nn.Conv1d(len(word_vectors), config.loss.gaze_maps, 1)

    def embed(self, feature_map: FeatureMap) -> Tensor:
        projected: Tensor = self.projection(feature_map.pooled)
        return self.sigma * F.normalize(projected, dim=1) if self.use_cosine else projected

    def compute_attention(self, feature_map: FeatureMap) -> Tensor:
        """Return the attribute attention A(x) [B, K, N] of figure 2."""
        logits: Tensor = self.queries() @ feature_map.features.transpose(1, 2)
        return logits.softmax(2)

    def compute_gaze_logits(self, attention: Tensor) -> Tensor:
        """Return g(x) [B, D, N] before its sigmoid. Each attention map is scaled to a mean of 1."""
        logits: Tensor = self.transition(attention * self.grid_size**2)
        return logits

    def forward(self, feature_map: FeatureMap) -> HeadOutput:
        attention = self.compute_attention(feature_map)
        gaze_maps = self.compute_gaze_logits(attention).sigmoid() if self.human_gaze else attention
        gaze = gaze_maps.mean(1) + 1e-12
        return HeadOutput(self.embed(feature_map), gaze / gaze.sum(1, keepdim=True), attention)

    def compute_losses(
        self, feature_map: FeatureMap, classes: Tensor, labels: Tensor, gaze: Sequence[Tensor]
    ) -> Losses:
        """Return the weighted terms of Eq. 6, omitting those with a weight of 0.

        `classes` [S, K] holds φ(y). `gaze` holds each image's G(x), and is used only with
        `human_gaze`.
        """
        projected, weights = self.projection(feature_map.pooled), self.loss_weights
        if self.use_cosine:
            losses = {"classification": cosine_loss(projected, classes, labels, self.sigma)}
        else:
            losses = {"classification": F.cross_entropy(projected @ classes.T, labels)}
        if not (weights.distance or weights.mse or self.human_gaze):
            return losses
        attention = self.compute_attention(feature_map)
        if weights.distance:
            coordinates = feature_map.get_coordinates(self.grid_size)
            losses["distance"] = weights.distance * distance_loss(attention, coordinates)
        if weights.mse:
            losses["MSE"] = weights.mse * localization_loss(attention, classes[labels])
        if self.human_gaze:
            gaze_logits = self.compute_gaze_logits(attention)
            losses["gaze"] = weights.gaze * compute_gaze_loss(gaze_logits, gaze)
        return losses
