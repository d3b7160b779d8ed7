"""The two-stage encoder: a coarse pass over the full image, then a crop with token pruning."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from gemzsl_training.config.encoder import EncoderConfig
from gemzsl_training.layers.crop_resize import CropResize, get_cell_centers
from gemzsl_training.layers.gaze_head import CELLS_PER_PATCH
from gemzsl_training.models.vit_backbone import VitBackbone

_PRUNER_RIDGE = 10


class CropFeatures(NamedTuple):
    """The backbone's features of B crops."""

    token: Tensor  # [B, C] the class token
    patches: Tensor  # [B, N, C] the kept patch tokens, at the input of the last block
    positions: Tensor  # [B, N] their row-major indices on the crop's grid


class TokenPruner(nn.Module):
    """A linear estimate of the last block's class-token attention on each patch."""

    def __init__(self, channels: int, grid_size: int) -> None:
        super().__init__()
        self.weight: Tensor = nn.Buffer(torch.zeros(channels))
        self.position_bias: Tensor = nn.Buffer(torch.zeros(grid_size * grid_size))

    def forward(self, patches: Tensor, positions: Tensor) -> Tensor:
        return (patches * self.weight).sum(2) + self.position_bias[positions]

    def fit(self, patches: Tensor, attention: Tensor) -> None:
        """Fit a ridge regression of `attention` [B, N] on the unpruned `patches` [B, N, C]."""
        count = patches.shape[1]
        one_hot_positions = torch.eye(count, device=patches.device).repeat(len(patches), 1)
        inputs = torch.cat([patches.flatten(0, 1), one_hot_positions], 1)
        target = (attention * count).sqrt().flatten()
        gram = inputs.T @ inputs + _PRUNER_RIDGE * torch.eye(inputs.shape[1], device=patches.device)
        solution = torch.linalg.solve(gram, inputs.T @ target)
        self.weight, self.position_bias = solution[:-count].clone(), solution[-count:].clone()


class TwoStageEncoder(nn.Module):
    """The frozen part of the image graph. `pixels` and `size` are that graph's inputs.

    Without `use_crop`, every crop box is the full image. `gaze_sharpness` multiplies the gaze
    logits before the crop box is computed.
    """

    def __init__(
        self, backbone: VitBackbone, config: EncoderConfig, *, use_crop: bool, gaze_sharpness: float
    ) -> None:
        super().__init__()
        self.backbone, self.config = backbone, config.look
        self.use_crop, self.gaze_sharpness = use_crop, gaze_sharpness
        self.coarse_block_count = config.glance.blocks
        self.coarse_grid_size = config.glance.side // backbone.patch_size
        self.gaze_size = self.coarse_grid_size * CELLS_PER_PATCH
        self.grid_size = config.look.side // backbone.patch_size
        self.coarse_resize = CropResize(config.backbone.input_side, config.glance.side)
        self.crop_resize = CropResize(config.backbone.input_side, config.look.side)
        self.pruners = nn.ModuleList(
            TokenPruner(backbone.width, self.grid_size) for _ in config.look.keep
        )
        self.full_image_box = nn.Buffer(torch.tensor([[0.0, 0.0, 1.0, 1.0]]))
        self.cell_centers = nn.Buffer(get_cell_centers(self.gaze_size))
        self.all_positions = nn.Buffer(torch.arange(self.grid_size**2)[None])

    def run_coarse_pass(self, pixels: Tensor, size: Tensor) -> Tensor:
        """Return the full image's patch tokens [B, M * M, C] after `coarse_block_count` blocks."""
        x = self._embed_region(self.coarse_resize, pixels, size, self.full_image_box)
        return self.backbone.get_patch_tokens(self.backbone(x, 0, self.coarse_block_count))

    def predict_crop_box(self, gaze_logits: Tensor, size: Tensor) -> Tensor:
        """Return a square around the gaze, clipped to the image: [B, 4] in fractions of `size`."""
        gaze = (self.gaze_sharpness * gaze_logits).flatten(1).softmax(1).view_as(gaze_logits)
        marginals = torch.stack([gaze.sum(1), gaze.sum(2)], 1)
        mean = (marginals * self.cell_centers).sum(2)
        std = (marginals * (self.cell_centers - mean[:, :, None]).square()).sum(2).sqrt()
        radius = (std * self.config.reach).clamp(min=self.config.least_reach)
        radius = (radius * size).amax(1, keepdim=True) / size
        radius = radius.clamp(0 if self.use_crop else 0.5, 0.5)
        center = torch.minimum(torch.maximum(mean, radius), 1 - radius)
        return torch.cat([center - radius, center + radius], 1)

    def select_region(self, gaze_logits: Tensor, size: Tensor, use_full_image: Tensor) -> Tensor:
        """Return the predicted crop box, or the full image where `use_full_image` [B] is 1."""
        # A runtime's summation order depends on the batch size, and the rounding that follows
        # would amplify a last-bit difference. float64 keeps that difference out of the box.
        box = self.predict_crop_box(gaze_logits.double(), size.double()).float()
        return torch.where(use_full_image[:, None] > 0, self.full_image_box, box)

    def forward(self, pixels: Tensor, size: Tensor, region: Tensor) -> CropFeatures:
        """Encode `region`, pruning background tokens between blocks."""
        backbone, prefix_count, start = self.backbone, self.backbone.prefix_token_count, 0
        x = self._embed_region(self.crop_resize, pixels, size, region)
        positions = self.all_positions.expand(pixels.shape[0], -1)
        stages = zip(self.config.prune_after, self.config.keep, self.pruners, strict=True)
        for stop, keep_count, pruner in stages:
            x, start = backbone(x, start, stop), stop
            kept = pruner(backbone.get_patch_tokens(x), positions).topk(keep_count, dim=1).indices
            positions = positions.gather(1, kept)
            patches = x.gather(1, (kept + prefix_count)[:, :, None].expand(-1, -1, backbone.width))
            x = torch.cat([x[:, :prefix_count], patches], 1)
        x = backbone(x, start, backbone.depth - 1)
        token = backbone.compute_class_token(x)
        return CropFeatures(token, backbone.get_patch_tokens(x), positions)

    def forward_unpruned(self, pixels: Tensor, size: Tensor, region: Tensor) -> list[Tensor]:
        """Return each pruner's input patches, then the class token, then its attention."""
        backbone, start, stages = self.backbone, 0, []
        x = self._embed_region(self.crop_resize, pixels, size, region)
        for stop in self.config.prune_after:
            x, start = backbone(x, start, stop), stop
            stages.append(backbone.get_patch_tokens(x))
        x = backbone(x, start, backbone.depth - 1)
        return [*stages, backbone.compute_class_token(x), backbone.compute_class_attention(x)]

    def _embed_region(self, crop: CropResize, pixels: Tensor, size: Tensor, box: Tensor) -> Tensor:
        crops = crop(pixels, size, box, use_integer_matmul=self.backbone.precision == "int8")
        return self.backbone.embed(crops, crop.output_size)
