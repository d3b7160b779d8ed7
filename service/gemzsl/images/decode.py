"""Image decoding: size limits, cropping, downscaling, EXIF orientation and conversion to sRGB."""

import io
import math
import threading
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from gemzsl.config import MAX_BASELINE_JPEG_PIXELS, MAX_BODY_BYTES, MAX_PIXELS
from gemzsl.errors import (
    ErrorCode,
    GemzslError,
    InvalidInputError,
    TooLargeError,
    build_out_of_memory_error,
)
from gemzsl.images.color import convert_to_resizable_mode, convert_to_srgb

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
# Pillow decodes no AVIF frame above half of this, which by default is 45 megapixels.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, 2 * MAX_PIXELS)

ImageSource = bytes | str | Path | Image.Image

_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF")
_UNSUPPORTED_SIGNATURES = {b"%PDF": "PDF", b"<svg": "SVG", b"<?xml": "XML or SVG"}
# A JPEG is decoded at 1/2, 1/4 or 1/8 scale if that leaves at least this fraction of `max_size`.
_MIN_DRAFT_FRACTION = 0.875
# A detector's fractions may slightly exceed 1. No useful pixel box ends within two pixels.
MAX_BOX_FRACTION = 1.5
# Images that need more than this many pixels in memory are decoded one at a time.
_LARGE_IMAGE_PIXELS = 25_000_000
_large_image_lock = threading.Lock()

# EXIF orientation: the transpose that makes the image upright, and the steps that map an upright
# point back to the stored image (swap the axes, then mirror x, then mirror y).
_ORIENTATIONS = {
    2: (Image.Transpose.FLIP_LEFT_RIGHT, False, True, False),
    3: (Image.Transpose.ROTATE_180, False, True, True),
    4: (Image.Transpose.FLIP_TOP_BOTTOM, False, False, True),
    5: (Image.Transpose.TRANSPOSE, True, False, False),
    6: (Image.Transpose.ROTATE_270, True, False, True),
    7: (Image.Transpose.TRANSVERSE, True, True, True),
    8: (Image.Transpose.ROTATE_90, True, True, False),
}
_UPRIGHT = (None, False, False, False)


class Box(NamedTuple):
    """A rectangle in the upright, full-size image: in pixels, or in fractions of its size."""

    x0: float
    y0: float
    x1: float
    y1: float

    @property
    def is_fractional(self) -> bool:
        """Whether the edges are fractions of the image's width and height, not pixels."""
        return max(self) <= MAX_BOX_FRACTION

    def scale(self, x_factor: float, y_factor: float) -> Box:
        """Return the box with its coordinates multiplied by the factors."""
        return Box(self.x0 * x_factor, self.y0 * y_factor, self.x1 * x_factor, self.y1 * y_factor)


@dataclass(frozen=True)
class DecodedImage:
    """The region `box` of a `width` x `height` image: upright, downscaled, with no metadata."""

    image: Image.Image
    width: int
    height: int
    box: Box


def decode_image(source: ImageSource, max_size: int, box: Box | None = None) -> DecodedImage:
    """Decode an image, or its region `box`, to sRGB with a longer side of at most `max_size`.

    Raise `InvalidInputError` for bad input or an empty box, and `TooLargeError` over a limit.
    """
    try:
        if isinstance(source, Image.Image):
            _validate_size(source)
            return _transform_image(source, max_size, box, use_draft=False)
        data = source if isinstance(source, bytes) else _read_file(Path(source))
        return _decode_bytes(data, max_size, box)
    except GemzslError:
        raise
    except MemoryError as error:
        raise build_out_of_memory_error() from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise _build_pixel_limit_error("The image") from error
    except Exception as error:  # Pillow's plugins raise any built-in exception on corrupt files.
        detail = f"The image is cut off or corrupt ({error}). Send the complete file again."
        raise InvalidInputError(ErrorCode.DAMAGED_IMAGE, detail) from error


def _decode_bytes(data: bytes, max_size: int, box: Box | None) -> DecodedImage:
    with closing(_open_image(data)) as image:
        _validate_size(image)
        is_small = image.width * image.height <= _LARGE_IMAGE_PIXELS
        if is_small or (_is_baseline_jpeg(image) and box is None):
            return _transform_image(image, max_size, box, use_draft=True)
    # Some decoders allocate their buffers on opening, so none stays open while awaiting the lock.
    del image
    with _large_image_lock, closing(_open_image(data)) as image:
        return _transform_image(image, max_size, box, use_draft=True)


def _read_file(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BODY_BYTES:
            detail = f"{path} is larger than the limit of {MAX_BODY_BYTES >> 20} MB. Downscale it."
            raise TooLargeError(ErrorCode.FILE_TOO_LARGE, detail)
        return path.read_bytes()
    except OSError as error:
        detail = f"Cannot read {path}: {error.strerror}."
        raise InvalidInputError(ErrorCode.UNREADABLE_FILE, detail) from error


def _open_image(data: bytes) -> Image.Image:
    if not data:
        raise InvalidInputError(ErrorCode.EMPTY_IMAGE, "The image is empty (0 bytes).")
    try:
        return Image.open(io.BytesIO(data), formats=_FORMATS)
    except UnidentifiedImageError as error:
        detail = "The file is not a readable image"
        for signature, format_name in _UNSUPPORTED_SIGNATURES.items():
            if data[:64].lstrip().startswith(signature):
                detail += f": its format is {format_name}"
        detail += ". Use a complete JPEG, PNG, HEIC, AVIF, WebP, TIFF, BMP or GIF file."
        raise InvalidInputError(ErrorCode.NOT_AN_IMAGE, detail) from error


def _is_baseline_jpeg(image: Image.Image) -> bool:
    """Return whether `image` can be downscaled while decoding, with no full-size buffer."""
    return image.format in ("JPEG", "MPO") and not image.info.get("progressive")


def _validate_size(image: Image.Image) -> None:
    max_pixels = MAX_BASELINE_JPEG_PIXELS if _is_baseline_jpeg(image) else MAX_PIXELS
    if image.width * image.height > max_pixels:
        raise _build_pixel_limit_error(f"The {image.width} x {image.height} image")


def _build_pixel_limit_error(subject: str) -> TooLargeError:
    detail = (
        f"{subject} exceeds the limit of {MAX_PIXELS // 10**6} megapixels "
        f"({MAX_BASELINE_JPEG_PIXELS // 10**6} for a baseline JPEG). Downscale it."
    )
    return TooLargeError(ErrorCode.TOO_MANY_PIXELS, detail)


def _transform_image(
    image: Image.Image, max_size: int, box: Box | None, *, use_draft: bool
) -> DecodedImage:
    """Crop and downscale `image` in its stored orientation, then transpose it and convert it.

    `use_draft` enables Pillow's draft mode, which modifies `image`.
    """
    if image.format == "TIFF":
        image.load()  # Pillow applies a TIFF's orientation on loading, and removes the tag.
    orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    transpose, swap_axes, mirror_x, mirror_y = _ORIENTATIONS.get(orientation, _UPRIGHT)
    width, height = image.size[::-1] if swap_axes else image.size
    box = _clip_box(box, width, height)
    x0, y0, x1, y1 = (box.y0, box.x0, box.y1, box.x1) if swap_axes else box
    if mirror_x:
        x0, x1 = image.width - x1, image.width - x0
    if mirror_y:
        y0, y1 = image.height - y1, image.height - y0
    region = Box(x0, y0, x1, y1)
    if use_draft:
        region = _enable_draft_mode(image, region, max_size)
    crop = _crop_and_downscale(convert_to_resizable_mode(image), region, max_size)
    upright = crop if transpose is None else crop.transpose(transpose)
    srgb_image = convert_to_srgb(upright, image.info.get("icc_profile"))
    srgb_image.info = {}
    return DecodedImage(srgb_image, width, height, box)


def _clip_box(box: Box | None, width: int, height: int) -> Box:
    """Return `box` in integer pixels, clipped to the image. None selects the full image."""
    if box is None:
        return Box(0, 0, width, height)
    pixel_box = box.scale(width, height) if box.is_fractional else box
    if all(map(math.isfinite, pixel_box)):
        x0, y0, x1, y1 = map(round, pixel_box)
        clipped = Box(max(x0, 0), max(y0, 0), min(x1, width), min(y1, height))
        if clipped.x1 > clipped.x0 and clipped.y1 > clipped.y0:
            return clipped
    detail = (
        f"The box {','.join(f'{edge:g}' for edge in box)} holds no pixel of the {width} x {height} "
        "image. Specify x0,y0,x1,y1 from top left to bottom right, in pixels or as fractions."
    )
    raise InvalidInputError(ErrorCode.INVALID_BOX, detail)


def _enable_draft_mode(image: Image.Image, region: Box, max_size: int) -> Box:
    """Select the smallest sufficient decoding scale, and return `region` at that scale."""
    scale = max_size * _MIN_DRAFT_FRACTION / max(region.x1 - region.x0, region.y1 - region.y0)
    full_width = image.width
    min_size = math.ceil(image.width * scale), math.ceil(image.height * scale)
    if scale < 1 and (draft := image.draft(None, min_size)):
        _, (_, _, draft_width, _) = draft
        return Box._make(edge * draft_width / full_width for edge in region)
    return region


def _crop_and_downscale(image: Image.Image, region: Box, max_size: int) -> Image.Image:
    edges = math.floor(region.x0), math.floor(region.y0), math.ceil(region.x1), math.ceil(region.y1)
    width, height = edges[2] - edges[0], edges[3] - edges[1]
    scale = max_size / max(width, height)
    if scale >= 1:
        return image.crop(edges)
    size = max(round(width * scale), 1), max(round(height * scale), 1)
    return image.resize(size, Image.Resampling.BICUBIC, box=edges, reducing_gap=1.5)
