"""Word vectors from a file, and class vectors from descriptions."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from gemzsl import GemzslError
from gemzsl.descriptions.description import Description
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl_training.data.dataset import Dataset, Split
from gemzsl_training.features.word_file import read_word_vectors
from gemzsl_training.methods.attribute_embedding.class_encoder import (
    DescriptionGate,
    GatedClassEncoder,
)
from gemzsl_training.methods.attribute_embedding.class_vectors import ClassVectors
from tests.fixtures import toy

GLOVE = "the 9 9\nwing 1 0\ncolor 0 1\nBlue 2 2\nblue 7 7\nchew 4 0\nteeth 0 2\n. 5 5\n"
NAMES = ["has_wing_color::blue", "chewteeth"]


@pytest.mark.parametrize(
    "text", [GLOVE, f"8 2\n{GLOVE}", "\ufeff" + GLOVE[8:].replace("\n", " \r\n") + "\n"]
)
def test_a_name_vector_is_the_mean_of_its_word_vectors(tmp_path, text):
    (tmp_path / "glove.txt").write_text(text, encoding="utf-8", newline="")
    assert read_word_vectors(tmp_path / "glove.txt", NAMES).tolist() == [[1, 1], [2, 1]]


def test_a_name_with_no_known_word_logs_a_warning(tmp_path, caplog):
    (tmp_path / "glove.txt").write_text(GLOVE)
    vectors = read_word_vectors(tmp_path / "glove.txt", [*NAMES, "quadrapedal", "nocturnal"])
    assert "quadrapedal" in caplog.text
    assert len(np.unique(vectors, axis=0)) == 4


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("few.npy", np.ones((3, 5)), "2 attributes"),
        ("nan.npy", np.full((2, 5), np.nan), "NaN or infinite"),
        ("other.txt", b"flugel 1 2\n", "no word"),
        ("ragged.txt", b"wing 1 2\nblue 1\n", "differ in length"),
        ("binary.bin", b"wing \xff\xfe\x00\x80", "text file"),
        ("missing.txt", None, "No such file"),
    ],
)
def test_an_invalid_file_raises_an_error_with_the_cause(tmp_path, name, content, expected_message):
    if isinstance(content, bytes):
        (tmp_path / name).write_bytes(content)
    elif content is not None:
        np.save(tmp_path / name, content)
    with pytest.raises(GemzslError, match=expected_message):
        read_word_vectors(tmp_path / name, NAMES)


def create_class_encoder(names):
    rows = [toy.get_vector(species) for species in toy.SEEN]
    vocabulary = Vocabulary.from_names(names)
    seen = Split.from_descriptions(
        [Description(f"c{index}", row) for index, row in enumerate(rows)], vocabulary, [], []
    )
    dataset = Dataset("", "", vocabulary, seen, seen)
    gate = DescriptionGate(top_score=10, temperature=1)
    torch.nn.init.normal_(gate.mlp[-1].weight)
    return GatedClassEncoder(ClassVectors(dataset, torch.arange(len(rows)), "as-given"), gate)


@pytest.mark.parametrize("names", [toy.ATTRIBUTES, list("abcdefghijkl")])
@given(row=st.lists(st.floats(0.01, 1), min_size=12, max_size=12, unique_by=lambda x: round(x, 2)))
def test_a_complete_vector_is_only_normalized_for_any_gate_weights(names, row):
    encoder, values = create_class_encoder(names), torch.tensor([row])
    prototype, bias, _ = encoder(values, torch.ones(1, 12), torch.zeros(1, 12), torch.zeros(1))
    assert torch.allclose(prototype, F.normalize(values), atol=1e-5)
    assert bias.item() == 0


def test_unknown_attributes_are_imputed_and_not_treated_as_zero():
    encoder = create_class_encoder(toy.ATTRIBUTES)
    values, known_mask = torch.eye(12)[:1], (torch.arange(12) < 4).float()[None]
    vector, statistics, _ = encoder.vectors(values, known_mask)
    assert vector.argmax() == 0
    assert vector[0, 4:].min() > vector[0, 1:4].max()
    assert statistics[0].tolist() == pytest.approx([2 / 3, 1])
