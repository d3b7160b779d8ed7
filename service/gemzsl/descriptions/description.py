"""A class description as the user provided it, and its encoding as inputs of the class graph."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemzsl._internal.types import FloatArray
from gemzsl.config import MAX_TEXT_LENGTH
from gemzsl.descriptions.normalization import validate_name
from gemzsl.descriptions.resolution import resolve_values
from gemzsl.descriptions.trait_parser import (
    PERCENT,
    AttributeValue,
    build_description_error,
    is_string_list,
    validate_attribute_value,
)
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.errors import ErrorCode, GemzslError, InvalidInputError, TooLargeError, truncate_repr
from gemzsl.tabular.cell_values import split_traits

_FIELDS = ("name", "attributes", "traits", "text")
# Added by `GET /classes/{name}`. They are ignored, so that a client can send the response back.
_READ_ONLY_FIELDS = ("seen", "active", "reason", "examples", "predicted", "inferred_traits")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
# Small enough to keep the class graph's conjugate gradient system positive definite.
_MAX_EXTRA_WEIGHT = 0.25


class EncodedDescription(NamedTuple):
    """Attribute `values` [K], and `known_mask` [K], which is 1 where the group is described.

    A numeric value is in its attribute's unit, and every other kind is in [0, 1]. `known_mask` is
    above 1 for a number outside the seen classes' range: see `_weight_out_of_range`.
    """

    values: FloatArray
    known_mask: FloatArray

    def is_equivalent(self, other: EncodedDescription) -> bool:
        """Return whether both describe the same groups with the same canonical values."""
        values, other_values = self.get_canonical_values(), other.get_canonical_values()
        is_close = np.allclose(values, other_values, atol=1e-5, rtol=1e-6)
        return is_close and np.array_equal(self.known_mask > 0, other.known_mask > 0)

    def get_canonical_values(self) -> FloatArray:
        """Return `values` in a form that is equal for equivalent descriptions."""
        return self.values


class _ScaleInvariantDescription(EncodedDescription):
    """An encoding of proportions only, whose meaning does not depend on their common scale."""

    def get_canonical_values(self) -> FloatArray:
        return self.values / np.float32(self.values.max())


class Interpretation(NamedTuple):
    """An encoding, and the traits read from text and loose traits: None if there are neither."""

    encoded: EncodedDescription
    inferred_traits: list[str] | None


@dataclass(frozen=True)
class Description:
    """A class name with an attribute vector, or with any of an attribute map, traits and text.

    `origin` is the prefix of error messages that locates the class in its file: `Row 3: `.
    """

    name: str
    attributes: list[Any] | dict[str, Any] | None = None
    traits: list[str] | None = None
    origin: str = ""
    text: str | None = None

    @classmethod
    def parse(cls, fields: object, origin: str = "") -> Description:
        """Create a description from a JSON object. Validate its name, keys and field types."""
        if not isinstance(fields, Mapping):
            raise build_description_error(
                f"{origin}A class must be an object with `name` and `attributes`, `traits` or "
                f"`text`, got {truncate_repr(fields)}."
            )
        try:
            name = validate_name(fields.get("name"))
        except GemzslError as error:
            raise error.with_context(origin) from None
        attributes, traits = fields.get("attributes"), fields.get("traits")
        if isinstance(traits, str):
            traits = split_traits(traits)
        if isinstance(text := fields.get("text"), str):
            text = str(text).strip() or None
        description = cls(name, attributes, traits, origin, text)
        if unknown_keys := [key for key in fields if key not in _FIELDS + _READ_ONLY_FIELDS]:
            detail = f"field {truncate_repr(unknown_keys[0])} is not one of {', '.join(_FIELDS)}."
        elif not isinstance(attributes, list | dict | None):
            detail = f"`attributes` must be a list or a map, got {truncate_repr(attributes)}."
        elif not (traits is None or is_string_list(traits)):
            detail = f"`traits` must be a list of strings, got {truncate_repr(traits)}."
        elif not isinstance(text, str | None) or _SURROGATE.search(text or ""):
            detail = f"`text` must be a string of valid Unicode, got {truncate_repr(text)}."
        elif text and len(text) > MAX_TEXT_LENGTH:
            detail = f"`text` must have at most {MAX_TEXT_LENGTH:,} characters, got {len(text):,}."
            raise TooLargeError(ErrorCode.TEXT_TOO_LONG, description.build_error(detail).detail)
        else:
            return description
        raise description.build_error(detail)

    def encode(self, vocabulary: Vocabulary) -> EncodedDescription:
        """Encode against `vocabulary`. Raise `InvalidInputError` if invalid or uninformative."""
        return self.interpret(vocabulary).encoded

    def interpret(self, vocabulary: Vocabulary) -> Interpretation:
        """Encode as `encode` does, and also return the inferred traits."""
        inferred_traits: list[str] = []
        try:
            if isinstance(self.attributes, list):
                values = self._encode_vector(self.attributes, vocabulary)
                known_mask, is_informative = np.ones_like(values), values.any()
            else:
                provided, inferred_traits = resolve_values(
                    self.attributes or {}, self.traits or (), self.text, vocabulary
                )
                values, known_mask = _encode_values(provided, vocabulary)
                is_informative = values.any() or known_mask[~vocabulary.is_grouped_proportion].any()
        except InvalidInputError as error:
            raise self.build_error(error.detail, error.code) from None
        if not is_informative and self.text and not known_mask.any():
            raise self.build_error(
                "no attribute of the model was recognized in `text`. Describe the appearance in "
                f"English, or provide `traits` such as {vocabulary.format_trait(0)!r}."
            )
        if not is_informative:
            raise self.build_error("no attribute is above zero. Provide `attributes` or `traits`.")
        _weight_out_of_range(values, known_mask, vocabulary)
        is_relative = vocabulary.is_grouped.all() or known_mask.all()
        is_scale_invariant = vocabulary.is_proportion.all() and is_relative and values.any()
        encoding = _ScaleInvariantDescription if is_scale_invariant else EncodedDescription
        has_prose = self.text or inferred_traits
        return Interpretation(encoding(values, known_mask), inferred_traits if has_prose else None)

    def validate_numeric_ranges(self, encoded: EncodedDescription, vocabulary: Vocabulary) -> None:
        """Raise `InvalidInputError` for a number too far outside the seen classes' range.

        The limit is the width of that range on either side. Beyond it, the model cannot
        distinguish two numbers.
        """
        for index, (low, high) in vocabulary.numeric_ranges.items():
            width, value = _get_range_width(low, high), float(encoded.values[index])
            if encoded.known_mask[index] and not low - width <= value <= high + width:
                raise self.build_error(
                    f"{truncate_repr(vocabulary.names[index])} is {value:g}, but the seen classes "
                    f"range from {low:g} to {high:g}, so the model accepts {low - width:g} to "
                    f"{high + width:g}. Omit it, or train with images of classes nearer this value."
                )

    def build_error(
        self, detail: str, code: ErrorCode = ErrorCode.INVALID_DESCRIPTION
    ) -> InvalidInputError:
        """Return an error whose message is `detail` prefixed with the origin and the class name."""
        return InvalidInputError(code, f"{self.origin}Class {self.name!r}: {detail}")

    def _encode_vector(self, vector: list[Any], vocabulary: Vocabulary) -> FloatArray:
        """Validate a full attribute vector, and return its values."""
        if self.traits:
            raise build_description_error("an `attributes` list cannot be combined with `traits`.")
        if len(vector) != len(vocabulary):
            raise build_description_error(
                f"`attributes` has {len(vector)} numbers, but the model has {len(vocabulary)} "
                "attributes. Provide one number for each, in the model's order, or use a map."
            )
        for i, (value, attribute) in enumerate(zip(vector, vocabulary.attributes, strict=True)):
            # The inline check spares most values a call and the formatting of their field name.
            max_value = PERCENT if attribute.kind == "proportion" else 1
            if not (type(value) in (int, float) and 0 <= value <= max_value):
                validate_attribute_value(attribute, value, f"attributes[{i}] ({attribute.name})")
        return _convert_to_fractions(np.array(vector, np.float32), vocabulary.is_proportion)


def _encode_values(
    provided: dict[int, AttributeValue], vocabulary: Vocabulary
) -> tuple[FloatArray, FloatArray]:
    """Return the values and the known mask of the attributes `provided`."""
    values, is_unitless = np.zeros(len(vocabulary), np.float32), np.zeros(len(vocabulary), bool)
    values[list(provided)] = [entry.value for entry in provided.values()]
    is_unitless[list(provided)] = [not entry.is_normalized for entry in provided.values()]
    group_mask = np.zeros(len(vocabulary.groups), np.float32)
    group_mask[vocabulary.group_indices[list(provided)]] = 1
    return _convert_to_fractions(values, is_unitless), group_mask[vocabulary.group_indices]


def _weight_out_of_range(values: FloatArray, weights: FloatArray, vocabulary: Vocabulary) -> None:
    """Increase `weights`, a known mask, in place for each number outside the seen classes' range.

    A class graph puts such a number in its first or last bin, and multiplies the bin by the weight.
    The weight grows strictly with the distance, so different numbers give different embeddings.
    """
    for index, (low, high) in vocabulary.numeric_ranges.items():
        excess = float(max(np.float32(low) - values[index], values[index] - np.float32(high)))
        if weights[index] and excess > 0:
            distance = math.log1p(excess / _get_range_width(low, high))
            weights[index] += _MAX_EXTRA_WEIGHT * distance / (1 + distance)


def _get_range_width(low: float, high: float) -> float:
    return high - low or max(abs(high), 1)


def _convert_to_fractions(values: FloatArray, mask: NDArray[np.bool_]) -> FloatArray:
    """Divide `values[mask]` by 100 in place if any of them is above 1, and return `values`."""
    if values[mask].max(initial=0) > 1:
        values[mask] /= PERCENT
    return values
