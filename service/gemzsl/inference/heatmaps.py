"""Gaze and attribute heatmaps, for a new image or one in the image cache."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from gemzsl._internal.timing import time_stage
from gemzsl._internal.types import FloatArray
from gemzsl.images.decode import Box, DecodedImage, ImageSource
from gemzsl.images.encode import encode_jpeg
from gemzsl.images.heatmap import Heatmap
from gemzsl.inference.attribute_maps import merge_attribute_maps
from gemzsl.inference.engine import InferenceEngine
from gemzsl.inference.signatures import ImageOutputs
from gemzsl.storage.image_cache import CachedImage, ImageCache

_ALL_MAPS = slice(None)
# Maps whose weight is below this fraction of the largest are left out of a weighted sum.
_MIN_RELATIVE_WEIGHT = 0.01


class HeatmapGenerator:
    """Creates heatmaps. `weights` [K + P] sum the attribute maps, and None selects the gaze map."""

    def __init__(self, engine: InferenceEngine, image_cache: ImageCache) -> None:
        self.image_cache = image_cache
        self._engine = engine

    def compute_attribute_maps(
        self, image: Image.Image, map_indices: NDArray[np.intp] | slice = _ALL_MAPS
    ) -> tuple[ImageOutputs, FloatArray]:
        """Return the image graph's outputs, and attribute maps [K, G, G] of the full image."""
        outputs = self._engine.encode_crop_and_full_image(image)
        crop, full_image = (output._replace(maps=output.maps[map_indices]) for output in outputs)
        return outputs[0], merge_attribute_maps(crop, full_image)

    def cache_image(self, source: ImageSource, decoded: DecodedImage, gaze: FloatArray) -> str:
        """Store downscaled copies of an image and of its classified box. Return the image_id."""
        full_image = self._decode_full_image(source, decoded)
        with time_stage("keep"):
            crop = b"" if full_image is decoded.image else encode_jpeg(decoded.image)
            width, height = decoded.width, decoded.height
            cached = CachedImage(encode_jpeg(full_image), crop, width, height, decoded.box, gaze)
            return self.image_cache.put_image(cached)

    def create_heatmap(
        self, source: ImageSource, box: Box | None, weights: FloatArray | None
    ) -> Heatmap:
        """Create a heatmap for `box` of an image."""
        decoded = self._engine.decode_image(source, box)
        if weights is None:
            cells = self._engine.encode_image(decoded.image).gaze
        else:
            cells = self._sum_maps(decoded.image, weights)
        load_image = cache(lambda: self._decode_full_image(source, decoded))
        return Heatmap(cells, decoded.box, decoded.width, decoded.height, load_image)

    def create_cached_heatmap(self, image_id: str, weights: FloatArray | None) -> Heatmap:
        """Create a heatmap for a cached image. Its gaze map is cached with it."""
        cached = self.image_cache.get_image(image_id)
        load_image = cache(lambda: self._engine.decode_image(cached.full_image).image)
        cells = cached.gaze
        if weights is not None:
            image = self._engine.decode_image(cached.crop).image if cached.crop else load_image()
            cells = self._sum_maps(image, weights)
        return Heatmap(cells, cached.box, cached.width, cached.height, load_image)

    def _sum_maps(self, image: Image.Image, weights: FloatArray) -> FloatArray:
        indices = np.flatnonzero(weights > _MIN_RELATIVE_WEIGHT * weights.max())
        _, maps = self.compute_attribute_maps(image, indices)
        weighted_sum: FloatArray = (weights[indices, None, None] * maps).sum(0)
        return weighted_sum

    def _decode_full_image(self, source: ImageSource, decoded: DecodedImage) -> Image.Image:
        is_full_image = decoded.box == (0, 0, decoded.width, decoded.height)
        return decoded.image if is_full_image else self._engine.decode_image(source).image
