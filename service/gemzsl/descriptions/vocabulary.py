"""A model's attributes and groups, with lookup by any accepted spelling."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np

from gemzsl.artifacts.manifest import Attribute
from gemzsl.descriptions.normalization import format_suggestions, normalize_attribute_name
from gemzsl.errors import ErrorCode, InvalidInputError, truncate_repr


class Vocabulary:
    """A model's attributes in vector order. Class tables may also have `ignored_columns`."""

    def __init__(
        self, attributes: Sequence[Attribute], ignored_columns: Sequence[str] = ()
    ) -> None:
        self.attributes = list(attributes)
        self.ignored_columns = list(ignored_columns)
        self.names = [attribute.name for attribute in attributes]
        self.groups = list(dict.fromkeys(attribute.group for attribute in attributes))
        index_by_group = {group: index for index, group in enumerate(self.groups)}
        self.group_indices = np.array([index_by_group[attribute.group] for attribute in attributes])
        self.is_proportion = np.array([attribute.kind == "proportion" for attribute in attributes])
        # True for one of a group's values; false for a standalone boolean, number or proportion.
        self.is_grouped = np.array([bool(attribute.value) for attribute in attributes])
        # True where a value is only meaningful relative to the other values of its group.
        self.is_grouped_proportion = np.logical_and(self.is_proportion, self.is_grouped)
        # The seen classes' minimum and maximum of each numeric attribute, by index.
        self.numeric_ranges = {
            index: (attribute.low, attribute.high)
            for index, attribute in enumerate(attributes)
            if attribute.low is not None and attribute.high is not None
        }
        # Stored with each attribute vector, to identify the order of its values.
        self.fingerprint = hashlib.sha256("\n".join(self.names).encode()).hexdigest()[:16]
        self._index_by_name = {name: index for index, name in enumerate(self.names)}
        short_keys = zip(map(_build_short_key, attributes), range(len(attributes)), strict=True)
        self._index_by_key = _drop_ambiguous(short_keys) | _build_key_map(self._index_by_name)
        groups = {attribute.group: attribute.group for attribute in attributes if attribute.value}
        self._group_by_key = _build_key_map(groups)

    @classmethod
    def from_names(cls, names: Sequence[str]) -> Vocabulary:
        """Create a vocabulary of proportions named `group::value`. Other names are ungrouped."""
        attributes = []
        for name in names:
            group, _, value = name.partition("::")
            attributes.append(Attribute(name=name, group=group, value=value))
        return cls(attributes)

    def __len__(self) -> int:
        return len(self.names)

    def find_attribute(self, name: str) -> int | None:
        """Return the index of the attribute that `name` refers to, or None."""
        index = self._index_by_name.get(name)
        return _look_up_name(name, self._index_by_key) if index is None else index

    def find_group(self, name: str) -> str | None:
        """Return the model's name for the group of values that `name` refers to, or None."""
        return _look_up_name(name, self._group_by_key)

    def get_attribute_index(self, name: str) -> int:
        """Return an attribute's index. Raise `InvalidInputError`, with suggestions, if unknown."""
        if (index := self.find_attribute(name)) is not None:
            return index
        names_by_key = dict(zip(map(normalize_attribute_name, self.names), self.names, strict=True))
        hint = format_suggestions(normalize_attribute_name(name), names_by_key)
        if group := self.find_group(name) or self.find_group(name.partition(":")[0]):
            values = [attribute.value for attribute in self.attributes if attribute.group == group]
            hint += f" The values of {group} are: {', '.join(values)}."
        detail = f"There is no attribute {truncate_repr(name)}.{hint}"
        raise InvalidInputError(ErrorCode.UNKNOWN_ATTRIBUTE, detail)

    def format_trait(self, index: int) -> str:
        """Return a short trait, such as `crown color: blue`, that resolves to attribute `index`."""
        attribute = self.attributes[index]
        if attribute.name == attribute.value:
            return attribute.name
        for keep_parentheses in (False, True):
            group = normalize_attribute_name(attribute.group, keep_parentheses=keep_parentheses)
            value = normalize_attribute_name(attribute.value, keep_parentheses=keep_parentheses)
            if self.find_attribute(trait := ": ".join(filter(None, (group, value)))) == index:
                return trait
        return attribute.name


def _build_short_key(attribute: Attribute) -> str:
    """Omit the repeated word of `has_wing_shape::rounded-wings`: `wing shape rounded`."""
    group_words = normalize_attribute_name(attribute.group).split()
    value_words = normalize_attribute_name(attribute.value).split()
    value_words = [word for word in value_words if word.removesuffix("s") not in group_words]
    return " ".join(group_words + value_words) if value_words else ""


def _build_key_map[T](values_by_name: dict[str, T]) -> dict[str, T]:
    """Key each value by its normalized name, with and without parentheses, where unambiguous."""
    values_by_key: dict[str, T] = {}
    for keep_parentheses in (False, True):
        values_by_key |= _drop_ambiguous(
            (normalize_attribute_name(name, keep_parentheses=keep_parentheses), value)
            for name, value in values_by_name.items()
        )
    return values_by_key


def _drop_ambiguous[T](pairs: Iterable[tuple[str, T]]) -> dict[str, T]:
    """Return a dict of the pairs whose key is not empty and occurs exactly once."""
    values_by_key: dict[str, list[T]] = {}
    for key, value in pairs:
        values_by_key.setdefault(key, []).append(value)
    return {key: values[0] for key, values in values_by_key.items() if key and len(values) == 1}


def _look_up_name[T](name: str, values_by_key: dict[str, T]) -> T | None:
    """Look up `name` with its parenthesized words, and then without them."""
    value = values_by_key.get(normalize_attribute_name(name, keep_parentheses=True))
    return values_by_key.get(normalize_attribute_name(name)) if value is None else value
