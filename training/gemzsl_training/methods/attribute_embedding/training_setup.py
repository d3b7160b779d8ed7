"""The data, folds and trainer that all networks of a training run share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gemzsl_training.config.finetune import PaperConfig
from gemzsl_training.context import TrainingContext
from gemzsl_training.data.dataset import Dataset
from gemzsl_training.engine.amp import MixedPrecision
from gemzsl_training.engine.distributed import DistributedContext, init_distributed
from gemzsl_training.engine.trainer import Trainer
from gemzsl_training.validation.folds import Fold, create_class_folds, create_full_fold

# Part of a `TrainingPlan` title, which seeds the RNG: changing it changes the trained weights.
_FOLD_SUFFIX = ", fold {number}"


@dataclass(frozen=True)
class TrainingSetup:
    """The seen classes' training data and its folds. The last fold trains the final model."""

    dataset: Dataset
    labels: Tensor  # [N] of `dataset.seen.train`
    folds: list[Fold]
    trainer: Trainer
    seed: int

    def format_title(self, title: str, fold: Fold) -> str:
        """Return the `TrainingPlan` title for `fold`. A validation fold gets its number added."""
        number = [candidate is fold for candidate in self.folds].index(True) + 1
        return title if number == len(self.folds) else title + _FOLD_SUFFIX.format(number=number)

    def get_cache_key(self, fold: Fold) -> tuple[object, ...]:
        """Return the cache key inputs of `fold`'s training, other than the image files."""
        return self.seed, self.labels.numpy(), fold.train_indices.numpy()

    def to_single_process(self) -> TrainingSetup:
        """Return a copy that uses no collective operations, for rank 0's work after training."""
        distributed = DistributedContext(self.trainer.distributed.device)
        return replace(self, trainer=replace(self.trainer, distributed=distributed))


@contextmanager
def create_training_setup(context: TrainingContext[PaperConfig]) -> Iterator[TrainingSetup]:
    """Create the folds and join the process group, if any. The setup contains no test data."""
    config, dataset = context.config, context.dataset.without_test_data()
    labels = torch.tensor([sample.label for sample in dataset.seen.train])
    class_folds = create_class_folds(labels, config.validation.folds, config.seed)
    folds = [*class_folds[: config.validation.runs], create_full_fold(labels)]
    with init_distributed(context.device) as distributed:
        trainer = Trainer(distributed, MixedPrecision(distributed.device, config.train.precision))
        yield TrainingSetup(dataset, labels, folds, trainer, config.seed)
