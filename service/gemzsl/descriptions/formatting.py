"""Formatting of attributes, traits and probabilities for display, in the syntax of trait input."""

import re
from collections.abc import Mapping, Sequence

from gemzsl.artifacts.manifest import Attribute
from gemzsl.descriptions.normalization import normalize_attribute_name
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.schemas import Evidence


def format_group_and_value(vocabulary: Vocabulary, index: int) -> tuple[str, str]:
    """Return the display names of an attribute's group and value. The value is "" if ungrouped."""
    attribute, trait = vocabulary.attributes[index], vocabulary.format_trait(index)
    if not attribute.value:
        return _restore_parentheses(trait, attribute.name), ""
    group, separator, value = trait.partition(": ")
    if attribute.name == attribute.value or not separator:
        return normalize_attribute_name(attribute.group), normalize_attribute_name(attribute.value)
    return group, value


def format_group_name(vocabulary: Vocabulary, group: str) -> str:
    """Return a group's display name: `crown color` for `has_crown_color`."""
    first_index = vocabulary.group_indices.tolist().index(vocabulary.groups.index(group))
    return format_group_and_value(vocabulary, first_index)[0]


def format_group_choices(
    vocabulary: Vocabulary, indices: Sequence[int] = ()
) -> dict[str, list[str]]:
    """Map each group's display name to its accepted values. Empty `indices` selects all."""
    groups: dict[str, list[str]] = {}
    for index in indices or range(len(vocabulary)):
        attribute = vocabulary.attributes[index]
        group, value = format_group_and_value(vocabulary, index)
        text = _restore_parentheses(value, attribute.value) if value else _format_domain(attribute)
        groups.setdefault(group, []).append(text)
    return groups


def format_traits(vocabulary: Vocabulary, attributes: Mapping[str, bool | float]) -> list[str]:
    """Format an attribute map as traits, one per group."""
    groups: dict[str, list[str]] = {}
    for name, value in attributes.items():
        index = vocabulary.get_attribute_index(name)
        group, label = format_group_and_value(vocabulary, index)
        text = "" if label and value is True else _format_value(vocabulary.attributes[index], value)
        groups.setdefault(group, []).append(f"{label} {text}".strip())
    return [f"{group}: {', '.join(values)}" for group, values in groups.items()]


def format_evidence(vocabulary: Vocabulary, evidence: Evidence) -> str:
    """Format the attribute and value of `evidence` as a trait."""
    value = True if evidence.value is None else evidence.value
    return format_traits(vocabulary, {evidence.attribute: value})[0]


def format_probability(probability: float) -> str:
    """Format `probability` as a percentage that is never rounded to 100% or to 0%."""
    text = f"{probability:.1%}"
    return {"100.0%": ">99.9%", "0.0%": "<0.1%"}.get(text, text)


def _restore_parentheses(display_name: str, name: str) -> str:
    """Append the parenthesized part of `name`, such as a unit, if normalization removed it."""
    match = re.search(r"\(.*\)", name)
    if match is None or display_name != normalize_attribute_name(name):
        return display_name
    return f"{display_name} {match[0].replace('_', ' ')}"


def _format_domain(attribute: Attribute) -> str:
    """Describe the values that an ungrouped attribute accepts."""
    if attribute.kind != "numeric":
        return "yes, no" if attribute.kind == "binary" else "a share from 0% to 100%"
    unit = f" in {attribute.unit}" if attribute.unit else ""
    low, high = attribute.low, attribute.high
    seen_range = "" if low is None else f" (seen classes: {low:g} to {high:g})"
    return f"a number{unit}{seen_range}"


def _format_value(attribute: Attribute, value: bool | float) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if attribute.kind == "numeric":
        return f"{value:.8g} {attribute.unit or ''}".strip()
    return f"{100 * value:.3g}%"
