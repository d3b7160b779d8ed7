"""Trains VSE on the default recipe's frozen backbone, and shares its cached crop features."""

import torch
from torch import Tensor, nn

from gemzsl_training.context import TrainedModel, TrainingContext
from gemzsl_training.engine.amp import MixedPrecision
from gemzsl_training.engine.backbone_loader import BackboneWithLoader
from gemzsl_training.engine.distributed import DistributedContext
from gemzsl_training.engine.head_trainer import apply_channel_dropout
from gemzsl_training.engine.loaders import CachedFeatureLoader
from gemzsl_training.engine.trainer import Trainer
from gemzsl_training.features.pipeline import extract_features
from gemzsl_training.methods.attribute_embedding.build import build_trained_model
from gemzsl_training.methods.attribute_embedding.image_graph import TwoStageGraph
from gemzsl_training.methods.attribute_embedding.training_setup import TrainingSetup
from gemzsl_training.methods.vse.config import AdapterConfig, VseConfig
from gemzsl_training.methods.vse.semantic import get_part_names, train_semantic_model
from gemzsl_training.models.finetune_backbone import FeatureMap, TrainableLayers
from gemzsl_training.validation.folds import create_full_fold


class Adapter(TrainableLayers):
    """Computes E(x) from `CropFeatures`: a projection of each patch plus one of the class token."""

    def __init__(self, input_channels: int, grid_size: int, config: AdapterConfig) -> None:
        super().__init__()
        self.grid_size, self.channels, self.config = grid_size, config.channels, config
        self.patch_projection = nn.Linear(input_channels, config.channels, bias=False)
        self.token_projection = nn.Linear(input_channels, config.channels, bias=False)

    def forward(self, class_token: Tensor, patches: Tensor, positions: Tensor) -> FeatureMap:
        patches, context = patches.float(), class_token[:, None] * self.config.context
        if self.training:
            patches = apply_channel_dropout(patches, self.config.dropout)
            context = apply_channel_dropout(context, self.config.dropout)
        features = self.patch_projection(patches) + self.token_projection(context)
        return FeatureMap(features.float(), positions, class_token)


def train_vse(context: TrainingContext[VseConfig]) -> TrainedModel:
    """Extract the frozen features, train an adapter and a VSE head per fold, and calibrate."""
    config, device, features = context.config, context.device, extract_features(context)
    trainer = Trainer(DistributedContext(device), MixedPrecision(device, config.train.precision))
    folds = [*features.folds, create_full_fold(features.labels)]
    setup = TrainingSetup(context.dataset, features.labels, folds, trainer, config.seed)
    torch.manual_seed(config.seed)
    adapter = Adapter(features.encoder.backbone.width, features.encoder.grid_size, config.adapter)
    loader = CachedFeatureLoader(features.views)
    source = BackboneWithLoader(adapter, loader, features.cache.with_key(config.adapter))
    return build_trained_model(
        [train_semantic_model(setup, fold, source, config, "centred-roots") for fold in folds],
        setup,
        loader,
        config.validation,
        lambda image_head: TwoStageGraph(features.encoder, features.coarse_head, image_head),
        features.model_card_fields,
        method="VSE on a frozen backbone",
        input_size=config.backbone.input_side,
        human_gaze=features.human_gaze,
        pretrained_weights=[features.pretrained_weights],
        parts=get_part_names(config.parts.count),
    )
