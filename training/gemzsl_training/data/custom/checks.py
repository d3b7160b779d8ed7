"""Consistency checks of a custom dataset. Each adds its errors and warnings to `report`."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from gemzsl.descriptions.description import EncodedDescription
from gemzsl.errors import InvalidInputError, truncate_repr
from gemzsl_training.data.custom.image_directory import ClassDirectories, ImageInfo
from gemzsl_training.data.custom.validation import ValidationReport, format_truncated_list
from gemzsl_training.data.dataset import Dataset

_MIN_CLASS_COUNT = 8
_RECOMMENDED_IMAGE_COUNT = 10


def check_class_sizes(train: ClassDirectories, train_root: Path, report: ValidationReport) -> None:
    """Check the number of training classes, and the number of images in each."""
    if len(train) < _MIN_CLASS_COUNT:
        report.errors.append(
            f"Training requires at least {_MIN_CLASS_COUNT} class directories with images in "
            f"{train_root}, got {len(train)}."
        )
    sizes = {directory.path.name: len(directory.images) for directory in train.values()}
    if names := format_truncated_list([name for name, size in sizes.items() if size == 1]):
        report.errors.append(f"These classes have 1 image, but need at least 2 or none: {names}.")
    small_classes = [name for name, size in sizes.items() if 1 < size < _RECOMMENDED_IMAGE_COUNT]
    if names := format_truncated_list(small_classes):
        report.warnings.append(f"Classes with under {_RECOMMENDED_IMAGE_COUNT} images: {names}.")


def check_duplicates(
    images: dict[Path, ImageInfo], train_root: Path, report: ValidationReport
) -> None:
    """Check for an image that is in both the training and the test set, or in two classes."""
    paths_by_content = defaultdict(list)
    for path, info in images.items():
        paths_by_content[info].append(path)
    for paths in paths_by_content.values():
        train = [path for path in paths if path.is_relative_to(train_root)]
        test = [path for path in paths if path not in train]
        if train and test:
            report.errors.append(f"An image is in both training and test: {train[0]}, {test[0]}.")
        elif len({path.relative_to(train_root).parts[0] for path in train}) > 1:
            report.warnings.append(f"An image is in two classes: {format_truncated_list(train)}.")


def check_descriptions(dataset: Dataset, report: ValidationReport) -> None:
    """Check for out-of-range values, identical descriptions and attributes with no examples."""
    vocabulary, seen, unseen = dataset.vocabulary, dataset.seen, dataset.unseen
    for label, description in enumerate(unseen.descriptions):
        encoded = EncodedDescription(unseen.attributes[label], unseen.known_mask[label])
        try:
            description.validate_numeric_ranges(encoded, vocabulary)
        except InvalidInputError as error:
            report.errors.append(error.detail)

    names_by_encoding = defaultdict(list)
    for description in (*seen.descriptions, *unseen.descriptions):
        encoded = description.encode(vocabulary)
        key = encoded.get_canonical_values().round(5).tobytes(), encoded.known_mask.tobytes()
        names_by_encoding[key].append(truncate_repr(description.name))
    report.warnings += [
        f"The classes {format_truncated_list(names)} have the same description, so only images "
        "can distinguish them."
        for names in names_by_encoding.values()
        if len(names) > 1
    ]

    is_numeric = np.array([attribute.kind == "numeric" for attribute in vocabulary.attributes])
    is_in_seen = np.where(is_numeric, seen.known_mask, seen.attributes).any(0)
    is_in_unseen = unseen.attributes.any(0)
    # The list is truncated, so the attributes that unseen classes use come first.
    indices = sorted(np.flatnonzero(~is_in_seen), key=lambda index: not is_in_unseen[index])
    if absent := format_truncated_list([vocabulary.names[index] for index in indices], 200):
        report.warnings.append(f"No seen class has these attributes to learn from: {absent}.")
