"""Reads a custom dataset: a class table, `images/`, and optionally `test/` and `gaze.csv`."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import numpy as np

from gemzsl._internal.types import FloatArray
from gemzsl.artifacts.manifest import Manifest
from gemzsl.descriptions.class_table import read_table
from gemzsl.descriptions.description import Description
from gemzsl.descriptions.normalization import (
    KeyResolver,
    format_suggestions,
    normalize_class_name,
    remove_key_number,
)
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.errors import InvalidInputError
from gemzsl_training.config.recipe import ColumnTypeOverrides
from gemzsl_training.data.custom import checks
from gemzsl_training.data.custom.fixations import read_fixations
from gemzsl_training.data.custom.image_directory import (
    ClassDirectories,
    find_class_directories,
    match_class_keys,
    validate_images,
)
from gemzsl_training.data.custom.schema import read_schema
from gemzsl_training.data.custom.validation import ValidationReport
from gemzsl_training.data.dataset import Dataset, Sample, Split

_CREDIT = "The model author's own images and class table"
_TERMS = "Those of the photos and the table that trained it, and of its backbone."


def read_custom_dataset(root: Path, table_path: Path, column_kinds: ColumnTypeOverrides) -> Dataset:
    """Read a dataset for training. Raise `InvalidInputError` only after every check has run."""
    report = ValidationReport()
    train, test = (find_class_directories(root / name, report) for name in ("images", "test"))
    images = validate_images([*train.values(), *test.values()], report)
    fixations = read_fixations(root, images, report)
    checks.check_duplicates(images, root / "images", report)
    checks.check_class_sizes(train, root / "images", report)
    try:
        vocabulary, rows = read_schema(table_path.read_bytes(), column_kinds, report)
    except InvalidInputError as error:
        report.errors.append(f"{table_path}: {error}")
        report.raise_if_errors()  # The remaining checks require the table.
    train, test = _match_splits(train, test, rows, report)
    names = {key: row.name if row else remove_key_number(key) for key, row in rows.items()}
    for subset in (train, test):
        _check_class_names(subset, names, f"has no row in {table_path.name}", report)
    descriptions = {key: description for key, description in rows.items() if description}

    def create_split(keys: list[str]) -> Split:
        samples = (_create_samples(subset, keys, fixations) for subset in (train, test))
        return Split.from_descriptions([descriptions[key] for key in keys], vocabulary, *samples)

    # Labels follow the directory order, so reordering the table keeps the feature cache valid.
    seen = create_split([key for key in train if key in descriptions])
    vocabulary = _add_numeric_ranges(vocabulary, seen)
    unseen = create_split([key for key in descriptions if key not in train])
    dataset = Dataset(_CREDIT, _TERMS, vocabulary, seen, unseen)
    checks.check_descriptions(dataset, report)
    report.raise_if_errors()
    return dataset


def read_test_dataset(root: Path, table_path: Path, manifest: Manifest) -> Dataset:
    """Read a dataset for evaluation, with the vocabulary and seen classes of `manifest`.

    The training images are read only for their fixations, which give the gaze baseline.
    """
    report = ValidationReport()
    vocabulary = Vocabulary(manifest.attributes, manifest.ignored_columns)
    table = read_table(table_path.read_bytes(), vocabulary)
    rows = {normalize_class_name(description.name): description for description in table}
    seen_classes = {normalize_class_name(name): Description(name) for name in manifest.seen_classes}
    resolver = KeyResolver(seen_classes)
    match_counts = Counter(map(resolver.resolve_key, rows))
    # A row is a seen class under another spelling only if no other row matches that class.
    classes = {
        key: description
        for key, description in rows.items()
        if (seen_key := resolver.resolve_key(key)) not in seen_classes or match_counts[seen_key] > 1
    } | seen_classes
    if not (test := find_class_directories(root / "test", report)):
        report.errors.append(f"{root / 'test'} has no images. Add them as test/<class>/*.jpg.")
    train = find_class_directories(root / "images", report) if (root / "gaze.csv").is_file() else {}
    train, test = _match_splits(train, test, classes, report)
    names = {key: description.name for key, description in classes.items()}
    _check_class_names(test, names, f"has no row in {table_path.name}", report)
    images = validate_images([*train.values(), *test.values()], report)
    fixations = read_fixations(root, images, report)
    report.raise_if_errors()

    no_attributes = np.zeros((0, 0), np.float32)
    samples = (_create_samples(subset, seen_classes, fixations) for subset in (train, test))
    seen = Split(list(seen_classes.values()), no_attributes, no_attributes, *samples)
    unseen_classes = {key: classes[key] for key in classes if key not in seen_classes}
    unseen_samples = _create_samples(test, unseen_classes, fixations)
    unseen = Split.from_descriptions(list(unseen_classes.values()), vocabulary, [], unseen_samples)
    return Dataset(_CREDIT, _TERMS, vocabulary, seen, unseen)


def read_labeled_images(root: Path, class_names: Sequence[str]) -> list[Sample]:
    """Read a directory with the layout `<class>/*.jpg`. A label indexes `class_names`."""
    report, names = ValidationReport(), {normalize_class_name(name): name for name in class_names}
    directories = match_class_keys(find_class_directories(root, report), names, report)
    if not directories and not report.errors:
        report.errors.append(f"{root} has no images. Add them as <class>/*.jpg.")
    _check_class_names(directories, names, "is neither a seen nor a registered class", report)
    validate_images(directories.values(), report)
    report.raise_if_errors()
    return _create_samples(directories, names, {})


def _match_splits(
    train: ClassDirectories, test: ClassDirectories, keys: Collection[str], report: ValidationReport
) -> tuple[ClassDirectories, ClassDirectories]:
    """Apply `match_class_keys` to both subsets, and report a class that gets two numbers."""
    train, test = (match_class_keys(subset, keys, report) for subset in (train, test))
    for key in sorted(train.keys() & test.keys()):
        directory_keys = {normalize_class_name(subset[key].path.name) for subset in (train, test)}
        if len(directory_keys - {remove_key_number(key)}) > 1:
            report.errors.append(
                f"The directories {train[key].path} and {test[key].path} have different numbers "
                "but match the same class. Give each a class with its full name, or rename one."
            )
    return train, test


def _check_class_names(
    directories: ClassDirectories, names: dict[str, str], reason: str, report: ValidationReport
) -> None:
    """Add an error with `reason` for each directory whose class key is not in `names`."""
    for key, directory in directories.items():
        if key not in names:
            suggestions = format_suggestions(key, names)
            report.errors.append(f"The directory {directory.path} {reason}.{suggestions}")


def _create_samples(
    directories: ClassDirectories, class_keys: Iterable[str], fixations: dict[Path, FloatArray]
) -> list[Sample]:
    """Create the samples of the classes `class_keys`, labeled by their position in it."""
    return [
        Sample(path, label, [fixations[path]] if path in fixations else ())
        for label, key in enumerate(class_keys)
        if key in directories
        for path in directories[key].images
    ]


def _add_numeric_ranges(vocabulary: Vocabulary, seen: Split) -> Vocabulary:
    """Return a copy of `vocabulary` with each numeric attribute's range over the seen classes."""
    attributes = list(vocabulary.attributes)
    for index, attribute in enumerate(attributes):
        values = seen.attributes[seen.known_mask[:, index] > 0, index]
        if attribute.kind == "numeric" and len(values):
            # `str` gives the shortest decimal of a float32: 0.1 instead of 0.10000000149.
            bounds = {"low": float(str(values.min())), "high": float(str(values.max()))}
            attributes[index] = attribute.model_copy(update=bounds)
    return Vocabulary(attributes, vocabulary.ignored_columns)
