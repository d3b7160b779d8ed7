"""Combines a description's attribute map, traits and text into one value for each attribute."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from gemzsl.descriptions.prose.loose_traits import read_loose_trait
from gemzsl.descriptions.prose.reader import ProseReader
from gemzsl.descriptions.trait_parser import (
    AttributeValue,
    build_description_error,
    parse_attribute_entry,
    parse_trait,
)
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.errors import ErrorCode, InvalidInputError


class Resolution(NamedTuple):
    """The `values` by attribute index, and the exact traits read from loose traits and text."""

    values: dict[int, AttributeValue]
    inferred_traits: list[str]


def resolve_values(
    attributes: Mapping[str, Any], traits: Iterable[str], text: str | None, vocabulary: Vocabulary
) -> Resolution:
    """Parse all three fields. Raise `InvalidInputError` for an invalid attribute or trait.

    A group takes its values from the first of these that describes it: `attributes` and `traits`,
    a loose trait about a whole region (`black head`), and `text`.
    """
    values: dict[int, AttributeValue] = {}
    inferred_traits, related_traits = [], []

    def add_values(entries: Iterable[AttributeValue]) -> None:
        for entry in entries:
            if values.setdefault(entry.attribute_index, entry).value != entry.value:
                name = vocabulary.names[entry.attribute_index]
                raise build_description_error(f"{name} is specified twice, with different values.")

    for name, value in attributes.items():
        add_values(parse_attribute_entry(name, value, vocabulary))
    for trait in traits:
        try:
            entries = list(parse_trait(trait, vocabulary))
        except InvalidInputError as error:
            is_unknown = error.code == ErrorCode.UNKNOWN_ATTRIBUTE
            if not (is_unknown and (reading := read_loose_trait(trait, vocabulary))):
                raise
            entries = [entry for item in reading.stated for entry in parse_trait(item, vocabulary)]
            inferred_traits += reading.stated
            related_traits += reading.related
        add_values(entries)
    text_traits = ProseReader(vocabulary).read_traits(text) if text else []
    for fallback_traits in filter(None, (related_traits, text_traits)):
        described_groups = set(vocabulary.group_indices[list(values)])
        for trait in fallback_traits:
            entries = list(parse_trait(trait, vocabulary))
            if vocabulary.group_indices[entries[0].attribute_index] not in described_groups:
                add_values(entries)
                inferred_traits.append(trait)
    return Resolution(values, list(dict.fromkeys(inferred_traits)))
