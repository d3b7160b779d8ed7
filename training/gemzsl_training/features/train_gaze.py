"""Trains the coarse gaze head and the attention transition on gaze density maps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from gemzsl_training.config.encoder import CoarsePassConfig, TransitionConfig
from gemzsl_training.config.recipe import OptimizerConfig
from gemzsl_training.engine.amp import autocast_bf16
from gemzsl_training.engine.head_trainer import apply_channel_dropout, run_training_loop
from gemzsl_training.engine.step_cache import StepCache, Tensors
from gemzsl_training.layers.attribute_attention import AttributeAttention
from gemzsl_training.layers.gaze_head import AttentionTransition, CoarseGazeHead, gaze_loss
from gemzsl_training.models.two_stage_encoder import CropFeatures, TwoStageEncoder
from gemzsl_training.validation.folds import Fold

# A step's name seeds its RNG: renaming it changes the trained weights.
_GAZE_STEP = "gaze"
_FOLD_GAZE_STEP = "gaze, fold {number} of {count}"
_TRANSITION_STEP = "transition"

_INFERENCE_BATCH_SIZE = 256


@dataclass(frozen=True)
class GazeTrainer:
    """Trains on the images whose `density` [N, G, G] is not all zeros."""

    density: Tensor
    encoder: TwoStageEncoder
    config: CoarsePassConfig
    device: torch.device

    def fit_coarse_head(
        self, cache: StepCache, patches: Tensor, folds: Sequence[Fold], labels: Tensor
    ) -> tuple[CoarseGazeHead, Tensor]:
        """Return the head trained on all images, and each image's out-of-fold logits [N, G, G].

        In-sample crops would be more accurate than served ones, and would bias later steps.
        """
        channels, grid_size = self.encoder.backbone.width, self.encoder.coarse_grid_size
        create_head = partial(CoarseGazeHead, channels, grid_size, self.config.width)

        def predict_gaze(head: nn.Module, rows: Tensor) -> Any:
            inputs = patches[rows].to(self.device).float()
            return head(apply_channel_dropout(inputs, self.config.dropout))

        def fit_head(name: str, mask: Tensor | bool = True) -> CoarseGazeHead:
            return self._fit_head(cache, self.config, create_head, predict_gaze, name, mask)

        logits = torch.empty_like(self.density)
        for number, fold in enumerate(folds, 1):
            is_held_out = torch.isin(labels, fold.unseen_classes)
            head = fit_head(_FOLD_GAZE_STEP.format(number=number, count=len(folds)), ~is_held_out)
            with torch.no_grad():
                for rows in is_held_out.nonzero()[:, 0].split(_INFERENCE_BATCH_SIZE):
                    logits[rows] = head(patches[rows].float())
        return fit_head(_GAZE_STEP), logits

    def fit_transition(
        self,
        cache: StepCache,
        config: TransitionConfig,
        attention: AttributeAttention,
        crops: CropFeatures,
        grid_size: int,
        coarse_logits: Tensor,
        regions: Tensor,
    ) -> AttentionTransition:
        """Train the refinement of `coarse_logits` by the `attention` over `crops`."""
        inputs = crops.patches, crops.positions, coarse_logits, regions
        bin_count, channels = attention.offsets.shape[1], crops.patches.shape[2]
        width, gaze_size = config.width, self.encoder.gaze_size
        create_head = partial(AttentionTransition, bin_count, channels, grid_size, width, gaze_size)

        def predict_gaze(head: nn.Module, rows: Tensor) -> Any:
            patches, positions, logits, region = (x[rows].to(self.device) for x in inputs)
            with autocast_bf16(self.device):
                maps = attention(patches.float()).attention
            patches = apply_channel_dropout(patches.float(), self.config.dropout)
            return head(logits, maps, patches, positions, region)

        attention.to(self.device)
        cache = cache.with_key(config)
        head = self._fit_head(cache, config, create_head, predict_gaze, _TRANSITION_STEP)
        attention.cpu()
        return head

    def _fit_head[Head: nn.Module](
        self,
        cache: StepCache,
        config: OptimizerConfig,
        create_head: Callable[[], Head],
        predict_gaze: Callable[[nn.Module, Tensor], Tensor],
        step_name: str,
        train_mask: Tensor | bool = True,
    ) -> Head:
        """Return a head on the CPU with the step's cached weights, and train those if missing."""

        def train_head() -> Tensors:
            head = create_head().to(self.device)

            def compute_loss(rows: Tensor) -> Tensor:
                return gaze_loss(predict_gaze(head, rows), self.density[rows].to(self.device))

            rows = ((self.density.sum((1, 2)) > 0) & train_mask).nonzero()[:, 0]
            title = f"Training {step_name}"
            run_training_loop(head.parameters(), compute_loss, rows, config, title)
            return head.state_dict()

        head = create_head()
        cache.load_state(head, cache.get_or_compute(step_name, train_head))
        return head
