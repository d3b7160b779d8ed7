"""AWA2, SUN and aPY: the real split files, with generated images."""

import os
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat, savemat

from gemzsl import GemzslError
from gemzsl.descriptions.normalization import normalize_class_name
from gemzsl.images.decode import Box
from gemzsl.registry import benchmark_classes
from gemzsl.registry.importers import read_descriptions
from gemzsl_training.data.public.awa2_sun_apy import read_benchmark
from gemzsl_training.methods.attribute_embedding.class_vectors import ClassVectors
from tests.fixtures import toy

# Seen and unseen classes, attributes, and training, seen test and unseen test images.
SIZES = {
    "cub": (150, 50, 312, 7057, 1764, 2967),
    "awa2": (40, 10, 85, 23527, 5882, 7913),
    "sun": (645, 72, 102, 10320, 2580, 1440),
    "apy": (20, 12, 64, 5932, 1483, 7924),
}
IMAGE_DIRECTORIES = {"awa2": "Animals_with_Attributes2/JPEGImages/", "sun": "SUN/images/"}


def read_published_split(data, name):
    directory = benchmark_classes.get_split_directory(data, name)
    mat = loadmat(directory / "res101.mat") | loadmat(directory / "att_splits.mat")
    classes = benchmark_classes.unwrap_mat_strings(mat["allclasses_names"])
    return (
        mat,
        benchmark_classes.unwrap_mat_strings(mat["image_files"]),
        [classes[number - 1] for number in mat["labels"].flat],
    )


def write_image(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    toy.draw_bird(toy.SEEN[0], 0)[0].save(path)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """All four benchmarks, with the first image of each directory and a unique box per aPY row."""
    if not (real_root := os.environ.get("GEMZSL_TEST_DATA")):
        pytest.skip("GEMZSL_TEST_DATA does not name a directory with the benchmarks")
    root = tmp_path_factory.mktemp("benchmarks")
    for name in ("xlsa17", "attribute-names", "Animals_with_Attributes2", "word-vectors"):
        shutil.copytree(
            Path(real_root, name), root / name, ignore=shutil.ignore_patterns("JPEGImages")
        )
    for name in ("CUB_200_2011", "attributes.txt"):
        (root / name).symlink_to(Path(real_root, name))
    for name, directory in IMAGE_DIRECTORIES.items():
        write_image(
            root
            / directory
            / read_published_split(root, name)[1][0].split(f"/{Path(directory).name}/")[1]
        )
    _, files, row_classes = read_published_split(root, "apy")
    write_image(root / "aPY" / files[0])
    write_image(root / "aPY" / files[12695])
    lines = [
        f"{Path(file).name} {class_name} 11 21 60 {22 + row} {'0 ' * 64}\n"
        for row, (file, class_name) in enumerate(zip(files, row_classes, strict=True))
    ]
    annotations = {"apascal_train": lines[:6340], "apascal_test": lines[6340:12695]}
    (root / "aPY/attribute_data").mkdir()
    for name, file_lines in (annotations | {"ayahoo_test": lines[12695:]}).items():
        (root / f"aPY/attribute_data/{name}.txt").write_text("".join(file_lines))
    return root


@pytest.fixture(scope="module", params=SIZES)
def named_dataset(request, data):
    return request.param, read_benchmark(data, request.param)


def test_the_split_has_the_published_sizes_and_labels(data, named_dataset):
    name, dataset = named_dataset
    seen, unseen = dataset.seen, dataset.unseen
    parts = seen.names, unseen.names, dataset.vocabulary, seen.train, seen.test, unseen.test
    assert tuple(map(len, parts)) == SIZES[name]
    assert len(
        {normalize_class_name(class_name) for class_name in seen.names + unseen.names}
    ) == sum(SIZES[name][:2])
    mat, files, row_classes = read_published_split(data, name)
    subsets = {"trainval": (seen, seen.train), "test_seen": (seen, seen.test)}
    for subset, (split, samples) in (subsets | {"test_unseen": (unseen, unseen.test)}).items():
        rows, names = mat[f"{subset}_loc"].ravel() - 1, split.names
        expected = (
            (files[row].rpartition("/")[2], benchmark_classes.format_class_name(row_classes[row]))
            for row in rows
        )
        assert Counter((sample.path.name, names[sample.label]) for sample in samples) == Counter(
            expected
        )
    assert (dataset.word_vectors is None) == (name == "apy")


def test_the_class_vectors_equal_the_published_ones(data, named_dataset):
    name, dataset = named_dataset
    mat = read_published_split(data, name)[0]
    names = map(
        benchmark_classes.format_class_name,
        benchmark_classes.unwrap_mat_strings(mat["allclasses_names"]),
    )
    published_vectors = dict(zip(names, mat["att"].T, strict=True))
    vectors = ClassVectors(dataset, np.arange(len(dataset.seen.names)), "as-given")
    for split in (dataset.seen, dataset.unseen):
        is_complete = split.known_mask.all(1)
        expected = np.array([published_vectors[class_name] for class_name in split.names])
        np.testing.assert_allclose(
            vectors.encode_split(split).vectors[is_complete], expected[is_complete], atol=1e-3
        )
    missing = (1 - dataset.seen.known_mask).sum() + (1 - dataset.unseen.known_mask).sum()
    assert missing == (4 if name == "awa2" else 0)


def test_import_selects_the_benchmark_by_the_model_attributes(data, named_dataset):
    dataset = named_dataset[1]
    descriptions = {
        description.name: description for description in read_descriptions(data, dataset.vocabulary)
    }
    assert sorted(descriptions) == sorted(dataset.seen.names + dataset.unseen.names)
    assert [
        descriptions[class_name] for class_name in dataset.unseen.names
    ] == dataset.unseen.descriptions


def test_each_apy_row_has_a_separate_box(data):
    dataset, files = read_benchmark(data, "apy"), read_published_split(data, "apy")[1]
    samples = [*dataset.seen.train, *dataset.seen.test, *dataset.unseen.test]
    by_row = {int(sample.crop.y1) - 22: sample for sample in samples}
    assert [by_row[row].path for row in range(len(files))] == [
        data / "aPY" / file for file in files
    ]
    assert by_row[1].crop == Box(10, 20, 60, 23)
    assert by_row[1].load_image(128).image.size == (50, 3)


def test_ambiguous_or_missing_data_is_reported(data, tmp_path):
    with pytest.raises(GemzslError, match="images of cub and awa2 and sun and apy"):
        read_benchmark(data, None)
    for name in ("xlsa17", "attribute-names", "SUN"):
        (tmp_path / name).symlink_to(data / name)
    shutil.copytree(data / "aPY", tmp_path / "aPY", ignore=shutil.ignore_patterns("*.txt"))
    with pytest.raises(GemzslError, match=r"apascal_train\.txt"):
        read_benchmark(tmp_path, "apy")
    shutil.rmtree(tmp_path / "aPY")
    with pytest.raises(GemzslError, match=r"no directory contains the image 2008_000008\.jpg"):
        read_benchmark(tmp_path, "apy")
    with pytest.raises(GemzslError, match="one of cub, awa2"):
        read_benchmark(tmp_path, "imagenet")


def test_sun_attribute_names_are_read_from_mat_and_require_scipy(tmp_path, monkeypatch, vocabulary):
    def create_cell_array(*texts):
        return np.array([[text] for text in texts], object)

    (tmp_path / "xlsa17/data/SUN").mkdir(parents=True)
    (tmp_path / "SUNAttributeDB").mkdir()
    savemat(
        tmp_path / "SUNAttributeDB/attributes.mat",
        {"attributes": create_cell_array("ice", "open area")},
    )
    table = {
        "allclasses_names": create_cell_array("ice_floe"),
        "original_att": np.array([[0.9], [0.5]]),
    }
    savemat(tmp_path / "xlsa17/data/SUN/att_splits.mat", table)
    (floe,) = read_descriptions(tmp_path, vocabulary)
    assert (floe.name, floe.attributes) == ("ice floe", {"ice": 0.9, "open area": 0.5})
    monkeypatch.setattr(benchmark_classes, "find_spec", lambda name: None)
    with pytest.raises(GemzslError, match="pip install scipy"):
        read_descriptions(tmp_path, vocabulary)
