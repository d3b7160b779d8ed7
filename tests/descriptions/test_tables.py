"""Reading and writing of class tables in CSV, TSV and xlsx."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemzsl.descriptions.class_table import read_table, write_table
from gemzsl.descriptions.description import Description
from gemzsl.errors import InvalidInputError
from tests.descriptions.helpers import create_workbook

TABLE = """\
name,crown color: red,crown color: blue,size,traits
Mésange,93.5,6.5,very small,breast color: yellow; tail color: blue
Robin,,,large,
"""


def encode_classes(descriptions, vocabulary):
    """Return the name, the rounded values and the known_mask mask of each description."""
    rows = []
    for description in descriptions:
        values, known_mask = description.encode(vocabulary)
        rows.append((description.name, values.round(5).tolist(), known_mask.round(5).tolist()))
    return rows


def encode_table(table, vocabulary):
    data = table if isinstance(table, bytes) else table.encode()
    return encode_classes(read_table(data, vocabulary), vocabulary)


ROWS = [
    ["My birds"],
    [],
    ["Name", "crown color: red", "crown color: blue", "size", "traits"],
    ["Mésange", 0.935, 0.065, "very small", "breast color: yellow; tail color: blue"],
    ["Robin", None, None, "large"],
]


def test_the_reference_table_is_encoded(vocabulary):
    (name, values, known_mask), robin = encode_table(TABLE, vocabulary)
    assert name == "Mésange"
    assert values == pytest.approx([0.935, 0.065, 0, 0, 0, 0, 1, 0, 0, 1, 0, 0, 1, 0, 0, 0])
    assert known_mask == [1] * 14 + [0, 0]
    assert robin[2] == [0] * 12 + [1, 1, 0, 0]


@pytest.mark.parametrize(
    "data",
    [
        "\ufeff" + TABLE,
        TABLE.replace("\n", "\r\n"),
        TABLE.replace("\n", "\r"),
        TABLE.replace(",", "\t"),
        TABLE.replace(",", " , "),
        TABLE.replace(".5", ".5%"),
        TABLE.replace("\n", "\n,,,,\n\n"),
        TABLE.replace("\n", ",,\n"),
        "Birds of my garden\n\n" + TABLE.replace("name,crown", "NAME,CROWN"),
        'name;crown color: red;crown color: blue;size;traits\n'
        'Mésange;93,5;6,5;very small;"breast color: yellow; tail color: blue"\nRobin;;;large;\n',
        "traits,size,crown color: blue,crown color: red,name\n"
        "breast color: yellow;tail color: blue,very small,6.5,93.5,Mésange\n,large,,,Robin",
        create_workbook([], other_sheets=[ROWS]),
        "Notes," + TABLE.replace("\n", "\nshy,", 2),
    ],
    ids=range(13),
)  # fmt: skip
def test_format_variants_encode_like_the_reference_table(vocabulary, data):
    assert encode_table(data, vocabulary) == encode_table(TABLE, vocabulary)


def test_a_percent_sign_sets_the_scale_of_a_small_number(vocabulary):
    ((_, values, _),) = encode_table("name,crown color: red\nA,0.5%", vocabulary)
    assert values[0] == pytest.approx(0.005)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (TABLE.encode("cp1252"), "UTF-8"),
        (TABLE.encode("utf-16"), "UTF-8"),
        ("", "no header"),
        ("name,traits\n", "no rows"),
        (TABLE.replace("size", "sise"), "Row 1.*'sise'"),
        (TABLE.replace("size", "Crown colour: red"), "two columns"),
        (TABLE.replace("6.5", "six"), "Row 2.*Mésange.*has_crown_color::blue.*'six'"),
        (TABLE.replace("93.5", "93,5"), "Row 2: column 6"),
        (
            TABLE.replace("Robin,,,large,", "Robin,5"),
            "Row 3: expected 5 cells, as in the header, got 2",
        ),
        (TABLE.replace("Robin", ""), "Row 3.*`name` must be a string"),
        (TABLE.replace("breast", '"breast'), "quote"),
        (create_workbook(ROWS, other_sheets=[ROWS]), "each contain a table"),
        (b"PK\x03\x04 cut off", "xlsx"),
    ],
    ids=range(13),
)
def test_an_invalid_table_error_names_the_cause(vocabulary, data, message):
    with pytest.raises(InvalidInputError, match=message):
        encode_table(data, vocabulary)


@given(st.text("'\"=+-@,;<>/é鳥🐦 aA1", min_size=1, max_size=8).map(str.strip).filter(bool))
def test_export_escapes_and_round_trips_any_name(vocabulary, name):
    classes = [
        Description(name, list(range(16))),
        Description("map", {"size": "large", "tail colour: red": 0.25, "tail color: blue": True}),
        Description("traits", None, ["crown color: red, blue", "size: large"]),
    ]
    lines = list(write_table(classes, vocabulary))
    assert lines[1].lstrip('"')[0] not in "=+-@"
    assert encode_table("".join(lines), vocabulary) == encode_classes(classes, vocabulary)
