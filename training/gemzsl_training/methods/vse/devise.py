"""DeViSE (Frome et al., 2013): a linear map from a pretrained backbone's pooled features."""

from torch import Tensor

from gemzsl_training.engine.backbone_loader import BackboneWithLoader
from gemzsl_training.engine.loaders import BatchLoader
from gemzsl_training.methods.attribute_embedding.class_vectors import ClassVectors
from gemzsl_training.methods.attribute_embedding.model import EmbeddingHead, EmbeddingModel
from gemzsl_training.methods.attribute_embedding.training_setup import TrainingSetup
from gemzsl_training.methods.vse.config import MappingConfig
from gemzsl_training.methods.vse.mapping import SemanticMapping, fit_mapping
from gemzsl_training.models.finetune_backbone import FeatureMap, TrainableLayers
from gemzsl_training.validation.folds import Fold


class DeviseHead(EmbeddingHead):
    """Embeds the pooled features. It has no attention maps, so it implements only `embed`."""

    def __init__(self, mapping: SemanticMapping) -> None:
        super().__init__()
        self.mapping = mapping

    def embed(self, feature_map: FeatureMap) -> Tensor:
        embedding: Tensor = self.mapping(feature_map.pooled)
        return embedding


def extract_pooled_features(
    setup: TrainingSetup, layers: TrainableLayers, loader: BatchLoader, indices: Tensor
) -> Tensor:
    """Return h(x) [N, C] of the images at `indices`."""
    return setup.trainer.extract_features(layers, lambda x: [x.pooled], loader, indices)[0]


def train_devise(
    setup: TrainingSetup, fold: Fold, source: BackboneWithLoader, config: MappingConfig
) -> EmbeddingModel:
    """Fit the mapping to the vectors of `fold`'s seen classes. The backbone is not trained."""
    class_vectors = ClassVectors(setup.dataset, fold.seen_classes, "as-given")
    classes = class_vectors.encode_split(setup.dataset.seen).vectors[fold.seen_classes]
    layers = source.trainable_layers
    inputs = extract_pooled_features(setup, layers, source.loader, fold.train_indices)
    labels = fold.remap_labels(setup.labels[fold.train_indices])
    head = DeviseHead(fit_mapping(inputs, labels, classes, config, setup.seed))
    return EmbeddingModel(fold, class_vectors, layers, head.to(setup.trainer.distributed.device))
