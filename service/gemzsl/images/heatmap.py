"""A heatmap of an image, available as a grid of numbers, a grayscale mask and an overlay."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gemzsl._internal.types import FloatArray
from gemzsl.images.decode import Box
from gemzsl.schemas import Point

# The colormap: red, green, blue and alpha at each stop. Low values dim the image.
_STOPS = (0, 24, 80, 160, 255)
_CHANNELS = (
    (0, 60, 200, 250, 255),
    (0, 10, 40, 140, 245),
    (20, 110, 90, 20, 120),
    (90, 100, 120, 140, 150),
)
_PALETTE = np.array([np.interp(range(256), _STOPS, channel) for channel in _CHANNELS], np.uint8).T


@dataclass(frozen=True)
class Heatmap:
    """A grid of values, `cells`, that covers the region `box` of a `width` x `height` image.

    `load_image` returns the full image, downscaled. Only `mask` and `overlay` call it.
    """

    cells: FloatArray
    box: Box
    width: int
    height: int
    load_image: Callable[[], Image.Image]

    @cached_property
    def grid(self) -> NDArray[np.float64]:
        """`cells` resampled to cover the full image, and normalized to a sum of 1."""
        row_count, column_count = self.cells.shape
        x0, y0, x1, y1 = self.box
        row_weights = _build_resampling_matrix(row_count, y0 / self.height, y1 / self.height)
        column_weights = _build_resampling_matrix(column_count, x0 / self.width, x1 / self.width)
        grid: NDArray[np.float64] = row_weights @ self.cells @ column_weights.T
        grid /= grid.sum()
        return grid

    @property
    def peak(self) -> Point:
        """The center of the cell with the highest value, in pixels of the full-size image."""
        return find_peak(self.cells, self.box)

    def mask(self) -> Image.Image:
        """Draw the heatmap in grayscale, white at its peak, at the downscaled image's size."""
        return self._draw_mask(self.load_image().size)

    def overlay(self) -> Image.Image:
        """Draw the heatmap in color over the downscaled image."""
        image = self.load_image().copy()
        mask = self._draw_mask(image.size)
        mask.putpalette(_PALETTE.tobytes(), "RGBA")
        colors = mask.convert("RGBA")
        image.paste(colors, mask=colors)
        return image

    def _draw_mask(self, size: tuple[int, int]) -> Image.Image:
        x0, x1 = _scale_interval(self.box.x0, self.box.x1, self.width, size[0])
        y0, y1 = _scale_interval(self.box.y0, self.box.y1, self.height, size[1])
        levels = Image.fromarray((self.cells * (255 / self.cells.max())).round().astype(np.uint8))
        mask = Image.new("L", size)
        mask.paste(levels.resize((x1 - x0, y1 - y0), Image.Resampling.BICUBIC), (x0, y0))
        return mask


def find_peak(cells: FloatArray, box: Box) -> Point:
    """Return the center of the highest cell of `cells`, a grid that covers `box`."""
    row, column = divmod(int(cells.argmax()), cells.shape[1])
    x = box.x0 + (column + 0.5) / cells.shape[1] * (box.x1 - box.x0)
    y = box.y0 + (row + 0.5) / cells.shape[0] * (box.y1 - box.y0)
    return Point(x=int(x), y=int(y))


def _scale_interval(start: float, stop: float, old_size: int, new_size: int) -> tuple[int, int]:
    """Map an interval on an axis of `old_size` pixels to at least one pixel of `new_size`."""
    new_start = min(round(start * new_size / old_size), new_size - 1)
    return new_start, max(round(stop * new_size / old_size), new_start + 1)


def _build_resampling_matrix(cell_count: int, start: float, stop: float) -> NDArray[np.float64]:
    """Return [target, source]: the fraction of each cell of [start, stop] in each one of [0, 1]."""
    target, source = np.linspace(0, 1, cell_count + 1), np.linspace(start, stop, cell_count + 1)
    ends = np.minimum(target[1:, None], source[1:])
    overlap = ends - np.maximum(target[:-1, None], source[:-1])
    weights: NDArray[np.float64] = overlap.clip(min=0) * cell_count / (stop - start)
    return weights
