"""Gaze prediction: a head on the coarse pass, and the attention transition that refines it."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gemzsl_training.layers.crop_resize import get_cell_centers, resample_to_grid

CELLS_PER_PATCH = 6
_TRANSITION_UPSCALE = 2
_TRANSITION_GAIN = 3
_INITIAL_COARSE_WEIGHTS = (0.7, 0.0)


class MapHead(nn.Module):
    """Convolves features [B, M * M, width] into logits [B, M * upscale, M * upscale]."""

    def __init__(self, grid_size: int, width: int, upscale: int, dilations: list[int]) -> None:
        super().__init__()
        self.grid_size, self.upscale = grid_size, upscale
        self.position_embedding = nn.Parameter(torch.zeros(width, grid_size, grid_size))
        self.layers = nn.ModuleList(
            nn.Conv2d(width, width, 3, padding=rate, dilation=rate) for rate in dilations
        )
        self.output = nn.Conv2d(width, upscale * upscale, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        x = features.transpose(1, 2).unflatten(2, (self.grid_size, self.grid_size))
        x = x + self.position_embedding
        for layer in self.layers:
            x = x + layer(F.gelu(x))
        return F.pixel_shuffle(self.output(F.gelu(x)), self.upscale)[:, 0]


class CoarseGazeHead(nn.Module):
    """Maps the coarse pass's patches [B, M * M, C] to gaze logits [B, G, G]."""

    def __init__(self, channels: int, grid_size: int, width: int) -> None:
        super().__init__()
        self.projection = nn.Linear(channels, width)
        self.map_head = MapHead(grid_size, width, CELLS_PER_PATCH, dilations=[1, 2, 1])

    def forward(self, patches: Tensor) -> Tensor:
        logits: Tensor = self.map_head(self.projection(patches))
        return logits


class AttentionTransition(nn.Module):
    """GEM-ZSL's 1 x 1 convolution from attribute maps to gaze, as a residual on the coarse gaze."""

    def __init__(
        self, bin_count: int, channels: int, grid_size: int, width: int, gaze_size: int
    ) -> None:
        super().__init__()
        self.grid_size = grid_size
        self.from_attention = nn.Linear(bin_count, width)
        self.from_patches = nn.Linear(channels, width, bias=False)
        self.map_head = MapHead(grid_size, width, _TRANSITION_UPSCALE, dilations=[1, 1])
        self.coarse_weights = nn.Parameter(torch.tensor(_INITIAL_COARSE_WEIGHTS))
        self.crop_centers = nn.Buffer(get_cell_centers(_TRANSITION_UPSCALE * grid_size))
        self.image_centers = nn.Buffer(get_cell_centers(gaze_size))

    def forward(
        self, logits: Tensor, attention: Tensor, patches: Tensor, positions: Tensor, region: Tensor
    ) -> Tensor:
        """Refine coarse `logits` [B, G, G] by `attention` [B, K, N] at `positions` [B, N]."""
        features = self.from_attention(attention.sqrt().transpose(1, 2))
        features = scatter_to_grid(features + self.from_patches(patches), positions, self.grid_size)
        residual = _TRANSITION_GAIN * self.map_head(features)
        # The tails of the coarse gaze are noisy. The second term lets their weight decay.
        log_gaze = logits.flatten(1).log_softmax(1).view_as(logits)
        prior = self.coarse_weights[0] * log_gaze + self.coarse_weights[1] * (1 - log_gaze).log()
        return prior + resample_to_grid(residual, region, self.crop_centers, self.image_centers)


def scatter_to_grid(features: Tensor, positions: Tensor, grid_size: int) -> Tensor:
    """Scatter `features` [B, N, F] to their `positions` on the full grid, zero where pruned."""
    zeros = features.new_zeros(features.shape[0], grid_size * grid_size, features.shape[2])
    return zeros.scatter(1, positions[:, :, None].expand_as(features), features)


def compute_fixation_density(fixations: Tensor, gaze_size: int) -> Tensor:
    """Blur `fixations` [F, 2] into a map [G, G] that sums to 1, or to 0 if there are none."""
    offsets = (get_cell_centers(gaze_size) - fixations.T[:, :, None]) * gaze_size
    x_weights, y_weights = (-0.5 * offsets**2).exp()
    density: Tensor = y_weights.T @ x_weights
    return density / density.sum().clamp(min=1e-12)


def gaze_loss(logits: Tensor, density: Tensor) -> Tensor:
    """Return the cross-entropy of `logits` against the fixation `density`. It replaces Eq. 5."""
    return -(logits.flatten(1).log_softmax(1) * density.flatten(1)).sum(1).mean()
