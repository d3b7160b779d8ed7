"""Merged cells, formulas and number formats in xlsx tables."""

import io
import zipfile

import pytest

from gemzsl.descriptions.class_table import read_table
from gemzsl.errors import InvalidInputError
from gemzsl.tabular.reader import read_cells
from tests.descriptions.helpers import VOCABULARY, create_workbook, read_column

ROWS = [["name", "length", "rust"], ["A", 30, 40], ["B", None, 2], ["C", None, 3], ["D", None, 4]]


def replace_xml(data, old, new):
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(buffer, "w") as target:
        assert any(old in source.read(name) for name in source.namelist())
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return buffer.getvalue()


def read_rows(data):
    return [cells for _, cells in read_cells(data)]


def test_a_merged_range_fills_each_of_its_rows():
    assert read_column(create_workbook(ROWS, merged=["B2:B4"]), "length") == [30, 30, 30, None]


def test_a_merged_range_spans_columns():
    rows = [["name", "a", "b", "c"], ["A", "x"], ["B", None, None, "y"]]
    actual = read_rows(create_workbook(rows, merged=["B2:C3"]))
    assert actual[1:] == [["A", "x", "x", ""], ["B", "x", "x", "y"]]


def test_merged_titles_and_headers_are_not_values():
    rows = [["Class"], ["name", "a", "notes"], [], ["Waders"], ["A", "x", "shy"]]
    merged = ["A1:D1", "A2:A3", "B2:B3", "C2:D3", "A4:D4", "C5:D5"]
    actual = read_rows(create_workbook(rows, merged=merged))
    assert actual == [["name", "a", "notes"], ["Waders", "", ""], ["A", "x", "shy"]]


def test_a_huge_merged_range_and_distant_blanks_add_no_cells():
    data = create_workbook(ROWS[:3], merged=["C2:XFD1048576"], cells={"XFD1": " ", "A900000": " "})
    assert read_rows(data) == [ROWS[0], ["A", "30", "40"], ["B", "", "40"]]


def test_a_value_far_outside_the_table_is_rejected_with_its_cell():
    with pytest.raises(InvalidInputError, match="cell XFD3 contains 'x'"):
        read_rows(create_workbook(ROWS, cells={"XFD3": "x"}))


@pytest.mark.parametrize("cached", [b"<v />", b"", b"<v>0</v>"])
def test_a_formula_with_no_calculated_value_is_rejected(cached):
    data = replace_xml(create_workbook(ROWS, cells={"B3": "=B2*2"}), b"<v />", cached)
    with pytest.raises(InvalidInputError, match=r"Row 3: cell B3 has a formula.*save"):
        read_table(data, VOCABULARY)


def test_a_formula_is_read_as_its_cached_value():
    data = create_workbook(ROWS[:3], cells={"B3": "=B2*2"})
    assert read_column(replace_xml(data, b"<v />", b"<v>60</v>"), "length") == [30, 60]
    empty_text = replace_xml(data, b'<c r="B3">', b'<c r="B3" t="str">')
    assert read_column(empty_text, "length") == [30, None]
    calculated = replace_xml(data, b'fullCalcOnLoad="1"', b"")
    assert read_column(replace_xml(calculated, b"<v />", b"<v>0</v>"), "length") == [30, 0]


def test_a_percent_format_is_a_percent_sign():
    number_formats = {"B2": "0%", "C2": "0.0%", "C3": '0"%"'}
    data = create_workbook(ROWS[:3], cells={"B2": 0.3, "C2": 0.4}, number_formats=number_formats)
    assert read_column(data, "rust") == pytest.approx([0.4, 0.02])
    assert read_column(data, "length") == pytest.approx([0.3, None])
