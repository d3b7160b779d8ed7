"""Parsing of traits and attribute map entries to the values of single attributes."""

import re
from collections.abc import Iterator
from typing import NamedTuple, TypeGuard

from gemzsl.artifacts.manifest import Attribute
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.errors import ErrorCode, InvalidInputError, truncate_repr
from gemzsl.tabular.cell_values import describe_ambiguity, parse_bool, parse_number, split_values

PERCENT = 100
_MAX_NUMERIC_VALUE = 1e15
# Attribute kind: the minimum, the maximum, and the expected value as error messages state it.
_VALUE_RANGES = {
    "proportion": (0, PERCENT, f"a number from 0 to {PERCENT}"),
    "binary": (0, 1, "yes or no"),
    "categorical": (0, 1, "yes or no"),
    "numeric": (-_MAX_NUMERIC_VALUE, _MAX_NUMERIC_VALUE, "a number"),
}
# The number of `:` or `=` separators at which a trait may be split. It bounds the parsing time.
_MAX_SEPARATOR_COUNT = 8


class AttributeValue(NamedTuple):
    """The value of one attribute. Unless `is_normalized`, a proportion that may be in percent."""

    attribute_index: int
    value: float
    is_normalized: bool


def build_description_error(detail: str) -> InvalidInputError:
    """Return an `invalid_description` error with the message `detail`."""
    return InvalidInputError(ErrorCode.INVALID_DESCRIPTION, detail)


def validate_attribute_value(attribute: Attribute, value: object, field_name: str) -> float:
    """Return `value` if it is in the range of `attribute.kind`; else raise `InvalidInputError`."""
    low, high, expected = _VALUE_RANGES[attribute.kind]
    if isinstance(value, int | float) and not isinstance(value, bool) and low <= value <= high:
        return value
    unit = f" in {attribute.unit}" if attribute.unit else ""
    detail = f"{field_name} must be {expected}{unit}, got {truncate_repr(value)}."
    raise build_description_error(detail)


def parse_attribute_entry(
    name: str, value: object, vocabulary: Vocabulary
) -> Iterator[AttributeValue]:
    """Parse one entry of an attribute map: a group and its choices, or an attribute's value."""
    texts = [value] if isinstance(value, str) else value
    if is_string_list(texts) and (group := vocabulary.find_group(name)):
        for text in texts:
            is_one_choice = vocabulary.find_attribute(f"{group}::{text.strip()}") is not None
            for choice in [text.strip()] if is_one_choice else split_values(text) or [text]:
                index = vocabulary.get_attribute_index(f"{group}::{choice}")
                yield _parse_value(index, True, name, vocabulary)
    elif value is not None:
        yield _parse_value(vocabulary.get_attribute_index(name), value, name, vocabulary)


def parse_trait(trait: str, vocabulary: Vocabulary) -> Iterator[AttributeValue]:
    """Parse `striped`, `wing color: black, white`, `winged: no` or `length_mm: 120`."""
    if vocabulary.find_attribute(trait) is None:
        for separator in reversed(list(re.finditer(r"[:=]+", trait))[:_MAX_SEPARATOR_COUNT]):
            name, text = trait[: separator.start()].strip(), trait[separator.end() :].strip()
            if vocabulary.find_group(name):
                return parse_attribute_entry(name, text, vocabulary)
            if (index := vocabulary.find_attribute(name)) is not None:
                number = parse_number(text)
                is_unitless = number and not (number.unit or number.has_ambiguous_separator)
                value = number.value if number and is_unitless else text
                return iter([_parse_value(index, value, name, vocabulary)])
    return parse_attribute_entry(trait, True, vocabulary)


def is_string_list(value: object) -> TypeGuard[list[str]]:
    """Return whether `value` is a list of strings."""
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _parse_value(index: int, value: object, name: str, vocabulary: Vocabulary) -> AttributeValue:
    """Parse and validate a value for attribute `index`. `name` is for error messages."""
    attribute, field_name = vocabulary.attributes[index], truncate_repr(name)
    is_numeric, is_proportion = attribute.kind == "numeric", attribute.kind == "proportion"
    if isinstance(value, str):
        boolean, number = parse_bool(value.strip()), parse_number(value.strip())
        if number and is_proportion and number.unit == "%":
            percentage = validate_attribute_value(attribute, number.value, field_name)
            return AttributeValue(index, percentage / PERCENT, is_normalized=True)
        if number and is_numeric and number.has_ambiguous_separator:
            detail = f"{field_name} is {truncate_repr(value)}, {describe_ambiguity(number)}"
            raise build_description_error(detail)
        if number and not is_proportion and _is_accepted_unit(number.unit, attribute):
            value = number.value
        elif boolean is not None and not is_numeric:
            value = boolean
    if isinstance(value, bool) and not is_numeric:
        return AttributeValue(index, float(value), is_normalized=True)
    valid_value = validate_attribute_value(attribute, value, field_name)
    return AttributeValue(index, valid_value, is_normalized=not is_proportion)


def _is_accepted_unit(unit: str, attribute: Attribute) -> bool:
    """Return whether `unit` is empty, `attribute.unit`, or the last word of `attribute.name`."""
    return unit in ("", attribute.unit, re.split(r"[\s_(\[]", attribute.name.rstrip(")]"))[-1])
