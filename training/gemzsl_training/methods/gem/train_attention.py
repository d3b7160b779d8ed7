"""Trains the word encoder and the attribute attention on cached patch tokens."""

import numpy as np
import torch
from torch import Tensor, nn

from gemzsl_training.context import TrainingContext
from gemzsl_training.engine.amp import autocast_bf16
from gemzsl_training.engine.head_trainer import apply_channel_dropout, run_training_loop
from gemzsl_training.engine.step_cache import Tensors
from gemzsl_training.features.pipeline import ExtractedFeatures
from gemzsl_training.features.word_vectors import get_bin_word_vectors
from gemzsl_training.layers.attribute_attention import (
    WordEncoder,
    apply_attention,
    cosine_loss,
    distance_loss,
    localization_loss,
    part_loss,
)
from gemzsl_training.layers.attribute_bins import AttributeBins
from gemzsl_training.layers.attribute_groups import AttributeGroups
from gemzsl_training.layers.crop_resize import get_cell_centers
from gemzsl_training.methods.gem.config import GemConfig
from gemzsl_training.methods.gem.model import TRAIT_TARGET_EXPONENT
from gemzsl_training.validation.folds import Fold

_FOREGROUND_EDGE_WIDTH = 0.06  # as a fraction of the kept patches


class AttentionTrainer:
    """Trains one crop branch's attention on V views of N images. `cache` is keyed on its inputs."""

    def __init__(
        self, context: TrainingContext[GemConfig], features: ExtractedFeatures, bins: AttributeBins
    ) -> None:
        dataset, config = context.dataset, context.config.attention
        self._config, self._features, self._device = config, features, context.device
        self.table, self.groups = bins.encode_split(dataset.seen), AttributeGroups(bins)  # [C, K]
        self._words = get_bin_word_vectors(dataset, bins, config.text_encoder, context.cache)
        points = torch.from_numpy(np.stack([sample.parts for sample in features.samples]))
        start, stop = features.regions[:, :, None, :2], features.regions[:, :, None, 2:]
        # [V, N, P, 2] the part locations as fractions of the crop; NaN where not visible
        self._part_points = (points / features.sizes[:, None] - start) / (stop - start)
        part_mask, foreground_fraction = dataset.attribute_parts, 0.0
        if part_mask is None:
            part_mask = np.zeros((len(dataset.vocabulary), points.shape[1]), bool)
            foreground_fraction = config.subject_share
        self._part_mask = torch.from_numpy(part_mask).float()[bins.attribute_indices]  # [K, P]
        self._foreground_mask = _compute_foreground_mask(features, foreground_fraction)
        tensors = self.table, self._words, self._part_points, self._part_mask
        arrays = *(tensor.numpy() for tensor in tensors), bins.group_indices, bins.is_exact
        self.cache = features.cache.with_key(config, *arrays, len(features.views))

    def fit(self, fold: Fold, title: str) -> Tensors:
        """Minimize Eq. 6 with the attribute scores as features; return the attention weights."""
        config, device, groups = self._config, self._device, self.groups
        views, grid_size = self._features.views, self._features.encoder.grid_size
        table, labels = self.table[fold.seen_classes], fold.remap_labels(self._features.labels)
        class_vectors = (table.sqrt() - table.sqrt().mean(0)).to(device)
        traits = groups.sharpen(table, TRAIT_TARGET_EXPONENT).to(device)
        table, part_mask = table.to(device), self._part_mask.to(device)
        foreground_mask = self._foreground_mask.to(device)
        encoder = WordEncoder(self._words, config.hidden, views[0].token.shape[1]).to(device)
        offsets = nn.Parameter(torch.zeros(2, table.shape[1], device=device))

        def compute_loss(rows: Tensor) -> Tensor:
            view = int(torch.randint(len(views), ()))
            fields = views[view].patches, views[view].positions, self._part_points[view], labels
            patches, positions, points, targets = (field[rows].to(device) for field in fields)
            with autocast_bf16(device):
                patches = apply_channel_dropout(patches.float(), config.dropout)
                output = apply_attention(encoder(), offsets, patches)
            centers = torch.stack([positions % grid_size, positions // grid_size], 2) + 0.5
            squared_distances = (points[:, :, None] * grid_size - centers[:, None]).square().sum(3)
            proximity = (part_mask @ (-squared_distances / 2).exp().nan_to_num()).clamp(max=1)
            proximity = torch.where(part_mask.any(1, keepdim=True), proximity, foreground_mask)
            trait_loss = -(groups.log_softmax(output.trait_logits) * traits[targets]).sum(1).mean()
            return (
                cosine_loss(output.scores, class_vectors, targets, config.sigma)
                + config.distance_weight * distance_loss(output.attention, centers / grid_size)
                + config.localisation_weight * localization_loss(output.logits, table[targets])
                + config.part_weight * part_loss(output.attention, proximity)
                + config.trait_weight * trait_loss / groups.group_count
            )

        groups.to(device)
        parameters = [*encoder.parameters(), offsets]
        run_training_loop(parameters, compute_loss, fold.train_indices, config, title)
        groups.cpu()
        return {"vectors": encoder(), "offsets": offsets}


def _compute_foreground_mask(features: ExtractedFeatures, fraction: float) -> Tensor:
    """Return a soft mask [M] of the top `fraction` of patches, for attributes that have no part.

    The last pruning stage sorts the patches by descending attention.
    """
    ranks = get_cell_centers(features.views[0].positions.shape[1])
    if fraction and features.encoder.use_crop and features.encoder.pruners:
        return ((fraction - ranks) / _FOREGROUND_EDGE_WIDTH).sigmoid()
    return torch.zeros_like(ranks)
