"""Numbers outside the seen classes' range give distinct class embeddings."""

from itertools import combinations

import numpy as np
import pytest
import torch

from gemzsl import GemzslError, Recognizer
from gemzsl.descriptions.description import Description
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl_training.data.custom.schema import read_schema
from gemzsl_training.data.custom.validation import ValidationReport
from gemzsl_training.data.dataset import Dataset, Split
from gemzsl_training.methods.attribute_embedding.class_encoder import (
    DescriptionGate,
    GatedClassEncoder,
)
from gemzsl_training.methods.attribute_embedding.class_vectors import ClassVectors
from tests.fixtures import toy

# The seen classes' lengths range from 30 to 92.
LENGTHS = (-30, 5, 30, 92, 120, 150)


@pytest.fixture(scope="module")
def dataset():
    vocabulary, rows = read_schema(toy.build_parts_table().encode(), {}, ValidationReport())
    attributes = list(vocabulary.attributes)
    index = vocabulary.get_attribute_index("length_mm")
    attributes[index] = attributes[index].model_copy(update={"low": 30, "high": 92})
    vocabulary = Vocabulary(attributes)
    seen = Split.from_descriptions(list(rows.values()), vocabulary, [], [])
    return Dataset("", "", vocabulary, seen, seen)


def test_a_number_within_the_range_has_weight_one(dataset):
    assert (dataset.seen.known_mask == 1).all()


@pytest.mark.parametrize("normalization", ["as-given", "centred-roots"])
@pytest.mark.parametrize(
    "other_attributes", [{}, {"material": "steel", "threaded": True, "rust": 0.4}]
)
def test_class_vectors_keep_the_order_of_the_numbers(dataset, normalization, other_attributes):
    descriptions = [
        Description("A", {"length_mm": length, **other_attributes}) for length in LENGTHS
    ]
    class_vectors = ClassVectors(dataset, torch.arange(len(dataset.seen.names)), normalization)
    split = Split.from_descriptions(descriptions, dataset.vocabulary, [], [])
    values, known_mask = torch.from_numpy(split.attributes), torch.from_numpy(split.known_mask)
    no_examples = torch.zeros_like(values), torch.zeros(len(values))
    encoder = GatedClassEncoder(class_vectors, DescriptionGate(top_score=1, temperature=1))
    vectors, _, _ = encoder(values, known_mask, *no_examples)
    assert torch.pdist(vectors).min() > 1e-3
    distances = torch.cdist(vectors, vectors)
    assert distances[0, 2] > distances[1, 2]
    assert distances[5, 3] > distances[4, 3]


@pytest.mark.parametrize("runtime", ["onnx", "torchscript"])
def test_imported_classes_outside_the_range_get_distinct_scores(mixed_model, tmp_path, runtime):
    table_path = tmp_path / "classes.csv"
    rows = (f"Length {length},steel,{length}\n" for length in LENGTHS)
    table_path.write_text("name,material,length_mm\n" + "".join(rows))
    with Recognizer.load(mixed_model, runtime=runtime) as recognizer:
        assert {result.status for result in recognizer.import_classes(table_path)} == {"created"}
        image = toy.draw_part(("steel", 90, False, 10), 60)
        predictions = recognizer.classify(image, mode="zsl", top_k=len(LENGTHS)).predictions
        assert recognizer.classes.get("Length 150").attributes["length_mm"] == 150
    scores = [prediction.score for prediction in predictions]
    assert len(scores) == len(LENGTHS)
    assert np.min([abs(first - second) for first, second in combinations(scores, 2)]) > 1e-4


@pytest.mark.parametrize("length", [-100, 500])
def test_a_number_far_outside_the_range_is_rejected_with_the_range(mixed_model, length):
    with Recognizer.load(mixed_model) as recognizer:
        with pytest.raises(GemzslError, match="range from 30 to 92"):
            recognizer.add_class("Rod", traits=[f"length_mm: {length}"])
        assert not [summary for summary in recognizer.classes.summaries() if not summary.seen]


def test_add_classes_rejects_a_mix_of_fractions_and_percentages(mixed_model):
    classes = [{"name": f"Rust {rust}", "attributes": {"rust": rust}} for rust in (1, 2, 40)]
    with Recognizer.load(mixed_model) as recognizer, pytest.raises(GemzslError, match="ambiguous"):
        recognizer.add_classes(classes)
