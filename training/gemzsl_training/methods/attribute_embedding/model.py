"""The model type of GEM-ZSL and VSE, which both embed images in attribute space."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor, nn

from gemzsl_training.methods.attribute_embedding.class_vectors import ClassVectors
from gemzsl_training.models.finetune_backbone import FeatureMap, TrainableLayers
from gemzsl_training.validation.folds import Fold


class HeadOutput(NamedTuple):
    """A head's outputs for B images of N cells, with K attributes and P parts."""

    embedding: Tensor  # [B, K] its dot product with φ(y) is the score of class y
    gaze: Tensor  # [B, N] sums to 1
    maps: Tensor  # [B, K + P, N] attribute maps, then part maps; each sums to 1


class EmbeddingHead(nn.Module):
    """Base class of the heads that map a `FeatureMap` to a `HeadOutput`."""

    def embed(self, feature_map: FeatureMap) -> Tensor:
        """Return the embedding [B, K] without computing the maps."""
        raise NotImplementedError


@dataclass(frozen=True)
class EmbeddingModel:
    """The modules trained on one fold's seen classes."""

    fold: Fold
    class_vectors: ClassVectors
    trainable_layers: TrainableLayers
    head: EmbeddingHead
