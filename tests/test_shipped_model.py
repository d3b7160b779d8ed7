"""Accuracy, heatmaps and explanations of the shipped models, on samples of CUB's test images."""

import random
from pathlib import Path

import numpy as np
import pytest
import skimage.data
from PIL import Image

from gemzsl import Recognizer
from gemzsl.artifacts.model_directory import ModelDirectory
from gemzsl.images.decode import decode_image
from gemzsl_training.evaluation.gaze_metrics import compute_gaze_metrics, compute_part_hits
from tests.fixtures.support import encode_image

EXAMPLE_TABLE_PATH = Path(__file__).parents[1] / "examples/european-birds.csv"


@pytest.fixture(scope="module")
def cub_directory(cub):
    return cub[0]


@pytest.fixture(scope="module")
def dataset(cub):
    return cub[1]


@pytest.fixture(scope="module")
def birds(cub_directory):
    """A recognizer of the `birds` model, with CUB's unseen classes registered."""
    with Recognizer.load("birds") as recognizer:
        registrations = recognizer.import_classes(cub_directory)
        assert sum(registration.status == "created" for registration in registrations) == 50
        yield recognizer


def select_test_samples(split, sample_count):
    return random.Random(0).sample(split.test, sample_count)


def predict_top_classes(recognizer, images, **options):
    return [result.predictions[0] for result in recognizer.classify_many(images, **options)]


def compute_accuracy(recognizer, split, sample_count, **options):
    """Return the top-1 accuracy on `sample_count` test images of `split`."""
    samples = select_test_samples(split, sample_count)
    predictions = predict_top_classes(recognizer, [sample.path for sample in samples], **options)
    pairs = zip(predictions, samples, strict=True)
    return np.mean([prediction.name == split.names[sample.label] for prediction, sample in pairs])


@pytest.mark.parametrize(("name", "max_megabytes"), [("birds", 12), ("birds-large", 28)])
def test_model_is_within_its_size_limit_and_states_its_license(name, max_megabytes):
    model = ModelDirectory.open(name)
    assert model.manifest.attributes == ModelDirectory.open("birds").manifest.attributes
    assert not (model.path / "report.html").exists()
    assert len(model.manifest.seen_classes) == 150
    assert sum(path.stat().st_size for path in model.path.iterdir()) < max_megabytes * 1e6
    assert "Non-commercial" in model.manifest.terms
    assert model.manifest.version in model.get_file_path("README.md").read_text()


def test_accuracy_exceeds_thresholds(birds, dataset):
    assert compute_accuracy(birds, dataset.unseen, 400, mode="zsl") > 0.84
    assert compute_accuracy(birds, dataset.unseen, 400) > 0.75
    assert compute_accuracy(birds, dataset.seen, 400) > 0.73


def test_large_model_uses_the_small_models_classes_and_examples(cub_directory, dataset, tmp_path):
    unseen = dataset.unseen
    with Recognizer.load("birds", state=tmp_path) as recognizer:
        recognizer.import_classes(cub_directory)
        recognizer.examples.add(unseen.names[0], [unseen.test[0].path])
    with Recognizer.load("birds-large", state=tmp_path) as recognizer:
        assert recognizer.classes.get(unseen.names[0]).examples == 1
        # On these samples `birds`, which has only the first backbone, scores 0.885.
        assert compute_accuracy(recognizer, unseen, 400, mode="zsl") > 0.905
        assert compute_accuracy(recognizer, dataset.seen, 60) > 0.7


def test_example_images_increase_accuracy(cub_directory, dataset):
    unseen, sample_count = dataset.unseen, 200
    test_paths = {sample.path for sample in select_test_samples(unseen, sample_count)}
    other_samples = [sample for sample in unseen.test if sample.path not in test_paths]
    with Recognizer.load("birds") as recognizer:
        recognizer.import_classes(cub_directory)
        baseline_accuracy = compute_accuracy(recognizer, unseen, sample_count, mode="zsl")
        for label, name in enumerate(unseen.names):
            paths = [sample.path for sample in other_samples if sample.label == label]
            recognizer.examples.add(name, paths[:5])
        accuracy = compute_accuracy(recognizer, unseen, sample_count, mode="zsl")
        assert accuracy > baseline_accuracy + 0.02


def test_single_trait_class_is_explained_by_that_trait(birds, dataset):
    birds.add_class("Blue", traits=["crown color: blue"])
    result = birds.classify(dataset.unseen.test[0].path, classes=["Blue"], explain=True)
    birds.classes.remove("Blue")
    explanation = result.predictions[0].explanation
    groups = [evidence.group for evidence in explanation.for_ + explanation.against]
    assert groups == ["has_crown_color"]


def test_heatmaps_match_fixations_and_part_locations(birds, dataset):
    samples = select_test_samples(dataset.unseen, 150)
    gaze_maps = [birds.gaze(sample.path).cells for sample in samples]
    metrics = compute_gaze_metrics(gaze_maps, samples, dataset.seen.train)
    assert metrics["gaze_auc"] > 0.955
    assert metrics["gaze_nss"] > 4.4
    is_tail_attribute = np.array(["tail" in name for name in dataset.vocabulary.names])
    tail_parts = dataset.attribute_parts & is_tail_attribute[:, None]
    hits = []
    for sample in samples[:60]:
        image = decode_image(sample.path, 512).image
        _, attribute_maps = birds._heatmaps.compute_attribute_maps(image)
        hits += compute_part_hits(attribute_maps, sample, image.size, tail_parts).tolist()
    assert np.mean(hits) > 0.7


def test_prediction_is_independent_of_batch_and_file_format(birds, dataset):
    paths = [sample.path for sample in select_test_samples(dataset.unseen, 40)]
    expected = [birds.classify(path).predictions[0].model_dump() for path in paths]
    png_files = [encode_image(decode_image(path, 512).image, compress_level=0) for path in paths]
    actual = [prediction.model_dump() for prediction in predict_top_classes(birds, png_files)]
    assert actual == [pytest.approx(fields, abs=1e-4) for fields in expected]


@pytest.mark.parametrize("options", [{"runtime": "torchscript"}, {"precision": "fp32"}])
def test_fp32_accuracy_exceeds_threshold(cub_directory, dataset, options):
    with Recognizer.load("birds", **options) as recognizer:
        recognizer.import_classes(cub_directory)
        assert compute_accuracy(recognizer, dataset.unseen, 100, mode="zsl") > 0.8


def test_out_of_distribution_images_are_unknown(birds, dataset):
    names = ["astronaut", "brick", "camera", "cat", "coffee", "coins", "grass", "moon", "rocket"]
    images = [Image.fromarray(getattr(skimage.data, name)()) for name in names]
    assert all(result.unknown for result in birds.classify_many(images))
    samples = select_test_samples(dataset.unseen, 200)
    results = birds.classify_many(sample.path for sample in samples)
    assert np.mean([result.unknown for result in results]) < 0.05


def predict_from_traits(recognizer, path, trait_by_group, omitted_group=None):
    """Register the class "Brief" without `omitted_group`, and return its prediction for `path`."""
    traits = [trait for group, trait in trait_by_group.items() if group != omitted_group]
    recognizer.add_class("Brief", traits=traits, replace=True)
    result = recognizer.classify(path, classes=["Brief"], explain=omitted_group is None)
    return result.predictions[0]


def test_omitting_the_top_group_lowers_the_score_more_than_a_random_group(birds, dataset):
    vocabulary, rng, score_drops = dataset.vocabulary, random.Random(0), []
    for sample in select_test_samples(dataset.unseen, 15):
        values = dataset.unseen.attributes[sample.label]
        trait_by_group = {}
        for group_index in rng.sample(range(28), 12):
            attribute_index = np.where(vocabulary.group_indices == group_index, values, -1).argmax()
            trait_by_group[vocabulary.groups[group_index]] = vocabulary.names[attribute_index]
        baseline = predict_from_traits(birds, sample.path, trait_by_group)
        groups = baseline.explanation.for_[0].group, rng.choice(list(trait_by_group))
        ablations = [
            predict_from_traits(birds, sample.path, trait_by_group, group) for group in groups
        ]
        score_drops.append([baseline.score - ablation.score for ablation in ablations])
    birds.classes.remove("Brief")
    top_drop, random_drop = np.mean(score_drops, axis=0)
    assert top_drop > 1.5 * max(random_drop, 0)


def test_example_table_is_valid_for_the_model(birds):
    registrations = birds.import_classes(EXAMPLE_TABLE_PATH, dry_run=True)
    assert [registration.status for registration in registrations] == ["created"] * 10
