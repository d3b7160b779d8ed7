"""Type inference for the columns of a class table, and their encoding in `AttributeBins`."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gemzsl.descriptions.description import Description
from gemzsl_training.data.custom.schema import read_schema
from gemzsl_training.data.custom.validation import ValidationReport
from gemzsl_training.data.dataset import Split
from gemzsl_training.layers.attribute_bins import AttributeBins
from tests.descriptions.test_workbooks import create_workbook
from tests.fixtures import toy


def read_columns(columns, **kinds):
    """Read a six-row table with `columns`, a name column and one valid binary column."""
    columns = {"name": "a|b|c|d|e|f", "big": "y|n|y|n|y|n", **columns}
    rows = zip(*([title, *cells.split("|")] for title, cells in columns.items()), strict=True)
    report = ValidationReport()
    return *read_schema("\n".join(map("\t".join, rows)).encode(), kinds, report), report


@pytest.mark.parametrize(
    ("title", "cells", "kinds"),
    [
        ("winged", "Yes|no|TRUE|false|1|?", ["binary"]),
        ("winged", "0|1|1|0||1", ["binary"]),
        ("colour", "red|Red.|blue|red, blue|NA|dark-blue", ["categorical"] * 3),
        ("class", "insect|insect|spider|spider|insect|spider", ["categorical"] * 2),
        ("size", "M6|M8|M6|10|M8|10", ["categorical"] * 3),
        ("length_mm", "10|11|12|13|14|15", ["numeric"]),
        ("length", "12 mm|3.5 mm|120 mm|7 mm|8 mm|9", ["numeric"]),
        ("number of legs", "2|4|6|8|0|30", ["numeric"]),
        ("weight", "0.2|0.9|0.4|0.5|0.1|0.3", ["numeric"]),
        ("lowest temperature", "-5|-12,5|0|3|7|-1", ["numeric"]),
        ("rust", "10%|0%|93%|5%|1%|50%", ["proportion"]),
        ("red share", "0.2|0.9|0.4|0.5|0|1", ["proportion"]),
        ("has_wing_color::black", "88|0|12.5|100|3|40", ["proportion"]),
        ("ID", "17|4|99|250|3|8", []),
        ("shelf", "1|2|3|4|5|6", []),
        ("stock", "40017|93004|10099|71250|55503|20008", []),
        ("part", "A-17|B-4|A-99|C-250|D-3|D-8", []),
        ("Notes", "old|old||||", []),
        ("latin", "Parus major|Pica pica|Sitta europaea|Apus apus|Bubo bubo|Grus grus", []),
        ("later", "|||||", []),
    ],
)
def test_the_column_type_is_inferred(title, cells, kinds):
    vocabulary, rows, report = read_columns({title: cells})
    assert [attribute.kind for attribute in vocabulary.attributes[1:]] == kinds
    assert vocabulary.ignored_columns == ([] if kinds else [title])
    assert len(report.warnings) == (not kinds)
    assert not report.errors
    assert all(rows.values())


def test_many_columns_from_0_to_100_are_proportions_and_measurements_are_not():
    proportions = {f"trait {index}": f"0|{index}|93|12.5|40|2" for index in range(2, 12)} | {
        "never": "0|0|0|0|0|0"
    }
    assert {attribute.kind for attribute in read_columns(proportions)[0].attributes[1:]} == {
        "proportion"
    }
    lengths = {f"bone {index}": f"31|{index + 20}|93|12.5|40|22" for index in range(10)}
    assert {attribute.kind for attribute in read_columns(lengths)[0].attributes[1:]} == {"numeric"}


def test_flags_and_ungrouped_traits_share_a_group_so_a_blank_is_false():
    columns = {"striped": "x||x|||", "traits": "horn; tail: long|horn|tail: long|tail: short||"}
    vocabulary, rows, _ = read_columns(columns)
    assert vocabulary.names == ["big", "striped", "tail::long", "tail::short", "horn"]
    assert [field.tolist() for field in rows["b"].encode(vocabulary)] == [
        [0, 0, 0, 0, 1],
        [1, 1, 0, 0, 1],
    ]


def test_an_inferred_type_can_be_overridden():
    vocabulary, *_ = read_columns(
        {"teeth": "1|2|3|4|5|6", "grade": "1|2|2|3|1|3"}, teeth="numeric", Grade="categorical"
    )
    assert vocabulary.names == ["big", "teeth", "grade::1", "grade::2", "grade::3"]


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("12|1O|14|3|7|80", "1O"),
        ("12|about 5|14|3|7|80", "row 3 has 'about 5'"),
        ("12 mm|1 cm|14 mm|3 mm|7 mm|8 mm", "cm and mm"),
        ("12|1,200|14|3|7|80", "thousands"),
        ("yes|no|yes|yse|no|no", "row 5 has 'yse'"),
    ],
)
def test_a_typo_is_an_error_and_not_a_category(cells, expected):
    assert expected in " ".join(read_columns({"column": cells})[2].errors)


def read_values(table, **kinds):
    report = ValidationReport()
    vocabulary, rows = read_schema(table, kinds, report)
    values = {row.name: row.encode(vocabulary).values.tolist() for row in rows.values() if row}
    return vocabulary.names, values, report.errors


def test_a_proportion_column_has_one_scale():
    _, values, _ = read_values(b"name,rust\nA,1\nB,2\nC,40", rust="proportion")
    assert [row[0] for row in values.values()] == pytest.approx([0.01, 0.02, 0.4])


def test_an_ambiguous_separator_is_reported_and_text_is_unchanged():
    table = b"name;length;site\n1,000 Lakes;950,5;2,000 Isles\nB;1.200;2,000 Isles\nC;7;2,000 Isles"
    names, values, (error,) = read_values(table, site="categorical")
    assert names == ["length", "site::2,000 Isles"]
    assert values == {"1,000 Lakes": [950.5, 1], "C": [7, 1]}
    assert error.startswith("Row 3: 'length' is '1.200', which is ambiguous")


def test_merged_cells_describe_each_of_their_rows():
    rows = [["name", "length"], ["A", 30], ["B"], ["C", 7]]
    _, values, _ = read_values(create_workbook(rows, merged=["B2:B3"]))
    assert values == {"A": [30], "B": [30], "C": [7]}


def test_a_totals_row_is_rejected():
    report = read_columns({"name": "a|b|c|d|e|Total"})[2]
    assert report.errors == ["Row 7: Class 'Total': this row sums up the others. Remove it."]


@pytest.fixture(scope="module")
def parts_schema():
    vocabulary, rows = read_schema(toy.build_parts_table().encode(), {}, ValidationReport())
    return vocabulary, AttributeBins(
        vocabulary, Split.from_descriptions(list(rows.values()), vocabulary, [], [])
    )


@given(st.floats(30, 92), st.booleans(), st.floats(0, 1))
def test_bins_are_proportions_that_decode_to_the_values(parts_schema, length, threaded, rust):
    vocabulary, bins = parts_schema
    attributes = {"material": "steel", "length_mm": length, "threaded": threaded, "rust": rust}
    values, known_mask = (
        torch.from_numpy(array)[None] for array in Description("A", attributes).encode(vocabulary)
    )
    proportions, _ = bins(values, known_mask)
    assert float(proportions.sum()) == pytest.approx(4, abs=1e-4)
    torch.testing.assert_close(bins.decode_values(proportions), values, atol=1e-3, rtol=0)


def test_a_number_beyond_the_seen_range_is_the_nearest_level(parts_schema):
    vocabulary, bins = parts_schema
    values, known_mask = map(
        torch.from_numpy, Description("A", {"length_mm": 500}).encode(vocabulary)
    )
    proportions, described_mask = bins(values[None], known_mask[None])
    assert [bins.levels[index] for index in proportions[0].nonzero()[:, 0]] == ["high"]
    assert described_mask.sum() == 3


def test_ungrouped_proportions_are_scale_invariant():
    table = "name," + ",".join(f"share {index}" for index in range(3)) + "\nA,.9,.1,.4\nB,.2,.6,.3"
    vocabulary, rows = read_schema(table.encode(), {}, ValidationReport())
    bins = AttributeBins(
        vocabulary, Split.from_descriptions(list(rows.values()), vocabulary, [], [])
    )
    values = torch.tensor([[0.9, 0.1, 0.4]])
    proportions, _ = bins(torch.cat([values, values / values.norm()]), torch.ones(2, 3))
    torch.testing.assert_close(proportions[0], proportions[1])
