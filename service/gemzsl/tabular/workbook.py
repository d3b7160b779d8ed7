"""Reading of the single table in an xlsx workbook.

openpyxl's read-only worksheets omit merged ranges, return None for a formula with no cached value,
and pad every row. Its sheet parser is used directly, since it yields only the cells in the file.
"""

import io
import re
import zipfile
from collections.abc import Callable, Iterator
from itertools import takewhile
from typing import Any, NamedTuple

from openpyxl import load_workbook
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils import get_column_letter, range_boundaries
from openpyxl.worksheet._reader import FORMULA_TAG, VALUE_TAG, WorkSheetParser
from openpyxl.xml.constants import ARC_WORKBOOK, SHEET_MAIN_NS
from openpyxl.xml.functions import iterparse

from gemzsl.config import MAX_BODY_BYTES
from gemzsl.errors import ErrorCode, InvalidInputError, TooLargeError, truncate_repr
from gemzsl.tabular.cell_values import PercentText

_MAX_UNZIPPED_BYTES = 10 * MAX_BODY_BYTES
_MAX_UNTITLED_COLUMNS = 1000
_MERGE_CELL_TAG = f"{{{SHEET_MAIN_NS}}}mergeCell"
# XlsxWriter caches 0 for every formula, and asks the spreadsheet program to recalculate.
_RECALCULATE_ON_LOAD = re.compile(rb'fullCalcOnLoad="(1|true)"')
_NUMBER_FORMAT_LITERAL = re.compile(r'"[^"]*"|[\\_*].')


class _SparseRow(NamedTuple):
    """A row's non-blank cells by column index, and the indices of its uncalculated formulas."""

    number: int
    cells: dict[int, str]
    uncalculated: list[int]

    def to_list(self, min_length: int = 0) -> list[str]:
        """Return the dense row, padded with empty cells to `min_length`."""
        cells = [""] * max(min_length, max(self.cells, default=-1) + 1)
        for index, text in self.cells.items():
            cells[index] = text
        return cells


class _FormulaAwareParser(WorkSheetParser):
    """Adds `formula_result`, a formula's cached text or "" if it has none, to each cell."""

    def parse_cell(self, element: Any) -> Any:
        cell: dict[str, Any] = dict(super().parse_cell(element))
        # A formula of type `str` may have the empty text as its cached value.
        is_text = element.get("t") == "str" and element.find(VALUE_TAG) is not None
        if element.find(FORMULA_TAG) is not None and not is_text:
            cell["formula_result"] = element.findtext(VALUE_TAG) or ""
        return cell


def read_workbook(
    data: bytes, find_name_column: Callable[[list[str]], int | None], max_header_row: int
) -> Iterator[tuple[int, list[str]]]:
    """Yield the header and the non-empty rows below it, or nothing if no sheet has a header.

    `find_name_column` returns None for a row that is not a header.
    """
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_UNZIPPED_BYTES:
                limit = _MAX_UNZIPPED_BYTES >> 20
                detail = f"The uncompressed workbook exceeds the limit of {limit} MB. Split it."
                raise TooLargeError(ErrorCode.TABLE_TOO_LARGE, detail)
            xml = archive.read(ARC_WORKBOOK) if ARC_WORKBOOK in archive.namelist() else b""
        placeholders = ("", "0") if _RECALCULATE_ON_LOAD.search(xml) else ("",)
        tables = []
        for sheet in load_workbook(io.BytesIO(data), read_only=True, data_only=True).worksheets:
            rows = _parse_rows(sheet, placeholders)
            for row in takewhile(lambda row: row.number <= max_header_row, rows):
                if (name_index := find_name_column(row.to_list())) is not None:
                    tables.append((sheet.title, _read_table(sheet, row, name_index, rows)))
                    break
        if len(tables) > 1:
            titles = ", ".join(repr(title) for title, _ in tables)
            detail = f"The sheets {titles} each contain a table. Save one to a separate file."
            raise InvalidInputError(ErrorCode.INVALID_TABLE, detail)
        for _, table in tables:
            yield from table
    except InvalidInputError, TooLargeError, MemoryError:
        raise
    except Exception as error:  # openpyxl propagates the errors of zip and XML readers.
        detail = "The file is not a readable xlsx workbook. Save it as xlsx or CSV UTF-8."
        raise InvalidInputError(ErrorCode.INVALID_TABLE, detail) from error


def _read_table(
    sheet: Any, header: _SparseRow, name_index: int, rows: Iterator[_SparseRow]
) -> Iterator[tuple[int, list[str]]]:
    """Yield dense rows, in which each titled cell of a merged range has the range's value."""
    max_column_count = len(header.cells) + _MAX_UNTITLED_COLUMNS
    _validate_row(header, max_column_count)
    titles = header.to_list()
    yield header.number, titles
    merged_ranges = _read_merged_ranges(sheet)
    # The merged ranges that cover the current row: column index to last row number and value.
    active: dict[int, tuple[int, str]] = {}
    for row in rows:
        _validate_row(row, max_column_count)
        active = {index: entry for index, entry in active.items() if entry[0] >= row.number}
        for start, text in row.cells.items():
            if start in active or (row.number, start) not in merged_ranges:
                continue
            last_row, stop = merged_ranges[row.number, start]
            # A name that spans columns is a section title, not a value of those columns.
            for index in range(start, start + 1 if start == name_index else min(stop, len(titles))):
                active[index] = last_row, text
        cells = row.to_list(len(titles))
        for index, (_, text) in active.items():
            if titles[index]:
                cells[index] = text
        if row.cells:
            yield row.number, cells


def _validate_row(row: _SparseRow, max_column_count: int) -> None:
    """Raise `InvalidInputError` for an uncalculated formula or a cell far outside the table."""
    if row.uncalculated:
        index = row.uncalculated[0]
        reason = (
            "has a formula with no calculated value. Recalculate and save the workbook in Excel or "
            "LibreOffice, or replace the formulas with their values."
        )
    elif (index := max(row.cells, default=0)) >= max_column_count:
        reason = (
            f"contains {truncate_repr(row.cells[index])}, after more than {_MAX_UNTITLED_COLUMNS:,}"
            " columns with no header. Clear it, or delete the empty columns."
        )
    else:
        return
    detail = f"Row {row.number}: cell {get_column_letter(index + 1)}{row.number} {reason}"
    raise InvalidInputError(ErrorCode.INVALID_TABLE, detail)


def _parse_rows(sheet: Any, placeholders: tuple[str, ...]) -> Iterator[_SparseRow]:
    """Yield the non-blank rows. A formula whose result is in `placeholders` is uncalculated."""
    workbook = sheet.parent
    with sheet._get_source() as source:
        parser = _FormulaAwareParser(
            source,
            sheet._shared_strings,
            data_only=True,
            epoch=workbook.epoch,
            date_formats=workbook._date_formats,
            timedelta_formats=workbook._timedelta_formats,
        )
        for number, cells in parser.parse():
            row = _SparseRow(number, {}, [])
            for cell in cells:
                if cell.pop("formula_result", None) in placeholders:
                    row.uncalculated.append(cell["column"] - 1)
                elif text := _format_cell(sheet, cell):
                    row.cells[cell["column"] - 1] = text
            if row.cells or row.uncalculated:
                yield row


def _format_cell(sheet: Any, cell: Any) -> str:
    """Return a cell's value as text. A number that is displayed in percent keeps its `%` sign."""
    value = cell["value"]
    if cell["style_id"] and type(value) in (int, float):
        number_format = ReadOnlyCell(sheet, **cell).number_format or ""
        if "%" in _NUMBER_FORMAT_LITERAL.sub("", number_format):
            return PercentText.from_fraction(value)
    return "" if value is None else str(value).strip()


def _read_merged_ranges(sheet: Any) -> dict[tuple[int, int], tuple[int, int]]:
    """Map each range's first row number and column index to its last row and exclusive column end.

    The ranges follow the cells in the file, so they need a separate pass.
    """
    ranges = {}
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            if element.tag == _MERGE_CELL_TAG:
                min_column, min_row, max_column, max_row = range_boundaries(element.get("ref"))
                if min_column and min_row and max_column and max_row:
                    ranges[min_row, min_column - 1] = max_row, max_column
            element.clear()
    return ranges
