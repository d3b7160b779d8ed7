"""`Describer`: suggests class descriptions, and finds the classes similar to one."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from gemzsl._internal.types import FloatArray
from gemzsl.descriptions.description import Description
from gemzsl.images.decode import ImageSource
from gemzsl.inference.scoring import get_temperature, softmax, top_k_indices
from gemzsl.options import to_box
from gemzsl.recognizer import Recognizer
from gemzsl.registry.encoding import try_encode
from gemzsl.registry.similarity import Lookalikes, find_similar_classes

# A class's `attributes`: each name maps to True (a trait, or yes), False (no) or a number.
AttributeMap = dict[str, bool | float]

# `from_photo` averages this many seen classes, with a softmax at a multiple of the temperature.
_NEIGHBOR_COUNT = 10
_TEMPERATURE_SCALE = 4.0
# The weight of the image's standardized attribute evidence, in log space.
_EVIDENCE_WEIGHT = 0.2
# A group's second value is selected if it exceeds this fraction of the group's maximum.
_SECONDARY_TRAIT_RATIO = 0.85
# A binary value within a group is selected at or above this threshold.
_GROUPED_BINARY_THRESHOLD = 0.5
# An ungrouped binary attribute between these thresholds is left undescribed.
_NEGATIVE_THRESHOLD, _POSITIVE_THRESHOLD = 0.35, 0.65


class Describer:
    """Suggests and compares class descriptions for a `Recognizer`. It never changes the state."""

    def __init__(self, recognizer: Recognizer) -> None:
        self._recognizer = recognizer
        self._registry = recognizer.classes
        self._vocabulary = recognizer.classes.vocabulary

    def from_photo(self, photo: ImageSource, box: Sequence[float] | None = None) -> AttributeMap:
        """Suggest a description of the subject of an image.

        The attributes of the most similar seen classes are averaged. The values within each group
        are then reweighted by the image's attribute evidence.

        Args:
            photo: A path, the bytes of an image file, or a Pillow image.
            box: Use only the region x0, y0, x1, y1, in pixels or as fractions of the image.

        Returns:
            A mapping that `Recognizer.add_class` accepts as `attributes`.

        Raises:
            GemzslError: The image or box is invalid, or the model or the state fails.
        """
        recognizer, snapshot = self._recognizer, self._registry.get_snapshot()
        outputs = recognizer.embed_image(recognizer.decode_image(photo, to_box(box)).image)
        logits = snapshot.compute_logits(outputs.embedding)[: snapshot.seen_class_count]
        neighbors = top_k_indices(logits, _NEIGHBOR_COUNT)
        temperature = _TEMPERATURE_SCALE * get_temperature(recognizer.manifest.calibration, "gzsl")
        weights = softmax(logits[neighbors] / np.float32(temperature))
        mean_values = weights @ self._registry.predicted_attributes[neighbors]
        evidence = outputs.attributes / (outputs.attributes.std() + 1e-12)
        factors = np.exp(_EVIDENCE_WEIGHT * (evidence * self._vocabulary.is_grouped))
        return self._select_dominant_traits(mean_values * factors)

    def from_class(self, name: str, *, include_text: bool = True) -> AttributeMap:
        """Return a registered class's full description, or a seen class's dominant traits.

        Args:
            name: The name of a seen or registered class.
            include_text: Include the traits that are read from the class's `text`.

        Returns:
            A mapping that `Recognizer.add_class` accepts as `attributes`.

        Raises:
            InvalidInputError: The class does not exist.
            ConflictError: The class is inactive.
        """
        snapshot = self._registry.get_snapshot()
        inputs = self._registry.get_class_inputs(name, snapshot)
        if snapshot.get_class_index(name) < snapshot.seen_class_count:
            return self._select_dominant_traits(inputs.values[0])
        if not include_text and (detail := self._registry.get(name)).text:
            stated = try_encode(
                Description(name, detail.attributes, detail.traits), self._vocabulary
            )
            return {} if isinstance(stated, str) else self._decode_attributes(*stated)
        return self._decode_attributes(inputs.values[0], inputs.known_mask[0])

    def apply_overrides(self, attributes: AttributeMap, overrides: Description) -> AttributeMap:
        """Return `attributes` with every group that `overrides` describes replaced."""
        encoded = overrides.encode(self._vocabulary)
        return self.remove_overridden(attributes, overrides) | self._decode_attributes(*encoded)

    def remove_overridden(self, attributes: AttributeMap, overrides: Description) -> AttributeMap:
        """Return `attributes` without the groups that `overrides` describes."""
        known_mask = overrides.encode(self._vocabulary).known_mask
        get_index = self._vocabulary.get_attribute_index
        return {
            name: value for name, value in attributes.items() if not known_mask[get_index(name)]
        }

    def find_similar_classes(self, description: Description) -> Lookalikes:
        """Return the known classes most similar to `description`, without registering it."""
        inputs = self._registry.create_class_inputs(description.encode(self._vocabulary))
        return find_similar_classes(description.name, inputs, self._registry)

    def _iter_group_indices(self) -> Iterator[NDArray[np.intp]]:
        """Yield the attribute indices of each group."""
        for group_index in range(len(self._vocabulary.groups)):
            yield np.flatnonzero(self._vocabulary.group_indices == group_index)

    def _select_dominant_traits(self, values: FloatArray | NDArray[np.float64]) -> AttributeMap:
        """Reduce estimated attribute values [K] to the confident ones of each group."""
        result: AttributeMap = {}
        for indices in self._iter_group_indices():
            attribute, group_values = self._vocabulary.attributes[indices[0]], values[indices]
            if attribute.value:
                if attribute.kind == "binary":
                    selected = indices[group_values >= _GROUPED_BINARY_THRESHOLD]
                else:
                    max_count = 1 if attribute.kind == "categorical" else 2
                    top = indices[top_k_indices(group_values.astype(np.float32), max_count)]
                    selected = top[values[top] > _SECONDARY_TRAIT_RATIO * group_values.max()]
                result |= {self._vocabulary.names[index]: True for index in selected}
            elif attribute.kind == "numeric":
                result[attribute.name] = float(f"{group_values[0]:.4g}")
            elif attribute.kind == "proportion":
                result[attribute.name] = round(float(group_values[0]), 2)
            elif not _NEGATIVE_THRESHOLD < group_values[0] < _POSITIVE_THRESHOLD:
                result[attribute.name] = bool(group_values[0] >= _POSITIVE_THRESHOLD)
        return result

    def _decode_attributes(self, values: FloatArray, known_mask: FloatArray) -> AttributeMap:
        """Invert `Description.encode`: map the described attributes of `values` [K] by name."""
        result: AttributeMap = {}
        for indices in self._iter_group_indices():
            attribute, group_values = self._vocabulary.attributes[indices[0]], values[indices]
            is_flag = attribute.value or attribute.kind == "binary"
            is_boolean = is_flag and np.isin(group_values, (0, 1)).all()
            # One nonzero value in a group implies the zeros of the others.
            omit_zeros = attribute.value and (group_values.any() or attribute.kind == "proportion")
            for index, value in zip(indices, group_values, strict=True):
                if known_mask[index] and (value or not omit_zeros):
                    # `str` restores the digits of the input: 0.1, not 0.10000000149011612.
                    number = float(str(value))
                    result[self._vocabulary.names[index]] = bool(value) if is_boolean else number
        return result
