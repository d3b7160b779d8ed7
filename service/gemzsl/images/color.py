"""Conversion of any pixel format to 8-bit sRGB. Colors are attributes, so profiles are applied."""

import io
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from gemzsl._internal.types import FloatArray

BACKGROUND_COLOR = (128, 128, 128)
_STRIP_PIXELS = 2**20
_BIT_DEPTHS = (1, 8, 10, 12, 14, 16)
_COLOR_SPACES = {"RGB": "RGB ", "CMYK": "CMYK", "L": "GRAY"}


def convert_to_resizable_mode(image: Image.Image) -> Image.Image:
    """Return `image` in a mode that Pillow resamples smoothly: L, RGB, RGBA or CMYK."""
    if image.mode.startswith(("I", "F")):
        return _scale_to_8_bits(image)
    if image.has_transparency_data:
        return image if image.mode == "RGBA" else image.convert("RGBA")
    return image if image.mode in _COLOR_SPACES else image.convert("RGB")


def convert_to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Apply the ICC `profile` to an L, RGB, RGBA or CMYK image, and flatten its alpha on gray."""
    alpha = image.getchannel("A") if image.mode == "RGBA" else None
    if alpha is not None:
        image = image.convert("RGB")
    if profile and (transform := _build_transform(profile, image.mode)):
        image = transform.apply(image)
    if image.mode != "RGB":
        image = image.convert("RGB")
    if alpha is not None:
        image = Image.composite(image, Image.new("RGB", image.size, BACKGROUND_COLOR), alpha)
    return image


def _scale_to_8_bits(image: Image.Image) -> Image.Image:
    """Scale a high-bit-depth grayscale image to 8 bits, by the bit depth that its values use.

    Cameras store 10 to 14 bits in 16, and floats in [0, 1].
    """
    maximum = max(float(strip.max()) for strip in _iter_strips(image))
    white_level = next((2**bits - 1 for bits in _BIT_DEPTHS if maximum < 2**bits), maximum)
    scaled_strips = (strip * (255 / white_level) for strip in _iter_strips(image))
    byte_strips = [strip.clip(0, 255).round().astype(np.uint8) for strip in scaled_strips]
    return Image.fromarray(np.concatenate(byte_strips))


def _iter_strips(image: Image.Image) -> Iterator[FloatArray]:
    """Yield horizontal strips of `image` as finite floats, to bound memory use."""
    strip_height = max(_STRIP_PIXELS // image.width, 1)
    for top in range(0, image.height, strip_height):
        strip = image.crop((0, top, image.width, min(top + strip_height, image.height)))
        yield np.nan_to_num(np.array(strip, np.float32), copy=False, posinf=0, neginf=0)


@lru_cache(maxsize=8)
def _build_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Return the transform to sRGB. Like viewers, ignore a corrupt or mismatched profile (None)."""
    try:
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if source.profile.xcolor_space != _COLOR_SPACES[mode]:
            return None
        srgb = ImageCms.createProfile("sRGB")
        # Without its one-pixel cache, a transform can be shared between threads.
        return ImageCms.buildTransform(source, srgb, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
    except OSError, ImageCms.PyCMSError:
        return None
