"""Fine-tunes a backbone on each fold and builds the exportable model, for GEM-ZSL and VSE."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gemzsl_training.config.finetune import PaperConfig
from gemzsl_training.context import TrainedModel, TrainingContext
from gemzsl_training.engine.backbone_loader import BackboneWithLoader, PretrainedBackbone
from gemzsl_training.engine.loaders import BatchLoader
from gemzsl_training.methods.attribute_embedding.build import build_trained_model
from gemzsl_training.methods.attribute_embedding.image_graph import FullImageGraph
from gemzsl_training.methods.attribute_embedding.model import EmbeddingModel
from gemzsl_training.methods.attribute_embedding.training_setup import TrainingSetup
from gemzsl_training.validation.folds import Fold


@dataclass(frozen=True)
class FinetuneResult:
    """One trained model per fold, the last of which is the final model. Exists on rank 0 only."""

    config: PaperConfig
    setup: TrainingSetup
    backbone: PretrainedBackbone
    train_loader: BatchLoader
    models: list[EmbeddingModel]

    def build_model(self, gaze_description: str, **model_fields: Any) -> TrainedModel:
        """Calibrate, and build the graphs to export. `model_fields` go to `TrainedModel`."""
        return build_trained_model(
            self.models,
            self.setup,
            self.train_loader,
            self.config.validation,
            lambda image_head: FullImageGraph(self.backbone.frozen_layers, image_head),
            self.backbone.model_card_fields | {"Gaze": gaze_description},
            input_size=self.config.backbone.input_side,
            **model_fields,
        )


def finetune_folds(
    context: TrainingContext[PaperConfig],
    setup: TrainingSetup,
    train_fold: Callable[[TrainingSetup, Fold, BackboneWithLoader], EmbeddingModel],
) -> FinetuneResult | None:
    """Load the backbone and call `train_fold` for each fold. Return None on all ranks but 0."""
    backbone = PretrainedBackbone(context.config.backbone, setup.trainer, context.cache)
    source = backbone.attach_loader(setup.dataset.seen.train, setup.trainer)
    models = [train_fold(setup, fold, source) for fold in setup.folds]
    if not setup.trainer.distributed.is_main_process:
        return None
    setup = setup.to_single_process()
    return FinetuneResult(context.config, setup, backbone, source.loader, models)
