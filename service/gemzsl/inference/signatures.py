"""The inputs and outputs of the two graphs that every method exports, and `Runtime`."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from gemzsl._internal.types import FloatArray
from gemzsl.config import Precision, RuntimeName

Arrays = Sequence[NDArray[Any]]

# The tensor names are stored in every model directory. They follow the named tuples' order.
# pixels [B, 3, S, S] uint8; size [B, 2], each image's width and height before padding;
# overview [B], 0 to let the model choose a crop and 1 to use the full image.
IMAGE_INPUT_NAMES = ("pixels", "size", "overview")
IMAGE_OUTPUT_NAMES = ("embedding", "gaze", "maps", "region", "attributes", "familiarity")
CLASS_INPUT_NAMES = ("values", "known", "example_mean", "example_count")
CLASS_OUTPUT_NAMES = ("prototype", "bias", "map_weights")


class ImageOutputs(NamedTuple):
    """The image graph's outputs for one image."""

    embedding: FloatArray  # [D]
    gaze: FloatArray  # [G, G] over the full image; sums to 1
    maps: FloatArray  # [K + P, M, M] each attribute's, then each part's, over `region`; sum to 1
    region: FloatArray  # [4] x0, y0, x1, y1 as fractions of the image
    attributes: FloatArray  # [K] attribute scores
    in_distribution_score: FloatArray  # [] high for images like those of the training classes


class ClassInputs(NamedTuple):
    """The class graph's inputs for C classes."""

    values: FloatArray  # [C, K]
    known_mask: FloatArray  # [C, K] 1 if the group is described; more for an out-of-range number
    example_mean: FloatArray  # [C, D] the mean embedding of the example images
    example_count: FloatArray  # [C]

    def with_descriptions(self, values: FloatArray, known_mask: FloatArray) -> ClassInputs:
        """Repeat one class for each row of `values` and `known_mask`, which replace its own."""
        count = len(values)
        return ClassInputs(
            values, known_mask, self.example_mean.repeat(count, 0), self.example_count.repeat(count)
        )


class ClassEmbeddings(NamedTuple):
    """The class graph's outputs for C classes. A logit is embedding · prototype + bias."""

    prototype: FloatArray  # [C, D]
    bias: FloatArray  # [C]
    map_weights: FloatArray  # [C, K] each attribute map's weight in the class's heatmap


class Runtime(Protocol):
    """Runs the two graphs. Its methods may be called from several threads at once."""

    name: RuntimeName
    device: str
    precision: Precision

    def run_image(self, inputs: Arrays, use_all_cores: bool = False) -> Arrays:
        """Map `IMAGE_INPUT_NAMES` to `IMAGE_OUTPUT_NAMES`, on all cores if `use_all_cores`."""

    def open_multithreaded_session(self) -> None:
        """Prepare now for calls with `use_all_cores`, instead of on demand."""

    def run_class(self, inputs: Arrays) -> Arrays:
        """Map the fields of `ClassInputs` to those of `ClassEmbeddings`."""
