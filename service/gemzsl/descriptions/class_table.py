"""Conversion between class descriptions and class tables, which have one row per class."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from gemzsl.artifacts.manifest import Attribute
from gemzsl.config import MAX_CLASSES
from gemzsl.descriptions.description import Description
from gemzsl.descriptions.normalization import normalize_attribute_name, normalize_class_name
from gemzsl.descriptions.proportions import (
    ScaleDetector,
    apply_scale,
    format_percentages,
    parse_unitless_proportion,
)
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.errors import ErrorCode, InvalidInputError, TooLargeError, truncate_repr
from gemzsl.tabular.cell_values import (
    LocalizedText,
    ParsedNumber,
    PercentText,
    describe_ambiguity,
    is_missing,
    parse_bool,
    parse_number,
    split_trait_value,
    split_traits,
)
from gemzsl.tabular.formula_escape import escape_formula, unescape_formula
from gemzsl.tabular.reader import Row, build_table_error, find_name_column, read_cells

TRAITS_HEADER = "traits"
NOTE_HEADERS = ("note", "notes", "comment", "comments", "remark", "remarks")
_SUMMARY_ROW_NAMES = ("total", "totals", "grand total", "sum", "average", "mean")

# Sentinels for the columns that are not attributes. No attribute name starts with a space.
_NAME, _TRAITS, _TEXT, _IGNORED, _UNTITLED = " name", " traits", " text", " ignored", ""


def read_table(data: bytes, vocabulary: Vocabulary) -> list[Description]:
    """Parse a CSV, TSV or xlsx class table. A group whose cells are all empty is unknown."""
    return list(iter_table(data, vocabulary))


def iter_table(data: bytes, vocabulary: Vocabulary) -> Iterator[Description]:
    """Parse a class table lazily. Raise `TooLargeError` for more than `MAX_CLASSES` rows.

    The row count of a text table is checked before its first description is yielded.
    """
    may_exceed_limit = data.count(b"\n") + data.count(b"\r") > MAX_CLASSES
    if may_exceed_limit and next(islice(read_cells(data), MAX_CLASSES + 1, None), None):
        raise _build_row_limit_error()
    rows = read_cells(data)
    reader = RowReader(next(rows), vocabulary, islice(read_cells(data), 1, None))
    row_count = 0
    for row_count, row in enumerate(rows, 1):
        if row_count > MAX_CLASSES:
            raise _build_row_limit_error()
        yield (description := reader.parse_row(row))
    if not row_count:
        raise build_table_error("The table has a header but no rows. Add one row per class.")
    if row_count > 1:
        reader.validate_last_row(description)


def write_table(descriptions: Iterable[Description], vocabulary: Vocabulary) -> Iterator[str]:
    """Yield the lines of a CSV table that `read_table` parses to equivalent descriptions.

    Proportions get a `%` sign, since each stored description has its own scale.
    """
    yield _format_line(_get_export_header(vocabulary))
    for stored_description in descriptions:
        description = format_percentages(stored_description, vocabulary)
        traits = list(description.traits or ())
        cells: list[Any] = [""] * len(vocabulary)
        if isinstance(description.attributes, list):
            cells = description.attributes
        else:
            for name, value in (description.attributes or {}).items():
                if isinstance(value, str | list) and not isinstance(value, PercentText):
                    choices = value if isinstance(value, str) else ", ".join(value)
                    traits.append(f"{name}: {choices}")
                elif value is not None:
                    cells[vocabulary.get_attribute_index(name)] = value
        traits = [_format_measurement(trait, vocabulary) for trait in traits]
        traits_cell = "; ".join(re.sub(r"\s+", " ", trait).replace(";", ",") for trait in traits)
        name_cell, text_cell = map(escape_formula, (description.name, description.text or ""))
        yield _format_line([name_cell, escape_formula(traits_cell), *cells, text_cell])


class RowReader:
    """Parses the rows of one class table.

    The constructor scans `rows` to infer the scale of the table's proportions.
    """

    def __init__(self, header: Row, vocabulary: Vocabulary, rows: Iterable[Row]) -> None:
        self._vocabulary = vocabulary
        self._attributes = dict(zip(vocabulary.names, vocabulary.attributes, strict=True))
        self._columns = _resolve_columns(header, vocabulary)
        export_header = _get_export_header(vocabulary)
        self._is_export = header[1] in (export_header, export_header[:-1])  # The text is optional.
        self._min_cell_count = max(
            position
            for position, column in enumerate(self._columns, 1)
            if column not in (_UNTITLED, _TRAITS, _TEXT, _IGNORED)
        )
        self._is_percent = any(vocabulary.is_proportion) and self._detect_percent(rows)

    def parse_row(self, row: Row) -> Description:
        """Parse one row into a description."""
        origin, cells, columns = f"Row {row[0]}: ", row[1], self._columns
        if len(cells) < self._min_cell_count:
            detail = f"{origin}expected {len(columns)} cells, as in the header, got {len(cells)}."
            raise build_table_error(detail)
        name, traits, text, percent_columns = "", None, None, set()
        attributes: dict[str, Any] = {}
        for index, cell in enumerate(cells):
            column = columns[index] if index < len(columns) else _UNTITLED
            if column == _NAME:
                name = unescape_formula(cell)
            elif not cell or column == _IGNORED:
                continue
            elif column == _UNTITLED:
                raise build_table_error(
                    f"{origin}column {index + 1} contains {truncate_repr(cell)} but has no header. "
                    "Put quotes around a cell that contains the table's delimiter."
                )
            elif column == _TRAITS:
                traits = self._parse_traits(cell, origin)
            elif column == _TEXT:
                text = None if is_missing(cell) and not self._is_export else unescape_formula(cell)
            elif (value := _parse_cell(cell, self._attributes.get(column), origin)) is not None:
                attributes[column] = value
                if cell[-1] == "%":
                    percent_columns.add(column)
        vocabulary = self._vocabulary
        apply_scale(attributes, percent_columns, traits or [], vocabulary, self._is_percent)
        vector = [attributes.get(attribute_name) for attribute_name in vocabulary.names]
        is_complete = len(attributes) == len(vector) and set(map(type, vector)) == {float}
        values = vector if is_complete and traits is None else attributes or None
        fields = {"name": name, "attributes": values, "traits": traits, "text": text}
        return Description.parse(fields, origin)

    def validate_last_row(self, description: Description) -> None:
        """Raise `InvalidInputError` for a summary row such as `Total`. An export never has one."""
        if normalize_class_name(description.name) in _SUMMARY_ROW_NAMES and not self._is_export:
            raise description.build_error("this row sums up the others. Remove it.")

    def _parse_traits(self, cell: str, origin: str) -> list[str]:
        """Split a `traits` cell, and reject numbers that are ambiguous in this table."""
        traits = split_traits(unescape_formula(cell))
        if isinstance(cell, LocalizedText):
            for name, text in map(split_trait_value, traits):
                if _is_numeric(name, self._vocabulary):
                    _parse_measurement(LocalizedText.create(text, cell.decimal_mark), name, origin)
        return traits

    def _detect_percent(self, rows: Iterable[Row]) -> bool:
        """Return whether the table's proportions with no `%` sign are percentages."""
        vocabulary = self._vocabulary
        detector = ScaleDetector(vocabulary, is_export=self._is_export)
        indices = {vocabulary.names[i]: int(i) for i in vocabulary.is_proportion.nonzero()[0]}
        for row_number, cells in rows:
            unitless_values: dict[int, float] = {}
            percent_indices = []
            for column, cell in zip(self._columns, cells, strict=False):
                if column == _TRAITS:
                    for trait in split_traits(cell):
                        if proportion := parse_unitless_proportion(trait, vocabulary):
                            unitless_values[proportion.attribute_index] = proportion.value
                elif cell and (index := indices.get(column)) is not None:
                    if cell[-1] == "%":
                        percent_indices.append(index)
                    elif isinstance(value := _parse_cell(cell, self._attributes[column]), float):
                        unitless_values[index] = value
            detector.add_row(row_number, unitless_values, percent_indices)
        return detector.is_percent()


def _is_numeric(name: str, vocabulary: Vocabulary) -> bool:
    index = vocabulary.find_attribute(name)
    return index is not None and vocabulary.attributes[index].kind == "numeric"


def _format_measurement(trait: str, vocabulary: Vocabulary) -> str:
    """Rewrite `length: 950,5` with a decimal point, so that an export has one decimal mark."""
    name, text = split_trait_value(trait)
    number = parse_number(text)
    if number and number.decimal_mark == "," and _is_numeric(name, vocabulary):
        return f"{name}: {number.value:.15g} {number.unit}".rstrip()
    return trait


def _get_export_header(vocabulary: Vocabulary) -> list[str]:
    attribute_titles = map(escape_formula, vocabulary.names)
    return ["name", TRAITS_HEADER, *attribute_titles, _get_text_header(vocabulary)]


def _get_text_header(vocabulary: Vocabulary) -> str:
    """Return `text`, or `class text` if the model's training table has its own `text` column."""
    titles = (*vocabulary.names, *vocabulary.groups, *vocabulary.ignored_columns)
    used_keys, title = set(map(normalize_attribute_name, titles)), "text"
    while title in used_keys or vocabulary.find_attribute(title) is not None:
        title = f"class {title}"
    return title


def _format_line(cells: list[Any]) -> str:
    csv.writer(buffer := io.StringIO()).writerow(cells)
    return buffer.getvalue()


def _resolve_columns(header: Row, vocabulary: Vocabulary) -> list[str]:
    """Map each title of `header` to an attribute name, a group name or a column sentinel."""
    origin, titles = f"Row {header[0]} (header): ", header[1]
    normalize_title = partial(normalize_attribute_name, keep_parentheses=True)
    ignored_keys = set(map(normalize_title, vocabulary.ignored_columns))
    text_header = _get_text_header(vocabulary)
    name_index, columns, used_columns = find_name_column(titles), [], set()
    for index, title in enumerate(map(unescape_formula, titles)):
        key, is_attribute = normalize_title(title), vocabulary.find_attribute(title) is not None
        if index == name_index:
            column = _NAME
        elif key == TRAITS_HEADER:
            column = _TRAITS
        elif key == text_header:
            column = _TEXT
        elif key in ignored_keys:
            column = _IGNORED
        elif not title:
            column = _UNTITLED
        elif not is_attribute and (group := vocabulary.find_group(title)):
            column = group
        elif not is_attribute and key in NOTE_HEADERS:
            column = _IGNORED
        else:
            try:
                column = vocabulary.names[vocabulary.get_attribute_index(title)]
            except InvalidInputError as error:
                detail = f"{origin}{error} Rename or remove that column."
                raise InvalidInputError(error.code, detail) from None
        if column not in (_UNTITLED, _IGNORED) and column in used_columns:
            raise build_table_error(f"{origin}two columns refer to {column.strip()}. Remove one.")
        used_columns.add(column)
        columns.append(column)
    return columns


def _parse_cell(
    cell: str, attribute: Attribute | None, origin: str = ""
) -> float | bool | str | None:
    """Parse a cell as a number, a boolean or None (missing). Return any other text as it is.

    `attribute` is None for a group's column. `Description.encode` interprets or rejects the text.
    """
    if attribute is None:
        return None if is_missing(cell) else unescape_formula(cell)
    if attribute.kind == "numeric":
        if isinstance(cell, PercentText) and attribute.unit != "%":
            return cell.get_fraction()
        if number := _parse_measurement(cell, attribute.name, origin):
            return f"{number.value:.15g} {number.unit}" if number.unit else number.value
    try:
        value = float(cell.removesuffix("%") if attribute.kind == "proportion" else cell)
    except ValueError:
        if is_missing(cell):
            return None
        number, boolean = parse_number(cell), parse_bool(cell)
        if number is None or number.unit not in ("", "%"):
            return cell if boolean is None else boolean
        value = number.value
    return bool(value) if attribute.kind in ("binary", "categorical") and value in (0, 1) else value


def _parse_measurement(text: str, attribute_name: str, origin: str) -> ParsedNumber | None:
    """Parse a numeric attribute's value. Raise `InvalidInputError` for an ambiguous separator."""
    number = parse_number(text)
    if number and number.has_ambiguous_separator:
        prefix = f"{origin}{truncate_repr(attribute_name)} is {truncate_repr(text)}"
        raise build_table_error(f"{prefix}, {describe_ambiguity(number)}")
    return number


def _build_row_limit_error() -> TooLargeError:
    detail = f"The table exceeds the limit of {MAX_CLASSES:,} rows."
    return TooLargeError(ErrorCode.TOO_MANY_CLASSES, detail)
