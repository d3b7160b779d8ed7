"""Name normalization, and parsing and encoding of class descriptions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemzsl.descriptions.description import Description
from gemzsl.descriptions.normalization import normalize_class_name
from gemzsl.errors import InvalidInputError
from tests.fixtures import toy


def encode_fields(vocabulary, **fields):
    return Description.parse({"name": "Tit", **fields}).encode(vocabulary)


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("has_crown_color::blue", "has_crown_color::blue"),
        ("Crown Colour: BLUE", "has_crown_color::blue"),
        ("  crown_color :blue ", "has_crown_color::blue"),
        ("leg color: gray", "has_leg_color::grey"),
        ("size: very small", "has_size::very_small_(3_-_5_in)"),
        ("wing shape: rounded", "has_wing_shape::rounded-wings"),
    ],
)
def test_attribute_spellings_resolve_to_one_attribute(vocabulary, spelling, name):
    assert vocabulary.names[vocabulary.get_attribute_index(spelling)] == name


@pytest.mark.parametrize("name", ["Scarlet_Tanager", " scarlet  TANAGER", "Scarlet-Tanager"])
def test_class_name_spellings_have_one_key(name):
    assert normalize_class_name(name) == normalize_class_name("Scarlet Tanager")


def test_names_that_differ_in_numbers_have_distinct_keys():
    names = ("100.5 mm", "200.5 mm", "M-1", "M1", "-1", "1")
    assert len(set(map(normalize_class_name, names))) == 6


def test_an_omitted_group_is_unknown(vocabulary):
    values, known_mask = encode_fields(
        vocabulary, attributes={"crown color: red": 80, "crown color: blue": 20}
    )
    assert values[:4] == pytest.approx([0.8, 0.2, 0, 0])
    assert known_mask.tolist() == [1] * 4 + [0] * 12


@pytest.mark.parametrize(
    "fields",
    [
        {"traits": ["crown color: red", "crown color: blue"]},
        {"traits": "crown color: red, blue"},
        {"traits": ["crown color: red and blue"]},
        {"attributes": {"crown color": ["red", "blue"]}},
        {"attributes": {"crown color: red": True, "crown color: blue": 1, "tail color: red": None}},
        {"attributes": {"crown color: red": 100}, "traits": ["crown color: blue"]},
    ],
)
def test_equivalent_descriptions_have_the_same_encoding(vocabulary, fields):
    values, known_mask = encode_fields(vocabulary, **fields)
    assert values.tolist() == [1, 1] + [0] * 14
    assert known_mask.sum() == 4


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"attributes": [1] * 15}, "15 numbers.*16 attributes"),
        ({"attributes": [1] * 17}, "17 numbers"),
        ({"attributes": [0] * 16}, "above zero"),
        *[
            ({"attributes": [1, value] + [1] * 14}, r"attributes\[1\] \(has_crown_color::blue\)")
            for value in (float("nan"), float("inf"), 1e39, 10**400, -1, "3", None, True, [1])
        ],
        ({"attributes": {"crown color: red": float("nan")}}, "crown color: red.* nan"),
        ({"attributes": {"crwn color: red": 1}}, "Nearest: 'has_crown_color::red'"),
        ({"traits": ["crown color: mauve"]}, "red, blue, yellow, green"),
        ({"attributes": {"crown color: red": 1, "Crown colour: red": 2}}, "twice"),
        ({"attributes": [1] * 16, "traits": ["size: large"]}, "cannot be combined with `traits`"),
        ({"trait": ["size: large"]}, "'trait' is not one of"),
        ({"traits": [3]}, "list of strings"),
        ({}, "above zero"),
    ],
)
def test_an_invalid_description_error_names_the_class_and_the_cause(vocabulary, fields, message):
    with pytest.raises(InvalidInputError, match=f"'Tit'.*{message}"):
        encode_fields(vocabulary, **fields)


@pytest.mark.parametrize("name", ["", "  ", "..", "_", "a\nb", "a\0", "\ud800", 5, None], ids=repr)
def test_an_invalid_name_is_rejected(name):
    with pytest.raises(InvalidInputError, match="name"):
        Description.parse({"name": name, "traits": ["size: large"]})


JSON_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.floats()
    | st.integers()
    | st.text(max_size=8)
    | st.sampled_from(toy.ATTRIBUTES),
    lambda children: (
        st.lists(children, max_size=3)
        | st.dictionaries(st.sampled_from([*toy.ATTRIBUTES, "size"]), children, max_size=3)
    ),
)


@given(JSON_VALUES, JSON_VALUES)
def test_any_json_is_encoded_within_bounds_or_rejected(vocabulary, attributes, traits):
    try:
        values, known_mask = encode_fields(vocabulary, attributes=attributes, traits=traits)
    except InvalidInputError:
        return
    assert np.all((values >= 0) & (values <= known_mask))


def test_vectors_of_proportions_are_equivalent_on_any_scale(vocabulary):
    expected = encode_fields(vocabulary, attributes=[80, 20] + [0] * 14)
    assert encode_fields(vocabulary, attributes=[40, 10] + [0] * 14).is_equivalent(expected)
    assert not encode_fields(vocabulary, attributes=[40, 20] + [0] * 14).is_equivalent(expected)


def test_scores_are_invariant_to_the_scale_of_a_vector(recognizer, image_bytes):
    percentages = np.array(toy.get_vector(toy.UNSEEN[0]))
    recognizer.add_class("percent", percentages)
    recognizer.add_class("fractions", percentages / 100)
    recognizer.add_class("unit", percentages / np.linalg.norm(percentages))
    recognizer.add_class("map", dict(zip(toy.ATTRIBUTES, percentages, strict=True)))
    predictions = recognizer.classify(image_bytes, mode="zsl").predictions
    scores = [prediction.score for prediction in predictions]
    assert scores == pytest.approx([scores[0]] * 4, abs=1e-3)
