"""The unit of work of a batch run: one image, or one box in an image."""

import math
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from gemzsl.errors import ErrorCode, GemzslError, InvalidInputError
from gemzsl.images.decode import Box, decode_image
from gemzsl.schemas import Classification

type TaskResult = Classification | GemzslError

# The size to decode to when the pixels are not needed.
_PROBE_IMAGE_SIZE = 32
_ASPECT_RATIO_TOLERANCE = 0.02


class ImageTask(NamedTuple):
    """An image to classify, and optionally a box in it.

    `box_text` is `x0,y0,x1,y1` in the detector's unit, or empty for the full image.
    `declared_size` is the width and height that a box in pixels refers to, if the boxes file
    states them.
    """

    path: Path
    box_text: str = ""
    declared_size: tuple[float, float] | None = None

    @property
    def display_path(self) -> str:
        """The path as it appears in results, messages and the run's metadata."""
        return escape_control_characters(self.path)

    @property
    def coordinates(self) -> list[float]:
        """The four numbers of `box_text`, or an empty list for the full image."""
        return [float(value) for value in self.box_text.split(",") if value]

    def get_box(self) -> Box | None:
        """Return the box to classify, converted to fractions of `declared_size` if that is set."""
        if not self.box_text:
            return None
        box = Box(*self.coordinates)
        if self.declared_size is None or box.is_fractional:
            return box
        width, height = self.declared_size
        return Box(*(min(fraction, 1) for fraction in box.scale(1 / width, 1 / height)))

    def validate_orientation(self, width: int, height: int) -> None:
        """Raise `InvalidInputError` if `declared_size` is the upright size rotated 90 degrees."""
        if self.declared_size is None:
            return
        declared_width, declared_height = self.declared_size
        is_upright, is_rotated = (
            math.isclose(declared_width / declared_height, ratio, rel_tol=_ASPECT_RATIO_TOLERANCE)
            for ratio in (width / height, height / width)
        )
        if is_rotated and not is_upright:
            detail = (
                f"The boxes file declares {declared_width:g} x {declared_height:g} for this image, "
                f"which is {width} x {height} when upright. Specify the size and the boxes of the "
                "image after its EXIF rotation."
            )
            raise InvalidInputError(ErrorCode.INVALID_BOX, detail)

    def is_rescaled(self) -> bool:
        """Return whether `declared_size` differs from the image's actual size."""
        if self.declared_size is None:
            return False
        try:
            image = decode_image(self.path, _PROBE_IMAGE_SIZE)
        except GemzslError:
            return True
        return self.declared_size != (image.width, image.height)

    def is_readable(self) -> bool:
        """Return whether the image decodes and the box is valid for it."""
        try:
            image = decode_image(self.path, _PROBE_IMAGE_SIZE, self.get_box())
            self.validate_orientation(image.width, image.height)
        except GemzslError:
            return False
        return True


def format_box(coordinates: Iterable[float]) -> str:
    """Format coordinates as `ImageTask.box_text`, which identifies a box in an output file."""
    return ",".join(f"{value:.8g}" for value in coordinates)


def escape_control_characters(text: Path | str) -> str:
    """Return `text` as one line of valid UTF-8, with control and undecodable bytes hex-escaped."""
    decoded = os.fsencode(text).decode(errors="backslashreplace")
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: f"\\x{ord(match[0]):02x}", decoded)
