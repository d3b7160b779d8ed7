"""A single-process AdamW loop for small heads on cached features.

It has no checkpoints or gradient scaling. For those, and for DDP, see `trainer.py`.
"""

import math
from collections.abc import Callable, Iterable

import torch
from torch import Tensor
from torch.optim.lr_scheduler import OneCycleLR

from gemzsl._internal.progress import track_progress
from gemzsl.errors import ErrorCode, InvalidInputError
from gemzsl_training.config.recipe import OptimizerConfig

_WARMUP_FRACTION = 0.2
_SCHEDULE_PADDING_STEPS = 8  # keeps the one-cycle schedule valid for a run of very few steps


def run_training_loop(
    parameters: Iterable[Tensor],
    compute_loss: Callable[[Tensor], Tensor],
    indices: Tensor,
    config: OptimizerConfig,
    title: str,
) -> None:
    """Minimize `compute_loss` over shuffled batches of `indices`, with a one-cycle learning rate.

    Batches are drawn from the global RNG. `title` labels the progress bar and errors.
    Raise `InvalidInputError` if a loss or a final parameter is NaN or infinite.
    """
    if not len(indices):
        return
    epochs = max(config.epochs, config.least_steps // math.ceil(len(indices) / config.batch))
    batches: list[Tensor] = []
    for _ in range(epochs):
        batches += indices[torch.randperm(len(indices))].split(config.batch)
    parameters, lr = list(parameters), config.learning_rate
    optimizer = torch.optim.AdamW(parameters, lr, weight_decay=config.weight_decay, fused=True)
    total_steps = len(batches) + _SCHEDULE_PADDING_STEPS
    scheduler = OneCycleLR(optimizer, lr, total_steps, pct_start=_WARMUP_FRACTION)
    for batch in track_progress(batches, title, len(batches)):
        optimizer.zero_grad()
        loss = compute_loss(batch)
        loss.backward()
        if not loss.isfinite():
            raise _build_divergence_error(title, f"the loss is {loss.item()}", lr)
        optimizer.step()
        scheduler.step()
    if not all(parameter.isfinite().all() for parameter in parameters):
        raise _build_divergence_error(title, "a parameter is not finite", lr)


def _build_divergence_error(title: str, cause: str, learning_rate: float) -> InvalidInputError:
    detail = f"{title}: {cause}. Reduce this step's learning_rate (now {learning_rate:g})."
    return InvalidInputError(ErrorCode.TRAINING_DIVERGED, detail)


def apply_channel_dropout(patches: Tensor, probability: float) -> Tensor:
    """Apply inverted dropout to `patches` [B, N, C], with one channel mask per image."""
    keep_mask = torch.rand(len(patches), 1, patches.shape[2], device=patches.device) >= probability
    return patches * (keep_mask / (1 - probability))
