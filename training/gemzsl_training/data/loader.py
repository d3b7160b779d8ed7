"""Decodes samples into input batches for the image graph."""

from collections.abc import Iterator, Sequence
from itertools import batched

import torch
from torch import Tensor

from gemzsl._internal.parallel import map_in_threads
from gemzsl._internal.system import get_cpu_count
from gemzsl.images.preprocess import pad_to_square_batch
from gemzsl_training.data.dataset import Sample


def iter_image_batches(
    samples: Sequence[Sample], image_size: int, batch_size: int, device: torch.device
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Yield the graph inputs `pixels` and `size`, and the images' original sizes [B, 2].

    Batches are prefetched on a thread pool. The original sizes stay on the CPU.
    """

    def load_batch(batch: Sequence[Sample]) -> tuple[Tensor, Tensor, Tensor]:
        decoded_images = [sample.load_image(image_size) for sample in batch]
        arrays = pad_to_square_batch([decoded.image for decoded in decoded_images], image_size)
        pixels, sizes = (torch.from_numpy(array).to(device) for array in arrays)
        boxes = torch.tensor([decoded.box for decoded in decoded_images], dtype=torch.float32)
        return pixels, sizes, boxes[:, 2:] - boxes[:, :2]

    return map_in_threads(load_batch, batched(samples, batch_size, strict=False), get_cpu_count())
