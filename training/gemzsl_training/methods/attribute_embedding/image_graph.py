"""The exported image graphs. Both map `IMAGE_INPUT_NAMES` to the fields of `ImageOutputs`."""

import torch
from torch import Tensor, nn

from gemzsl_training.layers.gaze_head import CoarseGazeHead, scatter_to_grid
from gemzsl_training.layers.ood_scorer import MahalanobisScorer
from gemzsl_training.methods.attribute_embedding.model import EmbeddingModel
from gemzsl_training.models.finetune_backbone import FrozenLayers
from gemzsl_training.models.two_stage_encoder import TwoStageEncoder


class ImageHead(nn.Module):
    """The trained layers of an image graph: maps frozen features to the `ImageOutputs` fields."""

    def __init__(self, model: EmbeddingModel, ood_scorer: MahalanobisScorer) -> None:
        super().__init__()
        self.trainable_layers = model.trainable_layers
        self.head = model.head
        self.ood_scorer = ood_scorer

    def forward(self, region: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
        feature_map, grid_size = self.trainable_layers(*inputs), self.trainable_layers.grid_size
        embedding, gaze, maps = self.head(feature_map)
        cell_values = torch.cat([gaze[:, None], maps], 1).transpose(1, 2)
        grids = scatter_to_grid(cell_values, feature_map.positions, grid_size)
        grids = grids.transpose(1, 2).unflatten(2, (grid_size, grid_size))
        in_distribution_score = self.ood_scorer(feature_map.pooled)
        return embedding, grids[:, 0], grids[:, 1:], region, embedding, in_distribution_score


class FullImageGraph(nn.Module):
    """The image graph of a fine-tuned backbone. It always encodes the full image."""

    full_image_box: Tensor  # [4]

    def __init__(self, frozen_layers: FrozenLayers, head: ImageHead) -> None:
        super().__init__()
        self.frozen_layers = frozen_layers
        self.head = head
        self.register_buffer("full_image_box", torch.tensor([0.0, 0.0, 1.0, 1.0]))

    def forward(self, pixels: Tensor, size: Tensor, use_full_image: Tensor) -> tuple[Tensor, ...]:
        # Broadcasts the box to [B, 4], and keeps `use_full_image` an input of the exported graph.
        region = self.full_image_box + torch.zeros_like(use_full_image)[:, None]
        outputs: tuple[Tensor, ...] = self.head(region, self.frozen_layers(pixels, size, region))
        return outputs


class TwoStageGraph(nn.Module):
    """The image graph on the default recipe's frozen encoder. Its coarse pass predicts the gaze."""

    def __init__(
        self, encoder: TwoStageEncoder, gaze_head: CoarseGazeHead, head: ImageHead
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.gaze_head = gaze_head
        self.head = head

    def forward(self, pixels: Tensor, size: Tensor, use_full_image: Tensor) -> tuple[Tensor, ...]:
        gaze_logits = self.gaze_head(self.encoder.run_coarse_pass(pixels, size))
        region = self.encoder.select_region(gaze_logits, size, use_full_image)
        embedding, _, *other_outputs = self.head(region, *self.encoder(pixels, size, region))
        return embedding, gaze_logits.flatten(1).softmax(1).view_as(gaze_logits), *other_outputs
