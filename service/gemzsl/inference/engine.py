"""Thread-safe access to a model's image graph and class graph."""

import importlib.util
import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from gemzsl._internal.system import get_cpu_count
from gemzsl._internal.timing import time_stage
from gemzsl.artifacts.model_directory import CODEBOOK_FILE, ModelDirectory
from gemzsl.config import Device, Precision, RuntimeName
from gemzsl.errors import ErrorCode, InvalidInputError, UnavailableError
from gemzsl.images.decode import Box, DecodedImage, ImageSource, decode_image
from gemzsl.images.preprocess import pad_to_square_batch
from gemzsl.inference.batcher import DynamicBatcher
from gemzsl.inference.signatures import ClassEmbeddings, ClassInputs, ImageOutputs, Runtime

log = logging.getLogger(__name__)

# On a GPU each new shape costs a kernel search, so batches are padded to a few sizes.
GPU_BATCH_SIZES = (1, 4, 16, 32)
_CPU_BATCH_SIZE = 4
_CLASS_BATCH_SIZE = 256
_BLANK_ITEM = (Image.new("RGB", (64, 64)), False)


class RuntimeInfo(NamedTuple):
    """How a model runs. `concurrency` images in progress keep the batch workers busy."""

    name: RuntimeName
    device: str
    precision: Precision
    concurrency: int


def require_torch() -> None:
    """Raise `UnavailableError` if PyTorch is not installed."""
    if importlib.util.find_spec("torch") is None:
        detail = "TorchScript needs PyTorch. Install gemzsl's `train` extra."
        raise UnavailableError(ErrorCode.NO_TORCH, detail)


def open_runtime(
    model: ModelDirectory, name: RuntimeName, device: Device, precision: Precision | None = None
) -> Runtime:
    """Load the model's graphs in the named runtime."""
    model.read_file(CODEBOOK_FILE)  # Fail before the caller opens a database or starts threads.
    if name == "onnx":
        from gemzsl.inference.backends.onnx import OnnxRuntime

        return OnnxRuntime(model, device, precision)
    require_torch()
    if precision not in (None, "fp32"):
        detail = f"The TorchScript runtime runs in fp32 only, got precision={precision!r}."
        raise InvalidInputError(ErrorCode.INVALID_OPTION, detail)
    from gemzsl.inference.backends.torchscript import TorchScriptRuntime

    return TorchScriptRuntime(model, device)


class InferenceEngine:
    """Runs the image graph in dynamic batches, with one worker per CPU or one per GPU."""

    def __init__(self, runtime: Runtime, input_size: int) -> None:
        self.runtime = runtime
        self._input_size = input_size
        self._has_failed = False
        self._is_cuda = runtime.device == "cuda"
        for size in GPU_BATCH_SIZES if self._is_cuda else (1,):
            outputs = self._run_batch([_BLANK_ITEM] * size)[0]
        self.embedding_size = len(outputs.embedding)
        cpu_count = get_cpu_count()
        if self._is_cuda:
            worker_count, max_batch_size = 1, GPU_BATCH_SIZES[-1]
        elif runtime.name == "torchscript":  # PyTorch spreads each batch over all cores.
            worker_count, max_batch_size = 1, _CPU_BATCH_SIZE * cpu_count
        else:
            worker_count, max_batch_size = cpu_count, _CPU_BATCH_SIZE
        # Enough images to fill every worker's batch while others are being decoded.
        self.concurrency = worker_count * max_batch_size + 2 * cpu_count
        self.batcher = DynamicBatcher(
            self._run_batch,
            worker_count=worker_count,
            max_batch_size=max_batch_size,
            cpu_count=cpu_count,
        )

    def decode_image(
        self, source: ImageSource, box: Box | None = None, max_size: int | None = None
    ) -> DecodedImage:
        """Decode an image in one of the decode slots. `max_size` defaults to the input size."""
        with time_stage("decode"), self.batcher.acquire_decode_slot():
            return decode_image(source, max_size or self._input_size, box)

    @time_stage("model")
    def encode_image(self, image: Image.Image) -> ImageOutputs:
        """Run the image graph on a decoded image."""
        return self.batcher.submit((image, False))[0].result()

    @time_stage("model")
    def encode_crop_and_full_image(self, image: Image.Image) -> tuple[ImageOutputs, ImageOutputs]:
        """Run the image graph twice: on the model's own crop, and on the full image."""
        crop, full_image = self.batcher.submit((image, False), (image, True))
        return crop.result(), full_image.result()

    def encode_classes(self, inputs: ClassInputs) -> ClassEmbeddings:
        """Run the class graph on at least one description."""
        batches = []
        for start in range(0, len(inputs.values), _CLASS_BATCH_SIZE):
            batch = [field[start : start + _CLASS_BATCH_SIZE] for field in inputs]
            batches.append(self.runtime.run_class(batch))
        return ClassEmbeddings(*(np.concatenate(field) for field in zip(*batches, strict=True)))

    def get_runtime_info(self) -> RuntimeInfo:
        """Describe the runtime in use."""
        runtime = self.runtime
        return RuntimeInfo(runtime.name, runtime.device, runtime.precision, self.concurrency)

    def check_health(self) -> None:
        """Raise `UnavailableError` if the image graph failed its last run and fails again."""
        if self._has_failed:
            self._run_batch([_BLANK_ITEM])

    def _run_batch(
        self, items: Sequence[tuple[Image.Image, bool]], use_all_cores: bool = False
    ) -> list[ImageOutputs]:
        """Run the image graph on pairs of an image and its `use_full_image` flag."""
        count = len(items)
        size = next(size for size in GPU_BATCH_SIZES if size >= count) if self._is_cuda else count
        images, use_full_image = zip(*items, *[_BLANK_ITEM] * (size - count), strict=True)
        inputs = (
            *pad_to_square_batch(images, self._input_size),
            np.array(use_full_image, np.float32),
        )
        try:
            outputs = self.runtime.run_image(inputs, use_all_cores)
        except Exception as error:  # The runtimes' errors share no base class.
            self._has_failed = True
            log.exception("The image graph failed.")
            detail = f"The model failed to run ({type(error).__name__}). Try again."
            raise UnavailableError(ErrorCode.INFERENCE_FAILED, detail) from error
        self._has_failed = False
        return [ImageOutputs(*(field[index] for field in outputs)) for index in range(count)]
