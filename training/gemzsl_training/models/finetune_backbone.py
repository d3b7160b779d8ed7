"""The image encoder of GEM-ZSL and VSE: a backbone split into frozen and trainable layers."""

import copy
import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gemzsl_training.config.finetune import FinetuneBackboneConfig
from gemzsl_training.config.recipe import build_recipe_error
from gemzsl_training.layers.crop_resize import CropResize
from gemzsl_training.models.pretrained import FeatureBackbone, load_backbone


class FeatureMap(NamedTuple):
    """A feature map, flattened to N cells of a square grid."""

    features: Tensor  # [B, N, C] f(x)
    positions: Tensor  # [B, N] each cell's row-major index in the grid
    pooled: Tensor  # [B, C] h(x)

    def get_coordinates(self, grid_size: int) -> Tensor:
        """Return the x and y of each cell's center, in [0, 1]: [B, N, 2]."""
        columns, rows = self.positions % grid_size, self.positions // grid_size
        return (torch.stack([columns, rows], 2) + 0.5) / grid_size


class TrainableLayers(nn.Module):
    """Base class of the layers that map a `BatchLoader`'s tensors to a `FeatureMap`."""

    grid_size: int
    channels: int


class FrozenLayers(nn.Module):
    """Crops a region from each padded image, normalizes it, and runs the frozen layers."""

    mean: Tensor  # [3, 1, 1]
    scale: Tensor  # [3, 1, 1] 1 / standard deviation

    def __init__(
        self, layers: nn.Module, backbone: FeatureBackbone, config: FinetuneBackboneConfig
    ) -> None:
        super().__init__()
        self.crop = CropResize(config.input_side, config.side)
        self.layers = layers.requires_grad_(False)
        self.register_buffer("mean", 255 * torch.tensor(backbone.pixel_mean)[:, None, None])
        self.register_buffer("scale", 1 / (255 * torch.tensor(backbone.pixel_std)[:, None, None]))

    def forward(self, pixels: Tensor, size: Tensor, region: Tensor) -> Tensor:
        with torch.autocast(pixels.device.type, enabled=False):
            normalized = (
                self.crop(pixels, size, region, use_integer_matmul=False) - self.mean
            ) * self.scale
        features: Tensor = self.layers(normalized)
        return features


class TrainableBackboneLayers(TrainableLayers):
    """A backbone's last layers. Their layout (NCHW, NHWC or tokens) is read from an output."""

    positions: Tensor  # [1, N]

    def __init__(self, layers: FeatureBackbone, example_output: Tensor) -> None:
        super().__init__()
        self.layers = layers
        shape = example_output.shape
        self._is_channels_first = len(shape) == 4 and shape[2] == shape[3]
        _, token_count, self.channels = self._flatten_to_tokens(example_output).shape
        self.grid_size = math.isqrt(token_count)
        self._prefix_length = token_count - self.grid_size**2  # class token and registers
        self.register_buffer("positions", torch.arange(self.grid_size**2)[None])

    def forward(self, x: Tensor) -> FeatureMap:
        features = self._flatten_to_tokens(self.layers(x.float()))[:, self._prefix_length :].float()
        return FeatureMap(features, self.positions.expand(x.shape[0], -1), features.mean(1))

    def _flatten_to_tokens(self, x: Tensor) -> Tensor:
        return x.flatten(2).transpose(1, 2) if self._is_channels_first else x.flatten(1, -2)


@torch.no_grad()
def split_backbone(config: FinetuneBackboneConfig) -> tuple[FrozenLayers, TrainableLayers]:
    """Load the backbone and split it after the layer `config.frozen_through`.

    Raise `InvalidInputError` if it rejects the image size or cannot be split at that layer.
    """
    torch.manual_seed(0)
    backbone = load_backbone(config)
    probe = torch.randn(1, 3, config.side, config.side)
    try:
        output = backbone(probe)
    except (AssertionError, RuntimeError) as error:
        problem = f"{config.name} does not accept images of side={config.side} ({error})"
        raise build_recipe_error(problem) from error
    if not isinstance(output, Tensor) or output.ndim < 3:
        raise build_recipe_error(f"{config.name} does not output a single feature map")
    frozen: nn.Module = nn.Identity()
    if config.frozen_through:
        frozen = _split_off_layers(backbone, config.frozen_through)
        if not _is_valid_split(frozen, backbone, probe, output):
            problem = f"{config.name} cannot be split at frozen_through={config.frozen_through!r}"
            raise build_recipe_error(problem)
    trainable_layers = TrainableBackboneLayers(backbone, output)
    return FrozenLayers(frozen, backbone, config).eval(), trainable_layers.eval()


def _split_off_layers(backbone: FeatureBackbone, last_layer: str) -> FeatureBackbone:
    """Move the layers up to `last_layer`, a dotted path, out of `backbone` into a copy.

    Each half has `nn.Identity` in place of the other half's layers.
    """
    frozen = copy.deepcopy(backbone)
    lower, upper, path = frozen.model, backbone.model, last_layer.split(".")
    for depth, child in enumerate(path, 1):
        names = [name for name, _ in upper.named_children()]
        if child not in names:
            problem = f"frozen_through={last_layer!r}: expected one of {', '.join(names)}"
            raise build_recipe_error(f"{problem}, got {child!r}")
        index = names.index(child)
        for name in names[index + 1 :]:
            lower.add_module(name, nn.Identity())
        for name in names[: index + (depth == len(path))]:
            upper.add_module(name, nn.Identity())
        lower, upper = lower.get_submodule(child), upper.get_submodule(child)
    return frozen


def _is_valid_split(lower: nn.Module, upper: nn.Module, probe: Tensor, expected: Tensor) -> bool:
    """Return whether the two halves reproduce the unsplit output. A transformer's do not."""
    try:
        return torch.allclose(upper(lower(probe)), expected, atol=1e-5)
    except AssertionError, AttributeError, RuntimeError, TypeError, ValueError:
        return False
