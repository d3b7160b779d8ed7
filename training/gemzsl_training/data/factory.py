"""Detects the layout of a data directory and reads it for training or evaluation."""

import logging
from pathlib import Path

from gemzsl.artifacts.manifest import Manifest
from gemzsl.errors import ErrorCode, InvalidInputError
from gemzsl.registry.benchmark_classes import contains_benchmark
from gemzsl.registry.importers import find_class_table
from gemzsl_training.config.recipe import ColumnTypeOverrides
from gemzsl_training.data.custom.reader import read_custom_dataset, read_test_dataset
from gemzsl_training.data.dataset import Dataset
from gemzsl_training.data.public.awa2_sun_apy import read_benchmark

log = logging.getLogger(__name__)


def read_training_data(
    root: Path, benchmark: str | None, column_kinds: ColumnTypeOverrides
) -> Dataset:
    """Read and validate the custom dataset or benchmark in `root`, and log its size."""
    if not benchmark and (table_path := find_class_table(root)):
        dataset = read_custom_dataset(root, table_path, column_kinds)
    elif benchmark or contains_benchmark(root):
        dataset = _read_validated_benchmark(root, benchmark)
    else:
        detail = f"{root} has no classes.csv and no benchmark. See docs/own-data.md for the layout."
        raise InvalidInputError(ErrorCode.INVALID_DATASET, detail)
    seen, unseen = dataset.seen, dataset.unseen
    fixated_count = sum(bool(sample.fixation_sequences) for sample in seen.train)
    log.info(
        f"{len(seen.names)} seen classes with {len(seen.train)} training images "
        f"({fixated_count} with fixations), {len(unseen.names)} unseen classes, "
        f"{len(seen.test) + len(unseen.test)} test images, {len(dataset.vocabulary)} attributes."
    )
    return dataset


def is_image_directory(root: Path, benchmark: str | None) -> bool:
    """Return whether `root` is only `<class>/*.jpg`, not a custom dataset or a benchmark."""
    is_custom = find_class_table(root) and ((root / "images").is_dir() or (root / "test").is_dir())
    return not (benchmark or is_custom or contains_benchmark(root))


def read_evaluation_data(root: Path, benchmark: str | None, manifest: Manifest) -> Dataset:
    """Read the custom dataset or benchmark in `root` to evaluate the model of `manifest`."""
    if not benchmark and (table_path := find_class_table(root)):
        return read_test_dataset(root, table_path, manifest)
    dataset = _read_validated_benchmark(root, benchmark)
    attribute_names = [attribute.name for attribute in manifest.attributes]
    if attribute_names != dataset.vocabulary.names or manifest.seen_classes != dataset.seen.names:
        detail = f"Model {manifest.name} has different seen classes or attributes from {root}."
        raise InvalidInputError(ErrorCode.INVALID_DATASET, detail)
    return dataset


def _read_validated_benchmark(root: Path, benchmark: str | None) -> Dataset:
    dataset = read_benchmark(root, benchmark)
    samples = [*dataset.seen.train, *dataset.seen.test, *dataset.unseen.test]
    if missing := [sample.path for sample in samples if not sample.path.is_file()]:
        detail = f"{len(missing)} images are missing, such as {missing[0]}."
        raise InvalidInputError(ErrorCode.INVALID_DATASET, detail)
    return dataset
