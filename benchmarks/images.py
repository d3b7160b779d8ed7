"""Builds the images that the benchmarks upload."""

import io
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

type JpegSource = Callable[[], bytes]

_COMMENT_SEGMENT = b"\xff\xfe\x00\x0e%012d"  # the COM marker, the length 14, and 12 digits
_serial_numbers = itertools.count()


def create_jpeg_source(jpegs: Sequence[bytes]) -> JpegSource:
    """Return a function that cycles through `jpegs` and never returns the same bytes twice.

    It inserts a serial number as a JPEG comment, so that no server can answer from a cache.
    """

    def get_next_jpeg() -> bytes:
        serial_number = next(_serial_numbers)
        jpeg = jpegs[serial_number % len(jpegs)]
        return b"".join([jpeg[:2], _COMMENT_SEGMENT % serial_number, memoryview(jpeg)[2:]])

    return get_next_jpeg


def upscale_image(path: Path) -> Image.Image:
    """Upscale an image to 12 megapixels. Added noise makes its file as large as a phone's."""
    with Image.open(path) as image:
        size = (4032, 3024) if image.width >= image.height else (3024, 4032)
        pixels = np.array(image.convert("RGB").resize(size, Image.Resampling.BICUBIC), np.int16)
    pixels += np.random.default_rng(0).integers(-6, 7, (*pixels.shape[:2], 1), np.int16)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def generate_image(size: tuple[int, int], seed: int) -> Image.Image:
    """Generate color gradients with noise, which compress about as well as a photograph."""
    rng = np.random.default_rng(seed)
    gradients = Image.fromarray(rng.integers(20, 236, (9, 12, 3), np.uint8)).resize(size)
    noise = rng.integers(-12, 13, (size[1], size[0], 1))
    return Image.fromarray((np.asarray(gradients) + noise).clip(0, 255).astype(np.uint8))


def encode_image(image: Image.Image, image_format: str, **options: object) -> bytes:
    """Return `image` as a file in `image_format`. `options` are passed to `Image.save`."""
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()
