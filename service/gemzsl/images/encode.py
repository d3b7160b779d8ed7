"""JPEG and PNG encoding."""

import io
import zlib

from PIL import Image


def encode_jpeg(image: Image.Image, quality: int = 90) -> bytes:
    """Encode `image` as JPEG, with no EXIF data or color profile."""
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def encode_png(image: Image.Image) -> bytes:
    """Encode `image` as PNG, Huffman-only: string matching is slow and gains little on photos."""
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=1, compress_type=zlib.Z_HUFFMAN_ONLY)
    return buffer.getvalue()
