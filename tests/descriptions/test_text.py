"""Descriptions by `text` and by loose traits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemzsl.artifacts.manifest import Attribute
from gemzsl.config import MAX_TEXT_LENGTH
from gemzsl.descriptions.class_table import read_table, write_table
from gemzsl.descriptions.description import Description
from gemzsl.descriptions.trait_parser import parse_trait
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.errors import GemzslError, InvalidInputError

COLORS = ("black", "white", "grey", "blue", "red", "rufous")
PARTS = ("crown", "throat", "breast", "back", "wing")
BIRDS = Vocabulary.from_names(
    [
        *(f"has_{part}_color::{color}" for part in PARTS for color in COLORS),
        "has_head_pattern::eyebrow",
        "has_head_pattern::crested",
        "has_tail_shape::notched_tail",
        "has_shape::hawk-like",
        "has_shape::perching-like",
    ]
)
BOLTS = Vocabulary(
    [
        Attribute(name="length", group="length", value="", kind="numeric", unit="mm"),
        Attribute(name="washer", group="washer", value="", kind="binary"),
        *(
            Attribute(name=f"{group}::{value}", group=group, value=value, kind=kind)
            for group, kind, values in [
                ("thread", "categorical", ["M6", "M8"]),
                ("material", "categorical", ["brass", "nylon"]),
                ("features", "binary", ["slotted", "flanged", "knurled"]),
            ]
            for value in values
        ),
    ]
)


def infer_traits(vocabulary=BIRDS, **fields):
    return Description.parse({"name": "A", **fields}).interpret(vocabulary).inferred_traits


def get_values(traits, group):
    return {trait.split(": ")[1] for trait in traits if trait.startswith(group)}


def export_and_import(description, vocabulary):
    table = "".join(write_table([description], vocabulary))
    return read_table(table.encode(), vocabulary)[0]


@pytest.mark.parametrize(
    ("text", "group", "expected"),
    [
        ("The breast is chestnut.", "breast", {"rufous"}),
        ("Slaty above, whitish below.", "back", {"grey"}),
        ("Slaty above, whitish below.", "breast", {"white"}),
        ("Grey above, with a black crown.", "crown", {"black"}),
        ("It shows a bold supercilium.", "head pattern", {"eyebrow"}),
        ("Black, with a white rump.", "back", {"black"}),
        ("Wings black, with no red on the wings.", "wing", {"black"}),
        ("Wings black. The throat isn't red.", "throat", set()),
        ("Crest absent, wings black.", "head pattern", set()),
        ("The male has a red crown. The female has a grey crown.", "crown", {"red"}),
        ("The crown is\nblue and the\nbreast white.", "crown", {"blue"}),
        ("Wings black. It eats red berries.", "breast", set()),
        ("Wings black. Its call recalls a hawk.", "shape", set()),
    ],
)
def test_text_is_read_as_traits(text, group, expected):
    assert get_values(infer_traits(text=text), group) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "A slotted, knurled bolt in brass. Thread M8, length about 42.5 mm, without a washer.",
            {"length: 42.5", "washer: no", "thread: m8", "material: brass"}
            | {"features: slotted", "features: knurled"},
        ),
        ("Nylon, with a washer. Length 4 cm.", {"material: nylon", "washer: yes"}),
        ("Washer: no. Length -3 mm.", {"washer: no", "length: -3"}),
    ],
)
def test_text_is_read_with_custom_attributes(text, expected):
    assert set(infer_traits(BOLTS, text=text)) == expected


@pytest.mark.parametrize(
    "stated",
    [{"traits": ["crown color: red"]}, {"attributes": {"has_crown_color::red": 100}}],
)
def test_stated_group_overrules_text(stated):
    description = Description("A", text="Blue crown, black wings.", **stated)
    encoded, inferred_traits = description.interpret(BIRDS)
    assert inferred_traits == ["wing color: black"]
    expected = Description("A", traits=["crown color: red", "wing color: black"]).encode(BIRDS)
    np.testing.assert_array_equal(encoded, expected)


def test_unrecognized_text_needs_another_field():
    with pytest.raises(InvalidInputError, match="recognized in `text`"):
        infer_traits(text="Common in gardens.")
    assert infer_traits(text="Common in gardens.", traits=["crown color: red"]) == []
    assert infer_traits(text=" ", traits=["crown color: red"]) is None


@pytest.mark.parametrize(
    ("text", "code"),
    [
        (["red"], "invalid_description"),
        ("red crown \ud800", "invalid_description"),
        ("x" * (MAX_TEXT_LENGTH + 1), "text_too_long"),
    ],
    ids=["list", "surrogate", "length"],
)
def test_invalid_text_is_rejected(text, code):
    with pytest.raises(GemzslError) as error:
        infer_traits(text=text)
    assert error.value.code == code


def test_longest_text_is_read_to_its_end_and_exported():
    text = ("Common in gardens, " * MAX_TEXT_LENGTH)[: MAX_TEXT_LENGTH - 12] + ". Wings red."
    assert infer_traits(text=text) == ["wing color: red"]
    assert export_and_import(Description("A", text=text), BIRDS).text == text


@pytest.mark.parametrize(
    ("trait", "expected"),
    [
        ("blue crown", ["crown color: blue"]),
        ("Chestnut breast", ["breast color: rufous"]),
        ("red breast, black wings", ["breast color: red", "wing color: black"]),
        ("black and white wings", ["wing color: black", "wing color: white"]),
        ("pale grey back and wings", ["back color: grey", "wing color: grey"]),
        ("black head, white throat", ["throat color: white", "crown color: black"]),
        ("supercilium", ["head pattern: eyebrow"]),
    ],
)
def test_loose_trait_equals_exact_traits(trait, expected):
    encoded, inferred_traits = Description("A", traits=[trait]).interpret(BIRDS)
    assert inferred_traits == expected
    np.testing.assert_array_equal(encoded, Description("A", traits=expected).encode(BIRDS))


def test_loose_traits_with_custom_attributes():
    traits = infer_traits(BOLTS, traits=["M8 thread", "brass", "no washer"])
    assert traits == ["thread: m8", "material: brass", "washer: no"]


@pytest.mark.parametrize(
    "trait",
    [
        "bleu crown",
        "blue crow",
        "blue bellly",
        "green crown",
        "blue crown, white rump",
        "wings, blue crown",
        "blue crown 40",
        "blue crown?",
        "not blue crown",
        "female blue crown",
        "white wing bars",
        "notched wing",
        "crown pattern: blue",
        "crown color: chestnut",
        "crown",
    ],
)
def test_partly_understood_trait_keeps_the_exact_parser_error(trait):
    with pytest.raises(InvalidInputError) as expected:
        list(parse_trait(trait, BIRDS))
    with pytest.raises(InvalidInputError) as actual:
        infer_traits(traits=[trait])
    assert actual.value.code == "unknown_attribute"
    assert actual.value.detail.endswith(expected.value.detail)


WORDS = st.sampled_from([*COLORS, *PARTS, "and", "with", "no", "above", ",", ".", "=", "\r\n", '"'])


@given(st.lists(WORDS | st.text(max_size=4), max_size=30).map(" ".join))
def test_inferred_traits_and_export_reproduce_any_text(text):
    description = Description.parse({"name": "A", "text": text, "traits": ["notched tail"]})
    encoded, inferred_traits = description.interpret(BIRDS)
    exact = Description("A", traits=inferred_traits).interpret(BIRDS)
    assert exact.inferred_traits is None
    np.testing.assert_array_equal(exact.encoded, encoded)
    imported = export_and_import(description, BIRDS)
    assert (imported.text, imported.traits) == (description.text, description.traits)


def test_text_column_of_a_table():
    table = b'name,Text,crown color\nA,"Blue crown, red wings.",grey\nB,n/a,red\n'
    first, second = read_table(table, BIRDS)
    assert first.interpret(BIRDS).inferred_traits == ["wing color: red"]
    assert second.text is None


@pytest.mark.parametrize(
    ("names", "ignored_columns", "cell", "expected"),
    [
        (["text"], [], "0.5", {"text": 0.5}),
        (["text::printed", "text::engraved"], [], "printed", {"text": "printed"}),
        ([], ["Text"], "red", None),
    ],
)
def test_model_keeps_its_own_text_column(names, ignored_columns, cell, expected):
    attributes = Vocabulary.from_names([*names, "color::red"]).attributes
    vocabulary = Vocabulary(attributes, ignored_columns)
    (description,) = read_table(f"name,text\nA,{cell}\n".encode(), vocabulary)
    assert (description.attributes, description.text) == (expected, None)
    assert export_and_import(Description("A", text="All red."), vocabulary).text == "All red."
