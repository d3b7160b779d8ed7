"""Display names of attribute groups and their values."""

import pytest

from gemzsl.artifacts.manifest import Attribute
from gemzsl.artifacts.model_directory import ModelDirectory
from gemzsl.descriptions.description import Description
from gemzsl.descriptions.formatting import format_group_choices
from gemzsl.descriptions.vocabulary import Vocabulary

FLAGS = [
    Attribute(name=name, group="traits", value=name, kind="binary")
    for name in ("Striped", "has horns")
]


@pytest.mark.parametrize("attributes", [ModelDirectory.open("birds").manifest.attributes, FLAGS])
def test_each_displayed_trait_parses_to_its_attribute(attributes):
    vocabulary = Vocabulary(attributes)
    for index in range(len(vocabulary)):
        ((group, (value,)),) = format_group_choices(vocabulary, [index]).items()
        encoded = Description("A", traits=[f"{group}: {value}"]).encode(vocabulary)
        assert encoded.values.nonzero()[0].tolist() == [index]


def test_sizes_and_units_are_displayed(vocabulary):
    assert format_group_choices(vocabulary)["size"] == ["very small (3 - 5 in)", "large"]
    attribute = Attribute(
        name="Span (cm)", group="Span (cm)", value="", kind="numeric", low=1, high=9
    )
    assert format_group_choices(Vocabulary([attribute])) == {
        "span (cm)": ["a number (seen classes: 1 to 9)"]
    }
