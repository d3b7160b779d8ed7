"""Conversion of decoded images to the inputs of the image graph."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image


def pad_to_square_batch(
    images: Sequence[Image.Image], size: int
) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """Zero-pad each RGB image, unscaled, on the right and at the bottom to a square.

    Return the pixels [batch, 3, size, size] and each image's width and height [batch, 2].
    """
    pixels = np.zeros((len(images), 3, size, size), np.uint8)
    for planes, image in zip(pixels, images, strict=True):
        for plane, band in zip(planes, "RGB", strict=True):
            values = np.frombuffer(image.tobytes("raw", band), np.uint8)
            plane[: image.height, : image.width] = values.reshape(image.height, image.width)
    return pixels, np.array([image.size for image in images], np.float32)
