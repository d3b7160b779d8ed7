"""Runs the frozen backbone over the training images, and caches its features."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from torch import Tensor

from gemzsl._internal.parallel import map_in_threads
from gemzsl._internal.progress import track_progress
from gemzsl._internal.system import get_cpu_count
from gemzsl.images.preprocess import pad_to_square_batch
from gemzsl.inference.backends.onnx import open_session
from gemzsl_training.data.dataset import Sample
from gemzsl_training.data.loader import iter_image_batches
from gemzsl_training.engine.amp import autocast_bf16
from gemzsl_training.engine.step_cache import StepCache, Tensors
from gemzsl_training.export.onnx import write_onnx
from gemzsl_training.layers.gaze_head import CoarseGazeHead
from gemzsl_training.models.two_stage_encoder import CropFeatures, TwoStageEncoder

_ENCODER_STEP = "sight"  # A step's name seeds its RNG: renaming it changes the trained weights.
_BATCH_SIZE = 16
_GAZE_BATCH_SIZE = 256
_FULL_IMAGE_PERIOD = 4  # one calibration image in this many is not cropped
_ENCODER_INPUT_NAMES = ("pixels", "size", "region")

type _Rows = Iterator[Sequence[Tensor]]


@dataclass(frozen=True)
class FeatureExtractor:
    """Runs `encoder` over N `samples` in PyTorch."""

    encoder: TwoStageEncoder
    samples: Sequence[Sample]
    input_size: int
    device: torch.device
    has_coarse_pass: bool = True  # whether int8 calibration includes the coarse pass

    def extract_coarse_features(self, cache: StepCache) -> tuple[Tensor, Tensor]:
        """Return each image's coarse patch tokens [N, M * M, C] and original size [N, 2]."""

        def iter_rows(rows: range) -> _Rows:
            for pixels, size, original_size in self.iter_batches(self.samples[rows.start :]):
                with torch.no_grad():
                    patches = self.encoder.run_coarse_pass(pixels, size).half()
                yield from zip(patches, original_size, strict=True)

        patches, sizes = cache.get_or_compute_rows("coarse features", len(self.samples), iter_rows)
        return patches, sizes

    def extract_full_image_tokens(self, cache: StepCache, indices: Tensor) -> tuple[Tensor, Tensor]:
        """Return the class token [B, C] and its attention [B, M * M] for the uncropped images."""

        def iter_rows(rows: range) -> _Rows:
            samples = [self.samples[index] for index in indices[rows.start :].tolist()]
            for pixels, size, _ in self.iter_batches(samples):
                outputs = self._forward_unpruned(pixels, size, self.encoder.full_image_box)
                yield from zip(*outputs[-2:], strict=True)

        tokens, attention = cache.get_or_compute_rows("gaze labels", len(indices), iter_rows)
        return tokens, attention

    @torch.no_grad()
    def predict_crop_boxes(
        self, head: CoarseGazeHead, logits: Tensor, patches: Tensor, sizes: Tensor
    ) -> Tensor:
        """Predict each image's crop box [N, 4].

        The first images use the gaze `logits`. The others use `head` on their coarse `patches`.
        """
        batches = patches[len(logits) :].split(_GAZE_BATCH_SIZE)
        boxes, start = [], 0
        for gaze in chain([logits], (head(batch.float()) for batch in batches if len(batch))):
            size, start = sizes[start : start + len(gaze)].to(self.device), start + len(gaze)
            boxes.append(self.encoder.predict_crop_box(gaze.to(self.device), size).cpu())
        return torch.cat(boxes)

    def fit_encoder(self, cache: StepCache, regions: Tensor, image_count: int) -> None:
        """Fit the token pruners, then the int8 scales, on `image_count` random images."""
        fitted = cache.get_or_compute(_ENCODER_STEP, lambda: self._calibrate(regions, image_count))
        # The step omits the pretrained tensors; every other key must be in it.
        pretrained = {key: t for key, t in self.encoder.state_dict().items() if ".vit." in key}
        cache.load_state(self.encoder, pretrained | fitted)

    def iter_batches(self, samples: Sequence[Sample]) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Yield batches of padded pixels, resized sizes and original sizes."""
        return iter_image_batches(samples, self.input_size, _BATCH_SIZE, self.device)

    @torch.no_grad()
    def _calibrate(self, regions: Tensor, image_count: int) -> Tensors:
        indices = torch.randperm(len(self.samples))[:image_count]
        regions = regions[indices].to(self.device)
        samples = [self.samples[index] for index in indices.tolist()]
        regions[::_FULL_IMAGE_PERIOD] = self.encoder.full_image_box
        region_batches = regions.split(_BATCH_SIZE)

        def iter_inputs(title: str) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
            batches = track_progress(self.iter_batches(samples), title, len(region_batches))
            for (pixels, size, _), region in zip(batches, region_batches, strict=True):
                yield pixels, size, region

        def run_forward_passes() -> None:
            for pixels, size, region in iter_inputs("Calibrating int8 quantization"):
                if self.has_coarse_pass:
                    self.encoder.run_coarse_pass(pixels, size)
                self.encoder(pixels, size, region)

        outputs = [self._forward_unpruned(*batch) for batch in iter_inputs("Fitting token pruning")]
        *stages, _, attention = map(torch.cat, zip(*outputs, strict=True))
        for pruner, patches in zip(self.encoder.pruners, stages, strict=True):
            pruner.fit(patches, attention)  # type: ignore[operator]
        self.encoder.backbone.calibrate_quantization(run_forward_passes)
        return {key: t for key, t in self.encoder.state_dict().items() if ".vit." not in key}

    def _forward_unpruned(self, pixels: Tensor, size: Tensor, region: Tensor) -> list[Tensor]:
        with torch.no_grad(), autocast_bf16(self.device):
            return [field.float() for field in self.encoder.forward_unpruned(pixels, size, region)]


class CropFeatureExtractor:
    """Extracts crop features with a fitted encoder. On a CPU it runs the served int8 graph."""

    def __init__(self, extractor: FeatureExtractor, cache: StepCache) -> None:
        self.cache, self.encoder, self._extractor = cache, extractor.encoder, extractor

    def __call__(self, name: str, regions: Tensor) -> CropFeatures:
        """Return the features of `regions` [N, 4], cached under `name`."""
        run_encoder = self._run_onnx if self._extractor.device.type == "cpu" else self._run_torch

        def iter_rows(rows: range) -> _Rows:
            for token, patches, positions in run_encoder(rows, regions):
                yield token, patches.half(), positions

        return CropFeatures(*self.cache.get_or_compute_rows(name, len(regions), iter_rows))

    def _run_torch(self, rows: range, regions: Tensor) -> _Rows:
        batches = self._extractor.iter_batches(self._extractor.samples[rows.start :])
        region_batches = regions[rows.start :].to(self._extractor.device).split(_BATCH_SIZE)
        for (pixels, size, _), region in zip(batches, region_batches, strict=True):
            with torch.no_grad():
                features = self.encoder(pixels, size, region)
            yield from zip(*features, strict=True)

    def _run_onnx(self, rows: range, regions: Tensor) -> _Rows:
        session, input_size = self._session, self._extractor.input_size

        def encode_row(row: int) -> Sequence[Tensor]:
            image = self._extractor.samples[row].load_image(input_size).image
            arrays = *pad_to_square_batch([image], input_size), regions[row : row + 1].numpy()
            inputs = dict(zip(_ENCODER_INPUT_NAMES, arrays, strict=True))
            return [torch.from_numpy(output[0]) for output in session.run(None, inputs)]

        return map_in_threads(encode_row, rows, get_cpu_count())

    @cached_property
    def _session(self) -> Any:
        pixels, size, _ = next(self._extractor.iter_batches(self._extractor.samples[:2]))
        tensors = pixels, size, self.encoder.full_image_box.repeat(2, 1)
        inputs = dict(zip(_ENCODER_INPUT_NAMES, tensors, strict=True))
        with TemporaryDirectory() as directory, self.encoder.backbone.use_precision("int8"):
            path = Path(directory, "encoder.onnx")
            write_onnx(self.encoder, inputs, CropFeatures._fields, path, {})
            return open_session(path.read_bytes(), {}, cuda=False)
