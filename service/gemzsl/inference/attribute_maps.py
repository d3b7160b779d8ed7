"""Merges the attribute maps of a crop and of the full image."""

import numpy as np

from gemzsl._internal.types import FloatArray
from gemzsl.inference.signatures import ImageOutputs


def merge_attribute_maps(crop: ImageOutputs, full_image: ImageOutputs) -> FloatArray:
    """Return maps [K, G, G] on the gaze map's grid. Each sums to 1.

    The crop often excludes the tail and the legs. So the full image decides how much of each
    attribute's mass lies inside the crop, and the crop's finer map distributes that mass.
    """
    grid_size = len(crop.gaze)
    crop_maps, coverage = _resample_to_grid(crop.maps, crop.region, grid_size)
    full_maps, _ = _resample_to_grid(full_image.maps, full_image.region, grid_size)
    crop_maps = crop_maps * coverage + np.float32(1e-20)
    mass_inside = (full_maps * coverage).sum((1, 2), keepdims=True)
    scale = mass_inside / crop_maps.sum((1, 2), keepdims=True)
    maps = crop_maps * scale + full_maps * (1 - coverage)
    normalized: FloatArray = maps / maps.sum((1, 2), keepdims=True)
    return normalized


def _resample_to_grid(
    maps: FloatArray, region: FloatArray, grid_size: int
) -> tuple[FloatArray, FloatArray]:
    """Resample maps of `region` to the image's grid. Also return each cell's covered fraction."""
    x0, y0, x1, y1 = region.tolist()
    y_weights, y_coverage = _compute_axis_weights(maps.shape[1], y0, y1, grid_size)
    x_weights, x_coverage = _compute_axis_weights(maps.shape[2], x0, x1, grid_size)
    return y_weights @ maps @ x_weights.T, y_coverage[:, None] * x_coverage


def _compute_axis_weights(
    patch_count: int, start: float, stop: float, grid_size: int
) -> tuple[FloatArray, FloatArray]:
    """Return linear interpolation weights [G, M] and covered fractions [G] along one axis."""
    edges = np.linspace(0, 1, grid_size + 1, dtype=np.float32)
    positions = ((edges[:-1] + edges[1:]) / 2 - start) / (stop - start) * patch_count - 0.5
    patches = np.arange(patch_count, dtype=np.float32)
    distances = np.abs(positions.clip(0, patch_count - 1)[:, None] - patches)
    overlap = np.minimum(edges[1:], stop) - np.maximum(edges[:-1], start)
    return (1 - distances).clip(min=0), (overlap * grid_size).clip(0, 1)
