"""Loads a pretrained backbone, and pairs its trainable layers with a data loader."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from gemzsl.artifacts.checksums import hash_file
from gemzsl_training.config.finetune import FinetuneBackboneConfig
from gemzsl_training.data.dataset import Sample
from gemzsl_training.engine.loaders import BatchLoader, ImageLoader
from gemzsl_training.engine.step_cache import StepCache
from gemzsl_training.engine.trainer import Trainer
from gemzsl_training.models.finetune_backbone import TrainableLayers, split_backbone


@dataclass(frozen=True)
class BackboneWithLoader:
    """A backbone's trainable layers, and the loader of their inputs.

    Folds share `trainable_layers`, so each must train a deep copy.
    """

    trainable_layers: TrainableLayers
    loader: BatchLoader
    cache: StepCache  # keyed on the images and the backbone


class PretrainedBackbone:
    """A backbone split into frozen and trainable layers. Each process loads its own."""

    def __init__(self, config: FinetuneBackboneConfig, trainer: Trainer, cache: StepCache) -> None:
        self.config = config
        with trainer.distributed.local_main_process_first():
            self.frozen_layers, self.trainable_layers = split_backbone(config)
        is_file = config.weights not in ("published", "random")
        checksum = is_file and hash_file(Path(config.weights))
        self._cache = cache.with_key(config, checksum, trainer.precision.dtype)

    def attach_loader(self, samples: Sequence[Sample], trainer: Trainer) -> BackboneWithLoader:
        """Create a loader of `samples`. With `config.cached`, run the frozen layers only once."""
        cache = self._cache.with_key([sample.get_cache_key() for sample in samples])
        image_loader = ImageLoader(samples, self.frozen_layers, self.config, trainer.precision)
        if not self.config.cached:
            return BackboneWithLoader(self.trainable_layers, image_loader, cache)
        with trainer.distributed.local_main_process_first():
            feature_loader = image_loader.cache_features(cache, trainer.distributed.device)
        return BackboneWithLoader(self.trainable_layers, feature_loader, cache)

    @property
    def model_card_fields(self) -> dict[str, str]:
        """The model card's row that describes the backbone."""
        name, last_frozen_layer = self.config.name, self.config.frozen_through
        tuning = f"fine-tuned after `{last_frozen_layer}`" if last_frozen_layer else "fine-tuned"
        return {"Backbone": f"`{name}` at {self.config.side} pixels, {tuning}"}
