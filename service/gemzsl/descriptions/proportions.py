"""Detection and conversion of the scale of proportions, fractions or percent, across classes.

A proportion with no `%` sign is called unitless. One description is in percent if any of its
unitless proportions is above 1. A table has one scale for all of its rows, so each row is converted
to a description that has the same meaning in isolation.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from gemzsl.descriptions.description import Description
from gemzsl.descriptions.trait_parser import (
    PERCENT,
    AttributeValue,
    build_description_error,
    parse_trait,
)
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.errors import InvalidInputError, truncate_repr
from gemzsl.tabular.cell_values import PercentText, percent_to_fraction

# A table is wide if it has this many percentage columns for each column with no value above 1.
_MIN_PERCENT_COLUMN_RATIO = 8


class _Occurrence(NamedTuple):
    """A unitless proportion, and its location for error messages."""

    origin: str
    attribute_name: str
    value: float

    def __str__(self) -> str:
        return f"{self.origin}{truncate_repr(self.attribute_name)} is {self.value:g}"


class ScaleDetector:
    """Infers one scale for the unitless proportions of a table.

    `is_export` marks a table with the header of an export, whose rows may have been written from
    descriptions on different scales.
    """

    def __init__(self, vocabulary: Vocabulary, *, is_export: bool) -> None:
        self._vocabulary = vocabulary
        self._is_export = is_export
        self._row_count = 0
        self._maxima: dict[int, _Occurrence] = {}
        self._percent_sign_indices: set[int] = set()
        self._first_fraction_row: _Occurrence | None = None

    def add_row(
        self, row_number: int, values: Mapping[int, float], percent_indices: Iterable[int]
    ) -> None:
        """Record a row's unitless `values` by attribute index, and the indices that had a `%`."""
        self._row_count += 1
        self._percent_sign_indices.update(percent_indices)
        origin, names = f"Row {row_number}: ", self._vocabulary.names
        for index, value in values.items():
            previous = self._maxima.get(index)
            if (previous.value if previous else 0) < value <= PERCENT:
                self._maxima[index] = _Occurrence(origin, names[index], value)
        if self._is_export and not self._first_fraction_row and values:
            index = max(values, key=values.__getitem__)
            if 0 < values[index] <= 1:
                self._first_fraction_row = _Occurrence(origin, names[index], values[index])

    def is_percent(self) -> bool:
        """Return whether all rows are in percent. Raise `InvalidInputError` if ambiguous."""
        maxima, groups = self._maxima, self._vocabulary.group_indices
        percent_indices = [index for index, maximum in maxima.items() if maximum.value > 1]
        if not percent_indices:
            for index in sorted(self._percent_sign_indices & maxima.keys()):
                if maxima[index].value == 1:
                    raise _build_scale_error(maxima[index], "other cells of its column have a %")
            return False
        reason = f"others are percentages ({maxima[percent_indices[0]]})"
        if self._first_fraction_row:
            # A model with only grouped proportions ignores a row's scale, so rows may differ.
            if self._vocabulary.is_grouped_proportion.all():
                return False
            raise _build_scale_error(self._first_fraction_row, reason)
        percent_groups = {groups[index] for index in percent_indices}
        ambiguous = [maxima[index] for index in maxima if groups[index] not in percent_groups]
        is_wide = len(percent_indices) >= _MIN_PERCENT_COLUMN_RATIO * len(ambiguous)
        if not is_wide and self._row_count > 1 and not self._is_export:
            raise _build_scale_error(ambiguous[0], f"its column has no value above 1 and {reason}")
        return True


def parse_unitless_proportion(trait: str, vocabulary: Vocabulary) -> AttributeValue | None:
    """Parse a trait such as `rust: 40`. Return None unless it is a valid unitless proportion."""
    if not trait.rstrip("., ")[-1:].isdigit():
        return None
    try:
        entry = next(parse_trait(trait, vocabulary), None)
    except InvalidInputError:  # `Description.encode` reports it, with the class name.
        return None
    return None if entry is None or entry.is_normalized else entry


def apply_scale(
    attributes: dict[str, Any],
    percent_columns: Collection[str],
    traits: list[str],
    vocabulary: Vocabulary,
    is_percent_table: bool,
) -> None:
    """Convert a row's `attributes` and `traits` in place to keep their meaning outside the table.

    `percent_columns` are the keys of `attributes` whose cells had a `%` sign.
    """
    if not (is_percent_table or percent_columns):
        return
    proportions = {
        name: value
        for name, value in attributes.items()
        if isinstance(value, float)
        and vocabulary.attributes[vocabulary.get_attribute_index(name)].kind == "proportion"
    }
    entries = [parse_unitless_proportion(trait, vocabulary) for trait in traits]
    unitless_values = [value for name, value in proportions.items() if name not in percent_columns]
    unitless_values += [entry.value for entry in entries if entry]
    is_percent_row = is_percent_table or not any(unitless_values) or max(unitless_values) > 1
    if is_percent_row and any(value > 1 for value in (*unitless_values, *proportions.values())):
        return
    for name, value in proportions.items():
        # An invalid number stays unchanged, for `Description.encode` to report.
        if (is_percent_row or name in percent_columns) and 0 <= value <= PERCENT:
            attributes[name] = percent_to_fraction(value)
    for index, entry in enumerate(entries):
        if entry and is_percent_table:
            traits[index] += "%"


def format_percentages(description: Description, vocabulary: Vocabulary) -> Description:
    """Return `description` with every nonzero proportion as a percentage with a `%` sign."""
    proportions = _get_unitless_proportions(description, vocabulary)
    is_percent = max(proportions.values(), default=0) > 1

    def format_value(index: int | None, value: Any) -> Any:
        if index not in proportions or not value or type(value) not in (int, float):
            return value
        return PercentText(f"{value}%") if is_percent else PercentText.from_fraction(value)

    def format_trait(trait: str) -> str:
        if not (entry := parse_unitless_proportion(trait, vocabulary)):
            return trait
        index, value, _ = entry
        return f"{vocabulary.names[index]}: {format_value(index, value)}"

    attributes = description.attributes
    if isinstance(attributes, list):
        attributes = [format_value(index, value) for index, value in enumerate(attributes)]
    elif attributes:
        attributes = {
            name: format_value(vocabulary.find_attribute(name), value)
            for name, value in attributes.items()
        }
    traits = [format_trait(trait) for trait in description.traits or ()]
    return replace(description, attributes=attributes, traits=traits or None)


def reject_mixed_scales(
    descriptions: Iterable[Description], vocabulary: Vocabulary
) -> Iterator[Description]:
    """Yield `descriptions`. Raise `InvalidInputError` if they mix scales for an attribute.

    Only ungrouped proportions are checked, and only in descriptions whose scale matters.
    """
    ungrouped = set((vocabulary.is_proportion & ~vocabulary.is_grouped).nonzero()[0].tolist())
    occurrences: dict[tuple[int, bool], _Occurrence] = {}  # The first for each index and scale.
    for description in descriptions:
        proportions = _get_unitless_proportions(description, vocabulary) if ungrouped else {}
        is_percent = max(proportions.values(), default=0) > 1
        is_scale_invariant = len(proportions) == len(vocabulary)
        for index in () if is_scale_invariant else sorted(ungrouped & proportions.keys()):
            if value := proportions[index]:
                occurrence = _Occurrence(description.origin, vocabulary.names[index], value)
                occurrences.setdefault((index, is_percent), occurrence)
                if (index, not is_percent) in occurrences:
                    reason = f"another class is in percent ({occurrences[index, True]})"
                    raise _build_scale_error(occurrences[index, False], reason)
        yield description


def _get_unitless_proportions(description: Description, vocabulary: Vocabulary) -> dict[int, float]:
    """Return a description's valid unitless proportions by attribute index."""
    attributes = description.attributes or {}
    entries: Iterable[tuple[int | None, Any]]
    if isinstance(attributes, list):
        entries = enumerate(attributes[: len(vocabulary)])
    else:
        entries = ((vocabulary.find_attribute(name), value) for name, value in attributes.items())
    proportions = {
        index: value
        for index, value in entries
        if index is not None and vocabulary.attributes[index].kind == "proportion"
        if type(value) in (int, float) and 0 <= value <= PERCENT
    }
    parsed = (parse_unitless_proportion(trait, vocabulary) for trait in description.traits or ())
    return proportions | {entry.attribute_index: entry.value for entry in parsed if entry}


def _build_scale_error(occurrence: _Occurrence, reason: str) -> InvalidInputError:
    return build_description_error(
        f"{occurrence}, which is ambiguous, since {reason}. "
        f"Write {PercentText.from_fraction(occurrence.value)} if it is a fraction or "
        f"{occurrence.value:g}% if it is a percentage, and likewise for the other values up to 1."
    )
