"""Derives the attribute vocabulary and the class descriptions from a class table."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import partial

from gemzsl.artifacts.manifest import Attribute, AttributeKind
from gemzsl.descriptions.class_table import TRAITS_HEADER, RowReader
from gemzsl.descriptions.description import Description
from gemzsl.descriptions.normalization import normalize_attribute_name, normalize_class_name
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.errors import ErrorCode, GemzslError, InvalidInputError, truncate_repr
from gemzsl.tabular.cell_values import is_missing, split_traits, split_values
from gemzsl.tabular.formula_escape import unescape_formula
from gemzsl.tabular.reader import Row, find_name_column, read_cells
from gemzsl_training.config.recipe import ColumnTypeOverrides
from gemzsl_training.data.custom.column_types import (
    Column,
    ColumnType,
    find_type_mismatch,
    infer_column_types,
)
from gemzsl_training.data.custom.validation import ValidationReport, format_truncated_list

log = logging.getLogger(__name__)

MAX_ATTRIBUTES = 5000
_KIND_LABELS = {"binary": "yes/no", "numeric": "number"}

type _TypedColumns = list[tuple[Column, ColumnType]]

_normalize_name = partial(normalize_attribute_name, keep_parentheses=True)


def read_schema(
    table: bytes, column_kinds: ColumnTypeOverrides, report: ValidationReport
) -> tuple[Vocabulary, dict[str, Description | None]]:
    """Infer and log the table's attributes. `column_kinds` overrides inferred types by title.

    Return the vocabulary, and the descriptions by class key, with None for an invalid row.
    """
    header, *rows = read_cells(table)
    columns, flag_names = _collect_columns(header, rows)
    overrides = {_normalize_name(title): kind for title, kind in column_kinds.items()}
    typed_columns: _TypedColumns = []
    for column, (kind, reason) in zip(columns, infer_column_types(columns), strict=True):
        title = truncate_repr(column.title)
        if override := overrides.pop(_normalize_name(column.title), None):
            kind = override
        elif kind == "ignore":
            report.warnings.append(f"The column {title} is ignored, because {reason}.")
        if kind != "ignore" and (mismatch := find_type_mismatch(column, kind)):
            report.errors.append(f"The column {title} {mismatch}.")
            kind = "ignore"
        typed_columns.append((column, kind))
    report.errors += [f"columns.{title} matches no column of the table." for title in overrides]
    attributes = list(_create_attributes(typed_columns, flag_names))
    _log_schema(typed_columns, attributes)
    if not 0 < len(attributes) <= MAX_ATTRIBUTES:
        detail = f"The table must have 1 to {MAX_ATTRIBUTES:,} attributes, got {len(attributes)}."
        raise InvalidInputError(ErrorCode.INVALID_TABLE, detail)
    ignored_titles = [column.title for column, kind in typed_columns if kind == "ignore"]
    vocabulary = Vocabulary(attributes, ignored_titles)
    return vocabulary, _read_descriptions(header, rows, vocabulary, report)


def _get_cell(cells: list[str], index: int) -> str:
    return unescape_formula(cells[index]) if index < len(cells) else ""


def _collect_columns(header: Row, rows: list[Row]) -> tuple[list[Column], list[str]]:
    """Return the attribute columns, and the entries of the `traits` column that have no group.

    A `group: value` entry of the `traits` column becomes a cell of the column `group`.
    """
    columns: dict[str, Column] = {}
    flag_names: list[str] = []
    titles = {index: unescape_formula(title) for index, title in enumerate(header[1]) if title}
    titles.pop(find_name_column(header[1]) or 0)
    for index, title in titles.items():
        cells = {row_number: _get_cell(row_cells, index) for row_number, row_cells in rows}
        if _normalize_name(title) != TRAITS_HEADER:
            column = columns.setdefault(_normalize_name(title), Column(title))
            column.cells |= {row: cell for row, cell in cells.items() if not is_missing(cell)}
            column.blank_count += sum(not cell for cell in cells.values())
            continue
        for row, cell in cells.items():
            for trait in split_traits(cell):
                group, _, value = (part.strip(": ") for part in trait.partition(":"))
                if group and value:
                    values = columns.setdefault(_normalize_name(group), Column(group)).cells
                    values[row] = f"{values[row]}; {value}" if row in values else value
                else:
                    flag_names.append(trait)
    return list(columns.values()), flag_names


def _create_attributes(columns: _TypedColumns, flag_names: list[str]) -> Iterator[Attribute]:
    """Yield one attribute per column, category and flag name."""
    group_sizes = Counter((column.title.partition(":")[0], kind) for column, kind in columns)
    for column, kind in columns:
        title = column.title
        group, _, value = title.partition(":")
        if kind == "ignore":
            continue
        if kind == "categorical":
            names = (name for cell in column.cells.values() for name in split_values(cell))
            for name in _sort_unique_names(names):
                yield Attribute(name=f"{title}::{name}", group=title, value=name, kind=kind)
        elif kind != "numeric" and value.strip(": ") and group_sizes[group, kind] > 1:
            yield Attribute(name=title, group=group.strip(), value=value.strip(": "), kind=kind)
        elif kind == "binary" and column.blank_count and all(column.booleans.values()):
            yield _create_flag_attribute(title)
        else:
            unit = column.units[0] if kind == "numeric" and column.units else None
            yield Attribute(name=title, group=title, value="", kind=kind, unit=unit)
    titles = {_normalize_name(column.title) for column, _ in columns}
    for name in _sort_unique_names(flag_names):
        if _normalize_name(name) not in titles:
            yield _create_flag_attribute(name)


def _create_flag_attribute(name: str) -> Attribute:
    """Create a binary attribute that the table only ever marks as present.

    All flags share one group, so a row that sets any flag has 0 for the others.
    """
    return Attribute(name=name, group=TRAITS_HEADER, value=name, kind="binary")


def _sort_unique_names(names: Iterable[str]) -> list[str]:
    """Return the first spelling of each normalized name, sorted case-insensitively."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(_normalize_name(name), " ".join(name.split()))
    return sorted(spellings.values(), key=str.casefold)


def _log_schema(columns: _TypedColumns, attributes: list[Attribute]) -> None:
    """Log the type and the values of each attribute group, and the ignored columns."""
    columns_by_title = {column.title: column for column, _ in columns}
    groups: dict[tuple[str, AttributeKind], list[Attribute]] = defaultdict(list)
    for attribute in attributes:
        groups[attribute.group, attribute.kind].append(attribute)
    lines = []
    for (group, kind), members in groups.items():
        summary = format_truncated_list([member.value for member in members if member.value])
        if kind == "numeric":
            values = columns_by_title[group].values or [0]
            summary = f"{min(values):g} to {max(values):g} {members[0].unit or ''}"
        lines.append((group, _KIND_LABELS.get(kind, kind), summary))
    lines += [(column.title, "ignored", "") for column, kind in columns if kind == "ignore"]
    width = min(max((len(group) for group, _, _ in lines), default=0), 40)
    log.info("Column types (override one with --set columns.TITLE=KIND):")
    for group, label, summary in lines:
        log.info("%s", f"  {group:<{width}}  {label:<11}  {summary}".rstrip())


def _read_descriptions(
    header: Row, rows: list[Row], vocabulary: Vocabulary, report: ValidationReport
) -> dict[str, Description | None]:
    reader, name_index = RowReader(header, vocabulary, rows), find_name_column(header[1]) or 0
    descriptions: dict[str, Description | None] = {}
    for row in rows:
        key = normalize_class_name(_get_cell(row[1], name_index))
        try:
            description = reader.parse_row(row)
            encoded, previous = description.encode(vocabulary), descriptions.get(key)
            if previous and not previous.encode(vocabulary).is_equivalent(encoded):
                raise description.build_error("an earlier row describes it differently. Keep one.")
            if row is rows[-1]:
                reader.validate_last_row(description)
            descriptions[key] = previous or description
        except GemzslError as error:
            report.errors.append(error.detail)
            descriptions.setdefault(key, None)
    return descriptions
