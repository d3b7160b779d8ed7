"""The in-memory dataset that training and evaluation use, independent of the layout on disk."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gemzsl._internal.types import FloatArray
from gemzsl.descriptions.description import Description
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.errors import GemzslError
from gemzsl.images.decode import Box, DecodedImage, decode_image


@dataclass(frozen=True)
class Sample:
    """A labeled image with its optional annotations."""

    path: Path
    label: int
    # One [F, 2] array per viewing: x and y as fractions of the image size.
    fixation_sequences: Sequence[FloatArray] = ()
    # [P, 2] part locations in pixels; NaN for an occluded part.
    parts: FloatArray = field(default_factory=lambda: np.zeros((0, 2), np.float32))
    box: FloatArray | None = None  # [4] the object's bounding box: x0, y0, x1, y1 in pixels
    crop: Box | None = None  # the region of the file to decode; None for the full image

    @property
    def fixations(self) -> FloatArray:
        """The concatenated fixation sequences, [F, 2]."""
        return np.concatenate([np.zeros((0, 2), np.float32), *self.fixation_sequences])

    def get_cache_key(self) -> tuple[object, ...]:
        """Return a key that changes with the file's path, size or modification time, or `crop`."""
        stat = self.path.stat()
        return str(self.path.resolve()), stat.st_size, stat.st_mtime_ns, *(self.crop or ())

    def load_image(self, image_size: int) -> DecodedImage:
        """Decode the image with the serving decoder. Errors are prefixed with the path."""
        try:
            return decode_image(self.path, image_size, self.crop)
        except GemzslError as error:
            raise error.with_context(f"{self.path}: ") from error


@dataclass(frozen=True)
class Split:
    """The seen or the unseen classes, with their samples. A label indexes `descriptions`."""

    descriptions: list[Description]
    attributes: FloatArray  # [C, K] the class graph's input values
    known_mask: FloatArray  # [C, K] 1 where the description gives the attribute
    train: list[Sample]
    test: list[Sample]

    @classmethod
    def from_descriptions(
        cls,
        descriptions: list[Description],
        vocabulary: Vocabulary,
        train: list[Sample],
        test: list[Sample],
    ) -> Split:
        """Create a split, encoding `descriptions` as the server does."""
        encoded = [description.encode(vocabulary) for description in descriptions]
        stacked = np.array(encoded, np.float32).reshape(-1, 2, len(vocabulary))
        return cls(descriptions, stacked[:, 0].copy(), stacked[:, 1].copy(), train, test)

    @property
    def names(self) -> list[str]:
        """The class names, in label order."""
        return [description.name for description in self.descriptions]


@dataclass(frozen=True)
class Dataset:
    """Seen and unseen classes that share one attribute vocabulary."""

    credit: str
    license_terms: str
    vocabulary: Vocabulary
    seen: Split
    unseen: Split
    word_vectors: FloatArray | None = None  # [K, W] an embedding of each attribute's name
    attribute_parts: NDArray[np.bool_] | None = None  # [K, P] the parts that each one describes

    def without_test_data(self) -> Dataset:
        """Return a copy without the test samples and the unseen classes."""
        empty_split = Split.from_descriptions([], self.vocabulary, [], [])
        return replace(self, seen=replace(self.seen, test=[]), unseen=empty_split)
