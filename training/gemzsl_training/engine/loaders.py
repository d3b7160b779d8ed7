"""Data loaders for `TrainableLayers`, which read image files or cached features."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from gemzsl._internal.parallel import map_in_threads
from gemzsl._internal.system import get_cpu_count
from gemzsl.images.preprocess import pad_to_square_batch
from gemzsl_training.config.finetune import FinetuneBackboneConfig
from gemzsl_training.data.dataset import Sample
from gemzsl_training.engine.amp import MixedPrecision
from gemzsl_training.engine.step_cache import StepCache
from gemzsl_training.models.finetune_backbone import FrozenLayers

_INFERENCE_BATCH_SIZE = 32
_FLIP_PROBABILITY = 0.5


class Batch(NamedTuple):
    """The indices of B images, and a crop of each. A region with x0 > x1 is a horizontal flip."""

    indices: Tensor  # [B]
    regions: Tensor  # [B, 4] x0, y0, x1, y1 as fractions of the image size


class BatchLoader(Protocol):
    """Loads the inputs of a `TrainableLayers` module by image index."""

    def sample_augmentations(self, indices: Tensor, generator: torch.Generator) -> Batch:
        """Draw a random training augmentation for the images at `indices`."""

    def iter_inputs(self, batches: Iterable[Batch], device: torch.device) -> Iterator[list[Tensor]]:
        """Yield each batch's input tensors, on `device`."""


def create_full_image_batch(indices: Tensor) -> Batch:
    """Return a batch with no crop or flip, as at inference."""
    return Batch(indices, torch.tensor([0.0, 0.0, 1.0, 1.0]).repeat(len(indices), 1))


def create_inference_batches(indices: Tensor) -> list[Batch]:
    """Split `indices` into non-empty batches with no augmentation."""
    chunks = indices.split(_INFERENCE_BATCH_SIZE)
    return [create_full_image_batch(chunk) for chunk in chunks if len(chunk)]


@dataclass(frozen=True)
class ImageLoader:
    """Decodes images in prefetch threads, crops and flips them, and runs the frozen layers."""

    samples: Sequence[Sample]
    frozen_layers: FrozenLayers
    config: FinetuneBackboneConfig
    precision: MixedPrecision

    def sample_augmentations(self, indices: Tensor, generator: torch.Generator) -> Batch:
        draws = torch.rand(len(indices), 5, generator=generator)  # width, height, x0, y0, flip
        extent = 1 - (1 - self.config.least_crop) * draws[:, :2]
        origin = (1 - extent) * draws[:, 2:4]
        return Batch(indices, _flip_regions(torch.cat([origin, origin + extent], 1), draws[:, 4]))

    def iter_inputs(self, batches: Iterable[Batch], device: torch.device) -> Iterator[list[Tensor]]:
        input_size, frozen_layers = self.config.input_side, self.frozen_layers.to(device)

        def decode_batch(batch: Batch) -> list[Tensor]:
            images = [self.samples[index].load_image(input_size).image for index in batch.indices]
            return [*map(torch.from_numpy, pad_to_square_batch(images, input_size)), batch.regions]

        for tensors in map_in_threads(decode_batch, batches, get_cpu_count()):
            with self.precision.autocast():
                features = frozen_layers(*(tensor.to(device) for tensor in tensors))
            yield [features]

    def cache_features(self, cache: StepCache, device: torch.device) -> CachedFeatureLoader:
        """Cache the frozen layers' float16 output for every uncropped image; return its loader."""

        def compute_rows(indices: range) -> Iterator[Sequence[Tensor]]:
            batches = create_inference_batches(torch.tensor(indices))
            for (features,) in self.iter_inputs(batches, device):
                yield from zip(features.half())

        view = cache.get_or_compute_rows(
            "running the frozen layers", len(self.samples), compute_rows
        )
        return CachedFeatureLoader([view])


@dataclass(frozen=True)
class CachedFeatureLoader:
    """Reads precomputed inputs. Its only augmentation is a flip of the whole batch.

    `views[0]` holds tensors with one row per image. The optional `views[1]` holds the same
    tensors for the flipped images.
    """

    views: Sequence[Sequence[Tensor]]

    def sample_augmentations(self, indices: Tensor, generator: torch.Generator) -> Batch:
        regions = create_full_image_batch(indices).regions
        if len(self.views) > 1:
            regions = _flip_regions(regions, torch.rand(1, generator=generator))
        return Batch(indices, regions)

    def iter_inputs(self, batches: Iterable[Batch], device: torch.device) -> Iterator[list[Tensor]]:
        for indices, regions in batches:
            is_flipped = regions[0, 0] > regions[0, 2]
            yield [tensor[indices].to(device) for tensor in self.views[int(is_flipped)]]


def _flip_regions(regions: Tensor, draws: Tensor) -> Tensor:
    """Swap x0 and x1 in the regions whose uniform draw is below `_FLIP_PROBABILITY`."""
    return torch.where(draws[:, None] < _FLIP_PROBABILITY, regions[:, [2, 1, 0, 3]], regions)
