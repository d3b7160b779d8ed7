"""Descriptions with binary, categorical, numeric and proportion attributes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemzsl.artifacts.manifest import Attribute
from gemzsl.descriptions.class_table import read_table, write_table
from gemzsl.descriptions.description import Description
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.errors import InvalidInputError

MATERIALS = ("brass", "steel (mild)", "steel (stainless)", "no")
VOCABULARY = Vocabulary(
    [
        *(
            Attribute(name=f"material::{value}", group="material", value=value, kind="categorical")
            for value in MATERIALS
        ),
        Attribute(name="length_mm", group="length_mm", value="", kind="numeric"),
        Attribute(name="has thread", group="has thread", value="", kind="binary"),
        Attribute(name="rust", group="rust", value="", kind="proportion"),
    ],
    ["Stock no."],
)


def encode_fields(**fields):
    return Description.parse({"name": "Bolt", **fields}).encode(VOCABULARY)


def encode_table(text):
    return [row.encode(VOCABULARY) for row in read_table(text.encode(), VOCABULARY)]


EXPECTED_ENCODING = encode_fields(attributes=[0, 1, 0, 0, 120, 0, 0.4])


@pytest.mark.parametrize(
    "fields",
    [
        {"attributes": [0, 1, 0, 0, 120, 0, 40]},
        {
            "attributes": {
                "material": "Steel (mild)",
                "length_mm": 120,
                "thread": False,
                "rust": 0.4,
            }
        },
        {
            "attributes": {
                "material": ["steel (mild)"],
                "length mm": "120",
                "thread": "No",
                "rust": 40,
            }
        },
        {"traits": ["material: steel (mild)", "length_mm: 120", "has thread: no", "rust: 40%"]},
        {"traits": "material=steel (mild); Length mm: 120 mm; thread: 0; rust: 0,4"},
    ],
)
def test_equivalent_descriptions_have_the_same_encoding(fields):
    assert encode_fields(**fields).is_equivalent(EXPECTED_ENCODING)


@pytest.mark.parametrize(
    "text",
    [
        "name,material,length_mm,has thread,rust,Stock no.\nBolt,steel (mild),120,no,40%,17",
        "name;stock_no.;material;length_mm;thread;rust\nBolt;x;STEEL (mild);120,000;FALSE;0,4",
        "name,notes,traits\nBolt,,material: steel (mild);length_mm:120;thread:n;rust:.4",
    ],
)
def test_equivalent_tables_have_the_same_encoding(text):
    assert encode_table(text)[0].is_equivalent(EXPECTED_ENCODING)


def test_a_number_keeps_its_scale_and_may_be_zero_or_negative():
    assert not encode_fields(traits=["length_mm: 12"]).is_equivalent(
        encode_fields(traits=["length_mm: 120"])
    )
    assert encode_fields(traits=["length_mm: -5.5"]).values[4] == -5.5
    assert encode_fields(attributes={"length_mm": 0}).known_mask.tolist() == [0, 0, 0, 0, 1, 0, 0]


def test_false_is_informative_and_a_category_may_be_named_no():
    assert encode_fields(traits=["thread: no"]).known_mask.tolist() == [0, 0, 0, 0, 0, 1, 0]
    assert encode_table("name,material\nBolt,no")[0].values.tolist() == [0, 0, 0, 1, 0, 0, 0]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"traits": ["material: steel"]}, r"steel \(mild\), steel \(stainless\)"),
        ({"traits": ["length_mm"]}, "must be a number"),
        ({"traits": ["length_mm: long"]}, "must be a number, got 'long'"),
        ({"traits": ["length_mm: 12 cm"]}, "must be a number, got '12 cm'"),
        ({"traits": ["length_mm: 1,200"]}, "thousands"),
        ({"attributes": {"length_mm": 1e39}}, "must be a number"),
        ({"attributes": {"thread": 7}}, "must be yes or no"),
        ({"attributes": [0, 100, 0, 0, 120, 0, 40]}, r"attributes\[1\]"),
    ],
)
def test_a_value_of_the_wrong_kind_is_rejected(fields, message):
    with pytest.raises(InvalidInputError, match=message):
        encode_fields(**fields)


@given(
    st.sampled_from(MATERIALS), st.floats(-1e6, 1e6), st.booleans(), st.floats(0, 1), st.booleans()
)
def test_export_round_trips_any_description(material, length, thread, rust, as_traits):
    attributes = {"material": material, "length_mm": length, "thread": thread, "rust": rust}
    traits = [f"{name}: {value}" for name, value in attributes.items()]
    description = (
        Description("Bolt", None, traits) if as_traits else Description("Bolt", attributes)
    )
    exported = "".join(write_table([description], VOCABULARY))
    assert encode_table(exported)[0].is_equivalent(description.encode(VOCABULARY))


def test_every_formatted_trait_resolves_to_its_attribute():
    for index in range(len(VOCABULARY)):
        assert VOCABULARY.find_attribute(VOCABULARY.format_trait(index)) == index
