"""The scale of a table's proportions, and its decimal and thousands separators."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemzsl.descriptions.class_table import read_table, write_table
from gemzsl.descriptions.description import Description
from gemzsl.descriptions.proportions import reject_mixed_scales
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.errors import InvalidInputError
from tests.descriptions.helpers import VOCABULARY, read_column


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("name,rust\nA,1\nB,2\nC,40", [0.01, 0.02, 0.4]),
        ("name,rust\nA,40\nB,0.5\nC,0", [0.4, 0.005, 0]),
        ("name,rust\nA,1\nB,0.2", [1, 0.2]),
        ("name,rust\nA,40%\nB,0.2\nC,0.5%", [0.4, 0.2, 0.005]),
        ("name,rust\nA,1%\nB,1\nC,40\nD,yes", [0.01, 0.01, 0.4, 1]),
        ("name,rust,paint\nA,0.5,40%\nB,1,2%", [0.5, 1]),
        ("name,rust,length\nA,0.5,120\nB,1,30", [0.5, 1]),
        ("name,traits\nA,rust: 1\nB,rust: 40", [0.01, 0.4]),
        ("name,rust,traits\nA,1,\nB,,rust: 40", [0.01, 0.4]),
        ("name,rust,traits\nA,0.5%,paint: 40", [0.005]),
        ("name,length,rust,paint,color::red,color::blue\nA,5,1,1,0,1\nB,5,40,2,3,0", [0.01, 0.4]),
    ],
)
def test_a_proportion_column_has_one_scale(table, expected):
    assert read_column(table, "rust") == pytest.approx(expected)


def test_a_rare_attribute_takes_the_scale_of_its_group_or_of_a_wide_table():
    table = "name,color::red,color::blue\nA,90,0.5\nB,,1"
    assert read_column(table, "color::blue") == pytest.approx([0.005, 0.01])
    wide_vocabulary = Vocabulary.from_names(list("abcdefghi"))
    table = f"name,{','.join(wide_vocabulary.names)}\nA,0.5{',40' * 8}\nB,1{',0' * 8}"
    assert read_column(table, "a", wide_vocabulary) == pytest.approx([0.005, 0.01])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("name,rust,paint\nA,2,0.2\nB,40,0.9", r"Row 3: 'paint' is 0\.9.*'rust' is 40.*90%.*0\.9%"),
        ("name,rust\nA,1\nB,2%\nC,40%", r"Row 2: 'rust' is 1, which is ambiguous.*100%.*1%"),
        ("name,rust,paint\nA,150%,0.5", "0 to 100, got 150"),
        (
            "name,traits,length,rust,paint,color::red,color::blue\nA,,,0.4,,,\nB,,,40,,,",
            r"Row 2: 'rust' is 0\.4, which is ambiguous",
        ),
    ],
)
def test_an_ambiguous_or_invalid_scale_is_rejected(table, message):
    with pytest.raises(InvalidInputError, match=message):
        read_column(table, "rust")


def test_an_export_of_grouped_proportions_may_mix_scales_without_percent_signs():
    vocabulary = Vocabulary.from_names(["color::red", "color::blue"])
    table = "name,traits,color::red,color::blue\nA,,0.25,True\nB,,40,0.5%"
    assert read_column(table, "color::red", vocabulary) == pytest.approx([0.25, 0.4])
    assert read_column(table, "color::blue", vocabulary) == pytest.approx([1, 0.005])


def test_a_single_description_keeps_its_own_scale():
    descriptions = [Description("A", {"rust": value}) for value in (1, 2, 40)]
    actual = [description.encode(VOCABULARY).values[1] for description in descriptions]
    assert actual == pytest.approx([1, 0.02, 0.4])


def test_a_list_of_classes_may_not_mix_scales():
    def parse_list(*values):
        items = enumerate(({"name": "A", "attributes": {"rust": value}} for value in values), 1)
        descriptions = (Description.parse(item, f"Item {number}: ") for number, item in items)
        return list(reject_mixed_scales(descriptions, VOCABULARY))

    assert len(parse_list("1%", 0, 2, 40, True)) == 5
    with pytest.raises(InvalidInputError, match=r"Item 1: 'rust' is 1, .*Item 2: 'rust' is 2"):
        parse_list(1, 2, 40)


@st.composite
def create_description(draw):
    proportion = st.sampled_from([0, 0.07, 0.5, 1, 1.234, 2, 40, 100]) | st.floats(0, 100)
    values = {"length": 1.234} | {name: draw(proportion) for name in VOCABULARY.names[1:]}
    if draw(st.booleans()):
        return Description("A", list(values.values()))
    trait_names = sorted(draw(st.sets(st.sampled_from(VOCABULARY.names))))
    return Description("A", values, [f"{name}: {values.pop(name)}" for name in trait_names])


@given(st.lists(create_description(), min_size=1, max_size=3))
def test_export_round_trips_classes_on_any_scales(descriptions):
    descriptions.append(Description("B", None, ["length: 950,5"]))
    imported = read_table("".join(write_table(descriptions, VOCABULARY)).encode(), VOCABULARY)
    for actual, expected in zip(imported, descriptions, strict=True):
        assert actual.encode(VOCABULARY).is_equivalent(expected.encode(VOCABULARY))


@pytest.mark.parametrize(
    ("table", "value"),
    [
        ("name;length\nA;1.200\nB;950,5", "1.200"),
        ("name;length\nA;1.200\nB;950", "1.200"),
        ("name;length\nA;1.200 mm\nB;950,5 mm", "1.200 mm"),
        ("name;length;rust\nA;1.200;0.5\nB;950,5;0.5", "1.200"),
        ("name;traits\nA;length: 1.200\nB;length: 950,5", "1.200"),
        ("name\tlength\nA\t1.200\nB\t950,5", "1.200"),
        ('name,length\nA,1.200\nB,"950,5"', "1.200"),
        ("name;length\nA;1,200\nB;950.5", "1,200"),
        ('name,length\nA,"1,200"\nB,950', "1,200"),
    ],
)
def test_an_ambiguous_separator_error_names_the_row_the_value_and_the_fix(table, value):
    message = f"Row 2: 'length' is '{value}', which is ambiguous.*Write 1200 .*or 1.2000 "
    with pytest.raises(InvalidInputError, match=message):
        read_column(table, "length")


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("name;length\nA;1,200\nB;950,5", [1.2, 950.5]),
        ("name;length\nA;1,200 mm\nB;950", [1.2, 950]),
        ("name;length\nA;1.200\nB;950.5", [1.2, 950.5]),
        ('name,length,notes\nA,1.200,"1,2"\nB,950,', [1.2, 950]),
        ("name;length\nA;1.200,5\nB;-1.200.000", [1200.5, -1.2e6]),
        ("name;length\nA;1\xa0200\nB;1'200.5", [1200, 1200.5]),
        ('name,length\nA,"1,200.5"\nB,1.200e3', [1200.5, 1200]),
    ],
)
def test_an_unambiguous_separator_is_parsed(table, expected):
    assert read_column(table, "length") == pytest.approx(expected)


def test_a_row_of_totals_is_rejected_unless_it_is_an_exported_class():
    with pytest.raises(InvalidInputError, match="Row 4: Class 'Total': this row sums up"):
        read_column("name,length\nA,1\nB,2\nTotal,3", "length")
    descriptions = [Description("A", {"length": 1}), Description("Total", {"length": 3})]
    assert read_column("".join(write_table(descriptions, VOCABULARY)), "length") == [1, 3]


@pytest.mark.parametrize("name", ["1,000 Lakes", "1,000", "1.000 Seen"])
def test_a_name_that_looks_like_a_number_is_unchanged(name):
    assert read_table(f"name;length\n{name};950,5".encode(), VOCABULARY)[0].name == name
