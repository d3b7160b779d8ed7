"""The training loop for a backbone and its head, with DDP, AMP and a checkpoint per epoch.

Small heads on cached features use the simpler loop in `head_trainer.py`.
"""

import logging
import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from gemzsl._internal.atomic_write import write_atomically
from gemzsl._internal.progress import track_progress
from gemzsl.errors import ErrorCode, InvalidInputError
from gemzsl_training.config.recipe import build_recipe_error
from gemzsl_training.engine.amp import MixedPrecision
from gemzsl_training.engine.distributed import DistributedContext
from gemzsl_training.engine.loaders import Batch, BatchLoader, create_inference_batches
from gemzsl_training.engine.step_cache import StepCache
from gemzsl_training.models.finetune_backbone import FeatureMap, TrainableLayers

Losses = dict[str, Tensor]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OptimizerPhase:
    """One pass over the data with one optimizer.

    `compute_losses` returns named, weighted means over the batch, whose sum is minimized.
    """

    optimizer: torch.optim.Optimizer
    compute_losses: Callable[[FeatureMap, Batch], Losses]
    train_backbone: bool = True


@dataclass(frozen=True)
class TrainingPlan:
    """A training schedule: each epoch runs each phase over newly sampled batches.

    The RNG is seeded from `title`, `seed` and the epoch alone, so the runs of an ablation get the
    same batches. Changing a title therefore changes the trained weights.
    """

    title: str
    seed: int
    epochs: int
    phases: Sequence[OptimizerPhase]
    sample_batches: Callable[[torch.Generator], list[Tensor]]


class Network[Head: nn.Module](nn.Module):
    """A backbone's trainable layers and a head. `forward` returns the losses, for DDP to wrap."""

    def __init__(self, trainable_layers: TrainableLayers, head: Head) -> None:
        super().__init__()
        self.trainable_layers = trainable_layers
        self.head = head

    def forward(
        self, inputs: list[Tensor], batch: Batch, phase: OptimizerPhase, autocast: torch.autocast
    ) -> Losses:
        with autocast, torch.set_grad_enabled(phase.train_backbone):
            feature_map = self.trainable_layers(*inputs)
        return phase.compute_losses(feature_map, batch)


@dataclass(frozen=True)
class Trainer:
    """Trains networks and extracts features, on one process or several.

    Each batch is sharded across the ranks, so the batch size does not depend on the world size.
    """

    distributed: DistributedContext
    precision: MixedPrecision

    def train(
        self, network: Network[Any], plan: TrainingPlan, loader: BatchLoader, cache: StepCache
    ) -> None:
        """Train `network` in place, resuming from the checkpoint in `cache` if there is one.

        Each epoch has its own seed, so a resumed run ends with the same weights as an
        uninterrupted one. Raise `InvalidInputError` if a loss is NaN or infinite.
        """
        path = cache.with_key(plan.title).directory / "checkpoint.pt"
        network.to(self.distributed.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        grad_scaler = self.precision.create_grad_scaler()
        components: list[Any] = [network, grad_scaler, *(phase.optimizer for phase in plan.phases)]
        last_epoch = self._load_checkpoint(path, components)
        if 0 < last_epoch < plan.epochs:
            log.info("%s: resuming after epoch %d.", plan.title, last_epoch)
        model: nn.Module = network
        if self.distributed.world_size > 1:
            model = DistributedDataParallel(network, find_unused_parameters=True)
        for epoch in range(last_epoch + 1, plan.epochs + 1):
            seed = zlib.crc32(f"{plan.title} {plan.seed} {epoch}".encode())
            generator = torch.Generator().manual_seed(seed)
            torch.manual_seed(seed + self.distributed.rank)
            title = f"{plan.title}, epoch {epoch} of {plan.epochs}"
            losses: dict[str, float] = {}
            for phase in plan.phases:
                network.train().trainable_layers.train(phase.train_backbone)
                sampled = plan.sample_batches(generator)
                batches = [loader.sample_augmentations(indices, generator) for indices in sampled]
                losses |= self._run_phase(model, phase, grad_scaler, loader, batches, title)
            summary = ", ".join(f"{name} {value:.4g}" for name, value in losses.items())
            log.info("%s: %s.", title, summary)
            if self.distributed.is_main_process:
                _save_checkpoint(path, epoch, components if epoch < plan.epochs else [network])
        # Batch norm statistics differ between ranks, so every rank loads those of rank 0.
        self._load_checkpoint(path, [network])
        network.eval()

    @torch.no_grad()
    def extract_features(
        self,
        layers: TrainableLayers,
        compute_outputs: Callable[[FeatureMap], Sequence[Tensor]],
        loader: BatchLoader,
        indices: Tensor,
    ) -> list[Tensor]:
        """Apply `layers` and then `compute_outputs` to the unaugmented images at `indices`.

        Return each output concatenated over all ranks, on the CPU and in the order of `indices`.
        """
        layers.to(self.distributed.device).eval()
        batches = create_inference_batches(self.distributed.shard_batch(indices))
        input_batches = loader.iter_inputs(batches, self.distributed.device)
        local_outputs = []
        for inputs in track_progress(input_batches, "Extracting features", len(batches)):
            with self.precision.autocast():
                feature_map = layers(*inputs)
            local_outputs.append([output.cpu() for output in compute_outputs(feature_map)])
        outputs = chain.from_iterable(self.distributed.all_gather(local_outputs))
        return [torch.cat(chunks) for chunks in zip(*outputs, strict=True)]

    def _run_phase(
        self,
        model: nn.Module,
        phase: OptimizerPhase,
        grad_scaler: torch.GradScaler,
        loader: BatchLoader,
        batches: list[Batch],
        title: str,
    ) -> dict[str, float]:
        """Run one optimizer step per batch. Return each loss averaged over batches and ranks."""
        distributed, world_size = self.distributed, self.distributed.world_size
        if (min_size := min(len(batch.indices) for batch in batches)) < world_size:
            problem = f"the batch size must be at least WORLD_SIZE={world_size}, got {min_size}"
            raise build_recipe_error(problem)
        shards = [Batch(*map(distributed.shard_batch, batch)) for batch in batches]
        steps = zip(batches, shards, loader.iter_inputs(shards, distributed.device), strict=True)
        items = track_progress(steps, title, len(batches)) if distributed.is_main_process else steps
        loss_sums = torch.zeros((), device=distributed.device)
        for batch, shard, inputs in items:
            model.zero_grad()
            losses = model(inputs, shard, phase, self.precision.autocast())
            terms = torch.stack(list(losses.values())) * (len(shard.indices) / len(batch.indices))
            grad_scaler.scale(terms.sum() * world_size).backward()  # DDP averages the gradients.
            grad_scaler.step(phase.optimizer)
            grad_scaler.update()
            loss_sums = loss_sums + terms.detach()
        means = torch.stack(distributed.all_gather(loss_sums.cpu())).sum(0) / len(batches)
        mean_losses = dict(zip(losses, means.tolist(), strict=True))
        for name, value in mean_losses.items():
            if not math.isfinite(value):
                detail = f"{title}: loss {name!r} is {value}. Reduce train.learning_rate."
                raise InvalidInputError(ErrorCode.TRAINING_DIVERGED, detail)
        return mean_losses

    def _load_checkpoint(self, path: Path, components: Sequence[Any]) -> int:
        """Load rank 0's checkpoint into `components` on every rank. Return its epoch, or 0."""
        checkpoint: tuple[int, list[Any]] = 0, []
        if self.distributed.is_main_process and path.is_file():
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        epoch, states = self.distributed.all_gather(checkpoint)[0]
        for component, state in zip(components, states, strict=False):
            component.load_state_dict(state)
        return epoch


def _save_checkpoint(path: Path, epoch: int, components: Sequence[Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # torch.save derives an archive name from a path, and rejects one that starts with a dot.
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        torch.save((epoch, [component.state_dict() for component in components]), file)
