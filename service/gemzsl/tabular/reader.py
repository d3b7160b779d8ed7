"""Reading of a CSV, TSV or xlsx file as a header and rows of text cells."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import islice

from gemzsl.errors import ErrorCode, InvalidInputError
from gemzsl.tabular.cell_values import LocalizedText, parse_number, split_trait_value, split_traits

# A row's one-based number in its file, and its cells.
type Row = tuple[int, list[str]]
type ColumnTitles = tuple[str, ...]

NAME_HEADERS = ("name", "class", "class name")
_MAX_HEADER_ROW = 30
_DELIMITERS = ",;\t|"
_ZIP_SIGNATURE = b"PK\x03\x04"
_THREE_DECIMALS = re.compile(r"\d[.,]\d{3}(?!\d)")


def read_cells(data: bytes, name_titles: ColumnTitles = NAME_HEADERS) -> Iterator[Row]:
    """Yield the header, then each non-empty row. Raise `InvalidInputError` if `data` is no table.

    The header is the first row with one of `name_titles` and at least one other title. Numbers are
    not rewritten: `parse_number` takes the table's decimal mark from `LocalizedText` cells.
    """
    read_rows = _read_xlsx_rows if data.startswith(_ZIP_SIGNATURE) else _read_text_rows
    try:
        rows = read_rows(data, name_titles)
        if (header := next(rows, None)) is None:
            raise build_table_error(
                f"The table has no header row with a `{name_titles[0]}` column and at least one "
                "other column. It must be CSV, TSV or xlsx."
            )
        yield header
        yield from rows
    except UnicodeDecodeError as error:
        detail = "The table is not UTF-8 text. Save it as CSV UTF-8, or as xlsx."
        raise InvalidInputError(ErrorCode.NOT_UTF8, detail) from error
    except csv.Error as error:
        detail = f"The table cannot be parsed ({error}). Check for an unclosed quote."
        raise build_table_error(detail) from error


def find_name_column(header: Iterable[str], name_titles: ColumnTitles = NAME_HEADERS) -> int | None:
    """Return the column index of the first of `name_titles` that `header` contains, or None."""
    titles = [cell.strip().casefold().replace("_", " ") for cell in header]
    return next((titles.index(title) for title in name_titles if title in titles), None)


def build_table_error(detail: str) -> InvalidInputError:
    """Return an `invalid_table` error with the message `detail`."""
    return InvalidInputError(ErrorCode.INVALID_TABLE, detail)


def _is_header(cells: Iterable[str], name_titles: ColumnTitles) -> bool:
    titles = [cell for cell in cells if cell.strip()]
    return len(titles) > 1 and find_name_column(titles, name_titles) is not None


def _read_text_rows(data: bytes, name_titles: ColumnTitles) -> Iterator[Row]:
    """Detect the delimiter and return the rows from the header on, or none without a header."""

    def read_lines() -> Iterator[str]:
        with io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", newline="") as text:
            yield from text

    def read_rows(delimiter: str) -> Iterator[Row]:
        reader = csv.reader(read_lines(), delimiter=delimiter, skipinitialspace=True)
        has_header = False
        for row_number, row in enumerate(reader, 1):
            # After an unclosed quote, the last cell contains all of the remaining lines.
            if row and row[-1].endswith("\n") and row[-1].count("\n") > 1:
                raise csv.Error(f"row {row_number} extends to the end of the file")
            cells = [cell.strip() for cell in row]
            has_header = has_header or _is_header(cells, name_titles)
            if has_header and any(cells):
                yield row_number, cells

    for line in islice(read_lines(), _MAX_HEADER_ROW):
        for delimiter in _DELIMITERS:
            titles = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
            if not _is_header(titles, name_titles):
                continue
            # If no cell can contain a comma, the decimal mark is the point.
            if delimiter != ";" and (b'"' if delimiter == "," else b",") not in data:
                return read_rows(delimiter)
            return _localize_rows(partial(read_rows, delimiter), delimiter)
    return iter(())


def _localize_rows(read_rows: Callable[[], Iterator[Row]], delimiter: str) -> Iterator[Row]:
    """Attach the column's decimal mark to each cell that contains a number such as `1.200`."""
    get_decimal_marks = cache(lambda: _infer_decimal_marks(read_rows(), delimiter))
    for row_number, cells in read_rows():
        for index, cell in enumerate(cells):
            if _THREE_DECIMALS.search(cell):
                cells[index] = LocalizedText.create(cell, get_decimal_marks()[index])
        yield row_number, cells


def _infer_decimal_marks(rows: Iterable[Row], delimiter: str) -> dict[int, str]:
    """Map each column index to its decimal mark, or to "" if its numbers use both.

    A column with no unambiguous number follows the rest of the table, and then the delimiter.
    """
    column_marks: dict[int, set[str]] = defaultdict(set)
    for _, cells in islice(rows, 1, None):
        for index, cell in enumerate(cells):
            for trait in split_traits(cell) if "," in cell or "." in cell else ():
                if (number := parse_number(split_trait_value(trait)[1])) and number.decimal_mark:
                    column_marks[index].add(number.decimal_mark)

    def select_mark(marks: set[str]) -> str:
        return "" if len(marks) > 1 else next(iter(marks), "," if delimiter == ";" else ".")

    table_mark = "." if delimiter == "," else select_mark(set().union(*column_marks.values()))
    inferred_marks = {index: select_mark(marks) for index, marks in column_marks.items()}
    return defaultdict(lambda: table_mark, inferred_marks)


def _read_xlsx_rows(data: bytes, name_titles: ColumnTitles) -> Iterator[Row]:
    from gemzsl.tabular.workbook import read_workbook  # Importing openpyxl is slow.

    def find_header_name_column(cells: list[str]) -> int | None:
        return find_name_column(cells, name_titles) if _is_header(cells, name_titles) else None

    return read_workbook(data, find_header_name_column, _MAX_HEADER_ROW)
