"""Heatmap coordinates, and merging of the attribute maps of a crop and its full image."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gemzsl.images.decode import Box
from gemzsl.images.heatmap import Heatmap
from gemzsl.inference.attribute_maps import merge_attribute_maps
from gemzsl.inference.signatures import ImageOutputs


@given(st.integers(0, 900), st.integers(0, 500), st.integers(1, 100), st.integers(1, 100))
def test_a_box_heatmap_uses_full_image_coordinates(x, y, width, height):
    cells = np.zeros((10, 10), np.float32)
    cells[2, 7] = 1
    heatmap = Heatmap(
        cells, Box(x, y, x + width, y + height), 1000, 600, lambda: Image.new("RGB", (500, 300))
    )
    peak = heatmap.peak
    assert (peak.x, peak.y) == pytest.approx((x + 0.75 * width, y + 0.25 * height), abs=1)
    assert heatmap.grid.sum() == pytest.approx(1)
    assert heatmap.grid[peak.y // 60, peak.x // 100] > 0 or min(width, height) < 20
    assert heatmap.mask().size == heatmap.overlay().size == (500, 300)


def create_outputs(region, row, column):
    """Return image outputs for `region` whose attribute map is 1 at `row` and `column`."""
    maps = np.zeros((1, 4, 4), np.float32)
    maps[0, row, column] = 1
    return ImageOutputs(None, np.zeros((16, 16)), maps, np.array(region, np.float32), None, None)


def test_an_attribute_outside_the_crop_is_located_by_the_full_image():
    crop, full_image = create_outputs([0, 0, 0.5, 0.5], 0, 0), create_outputs([0, 0, 1, 1], 3, 3)
    assert merge_attribute_maps(crop, full_image)[0, 8:, 8:].sum() == pytest.approx(1)


def test_the_crop_refines_an_attribute_inside_it():
    crop, full_image = create_outputs([0, 0, 0.5, 0.5], 3, 0), create_outputs([0, 0, 1, 1], 0, 0)
    assert merge_attribute_maps(crop, full_image)[0, 5:8, :3].sum() == pytest.approx(1)
