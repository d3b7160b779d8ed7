"""Infers the type of each column of a class table from its title and its cells."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import Literal

from gemzsl.artifacts.manifest import AttributeKind
from gemzsl.descriptions.class_table import NOTE_HEADERS
from gemzsl.descriptions.normalization import normalize_attribute_name
from gemzsl.errors import truncate_repr
from gemzsl.tabular.cell_values import ParsedNumber, parse_bool, parse_number, split_values

type ColumnType = AttributeKind | Literal["ignore"]

_NOTE_TITLES = {*NOTE_HEADERS, "description", "source", "reference", "url", "link"}
_IDENTIFIER_TITLE = re.compile(
    r"(^|.* )(id|sku|ean|isbn|no\.?|nr\.?|#|number|code|index|key)|.*\b(inventory|serial|catalog).*"
)
_PROPORTION_WORDS = {"share", "fraction", "proportion", "probability", "frequency"}
_TITLE_WITH_UNIT = re.compile(
    r".*(\(.+\)|\[.+\]|[ _](n?m|mm|cm|km|in|ft|m?g|kg|lb|oz|m?l|s|v|w|a|hz|deg))", re.I
)

# A column is numeric or binary if this fraction of its cells parses. The other cells are then
# reported as typos, instead of becoming categories.
_MIN_PARSED_FRACTION = 0.8
# With more or longer suffixes than this, cells such as `3rd` and `2 stripes` are categories.
_MAX_UNIT_COUNT = 2
_MAX_UNIT_LENGTH = 6
# Numbers may have a unit that the title lacks if this fraction of the cells has it.
_MIN_UNIT_FRACTION = 0.5
# A text column is ignored above this mean word count, or this fraction of distinct values.
_MAX_WORDS_PER_VALUE = 6
_MAX_DISTINCT_FRACTION = 0.9
# An identifier column has at least this many cells. Unique integers of one width are identifiers
# from this many digits.
_MIN_IDENTIFIER_COUNT = 3
_MIN_IDENTIFIER_DIGITS = 5
# All unitless columns are proportions if enough of them, by count and by fraction, have a value
# near 0, and some value is near the top of the scale (1 or 100). Both are fractions of the scale.
_MIN_PROPORTION_COLUMN_COUNT = 8
_MIN_PROPORTION_COLUMN_FRACTION = 0.5
_NEAR_ZERO_THRESHOLD = 0.05
_NEAR_TOP_THRESHOLD = 0.75


@dataclass
class Column:
    """A column of the class table. `cells` has its non-missing cells by row number."""

    title: str
    cells: dict[int, str] = field(default_factory=dict)
    blank_count: int = 0

    @cached_property
    def key(self) -> str:
        """The normalized title."""
        return normalize_attribute_name(self.title)

    @cached_property
    def numbers(self) -> dict[int, ParsedNumber]:
        """The cells that parse as numbers, by row number."""
        return {row: number for row, cell in self.cells.items() if (number := parse_number(cell))}

    @cached_property
    def booleans(self) -> dict[int, bool]:
        """The cells that parse as booleans or are a unitless 0 or 1, by row number."""
        unitless = {row: number.value for row, number in self.numbers.items() if not number.unit}
        bits = {row: bool(value) for row, value in unitless.items() if value in (0, 1)}
        parsed = {row: parse_bool(cell) for row, cell in self.cells.items()}
        return bits | {row: value for row, value in parsed.items() if value is not None}

    @cached_property
    def values(self) -> list[float]:
        """The values of `numbers`, without units."""
        return [number.value for number in self.numbers.values()]

    @property
    def units(self) -> list[str]:
        """The distinct unit suffixes of `numbers`, sorted."""
        return sorted({number.unit for number in self.numbers.values()} - {""})


def infer_column_types(columns: list[Column]) -> list[tuple[ColumnType, str]]:
    """Return each column's type, with the reason if the type is `ignore`."""
    proportion_titles = _find_proportion_titles(columns)
    return [
        ("proportion", "") if column.title in proportion_titles else _infer_column_type(column)
        for column in columns
    ]


def find_type_mismatch(column: Column, kind: AttributeKind) -> str | None:
    """Describe the cells that are invalid for `kind`, as a predicate for "The column ..."."""
    if kind == "categorical":
        return None
    cells, units = column.cells, column.units
    parsed = column.booleans if kind == "binary" else column.numbers
    invalid = [f"row {row} has {truncate_repr(cells[row])}" for row in cells if row not in parsed]
    if invalid:
        expected = "yes/no values" if kind == "binary" else "numbers"
        return f"must contain {expected}, but {', '.join(invalid[:5])}"
    if len(units) > 1:
        return f"mixes the units {' and '.join(units)}"
    rows = [row for row, number in column.numbers.items() if number.unit not in ("", "%")]
    if 0 < len(rows) < _MIN_UNIT_FRACTION * len(cells) and units[0] not in column.key.split():
        return f"contains unitless numbers, but row {rows[0]} has {truncate_repr(cells[rows[0]])}"
    return None


def _infer_column_type(column: Column) -> tuple[ColumnType, str]:
    """Infer the type of a column that is not a proportion."""
    cells, units = column.cells, column.units
    if not cells:
        return "ignore", "it is empty"
    if column.key in _NOTE_TITLES:
        return "ignore", "it contains notes"
    if _is_identifier_column(column):
        return "ignore", "it contains identifiers, such as inventory numbers"
    if len(column.booleans) == len(cells):
        return "binary", ""
    is_text = len(units) > _MAX_UNIT_COUNT or any(len(unit) > _MAX_UNIT_LENGTH for unit in units)
    if len(column.numbers) >= _MIN_PARSED_FRACTION * len(cells) and not is_text:
        return "numeric", ""
    if len(column.booleans) >= _MIN_PARSED_FRACTION * len(cells):
        return "binary", ""
    values = [value for cell in cells.values() for value in split_values(cell)]
    if sum(len(value.split()) for value in values) > _MAX_WORDS_PER_VALUE * len(values):
        return "ignore", "it contains notes"
    distinct_values = {normalize_attribute_name(value, keep_parentheses=True) for value in values}
    if len(distinct_values) > _MAX_DISTINCT_FRACTION * len(values):
        return "ignore", "nearly all of its values are unique, like notes, names or codes"
    return "categorical", ""


def _is_identifier_column(column: Column) -> bool:
    """Return whether a column identifies the rows instead of measuring something."""
    cells = list(column.cells.values())
    is_unique = len(set(cells)) == len(cells) >= _MIN_IDENTIFIER_COUNT
    if not is_unique or _TITLE_WITH_UNIT.fullmatch(column.title):
        return False
    if _IDENTIFIER_TITLE.fullmatch(column.key):
        return True
    if not all(cell.isascii() and cell.isdigit() for cell in cells):
        return False
    is_sequence = all(current - previous == 1 for previous, current in pairwise(column.values))
    is_padded = any(len(cell) > 1 and cell[0] == "0" for cell in cells)
    widths = {len(cell) for cell in cells}
    return is_sequence or is_padded or (len(widths) == 1 and min(widths) >= _MIN_IDENTIFIER_DIGITS)


def _is_proportion_candidate(column: Column) -> bool:
    """Return whether every cell is a number in [0, 100], with no unit other than `%`."""
    is_numeric = len(column.numbers) == len(column.cells) > 0 and column.units in ([], ["%"])
    is_in_range = all(0 <= value <= 100 for value in column.values)
    return is_numeric and is_in_range and not _is_identifier_column(column)


def _is_proportion_table(columns: list[Column]) -> bool:
    """Return whether the unitless `columns` together span a scale from 0 to 1 or to 100."""
    max_value = max((max(column.values) for column in columns), default=0)
    scale = 1 if max_value <= 1 else 100
    near_zero_count = sum(min(column.values) <= _NEAR_ZERO_THRESHOLD * scale for column in columns)
    min_count = max(_MIN_PROPORTION_COLUMN_COUNT, _MIN_PROPORTION_COLUMN_FRACTION * len(columns))
    return near_zero_count >= min_count and max_value >= _NEAR_TOP_THRESHOLD * scale


def _find_proportion_titles(columns: list[Column]) -> set[str]:
    """Return the titles of the proportion columns.

    An ambiguous column stays numeric, because a numeric attribute accepts any later value.
    """
    candidates = list(filter(_is_proportion_candidate, columns))
    non_binary = [column for column in candidates if len(column.booleans) < len(column.cells)]
    unitless = [
        column
        for column in non_binary
        if "::" in column.title or not _TITLE_WITH_UNIT.fullmatch(column.title)
    ]
    if _is_proportion_table(unitless):
        selected = unitless + [column for column in candidates if not any(column.values)]
    else:
        selected = [column for column in unitless if "::" in column.title]
    is_fraction_scale = all(max(column.values) <= 1 for column in selected)
    titles = {column.title for column in selected}
    for column in non_binary:
        is_fraction = is_fraction_scale and max(column.values) <= 1
        if column.units == ["%"] or (is_fraction and _PROPORTION_WORDS & set(column.key.split())):
            titles.add(column.title)
    # A `group: value` column has the type of the other columns in its group.
    prefixes = tuple({title.partition(":")[0] + ":" for title in titles if ":" in title})
    return titles | {column.title for column in candidates if column.title.startswith(prefixes)}
