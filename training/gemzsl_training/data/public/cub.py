"""Reads CUB-200-2011 with the proposed split of Xian et al. and the fixations of CUB-GHA."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from gemzsl._internal.types import FloatArray
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.errors import ErrorCode, InvalidInputError
from gemzsl.registry.benchmark_classes import (
    find_cub_directory,
    read_dataset_classes,
    read_numbered_lines,
    wrap_read_errors,
)
from gemzsl_training.data.dataset import Dataset, Sample
from gemzsl_training.data.public.xlsa17 import ProposedSplit, format_credit, read_word_vectors

_TERMS = "Non-commercial research and education only: trained on the photos of CUB-200-2011."
_CREDIT = (
    "CUB-200-2011 (Wah, Branson, Welinder, Perona and Belongie, 2011), with attributes labelled "
    "by crowd workers"
)
_GAZE_CREDIT = "human fixations from CUB-GHA (Rong, Xu, Akata and Kasneci, 2021)"
# A word in the name of an attribute group refers to these parts, or else to the part of that name.
_PART_ALIASES = {
    "bill": {"beak"},
    "head": {"crown", "eye", "forehead", "nape", "throat"},
    "upperparts": {"back", "wing"},
    "underparts": {"belly", "breast"},
}


def read_cub(root: Path) -> Dataset:
    """Read CUB from a directory that contains `CUB_200_2011/` and `xlsa17/`."""
    if (cub := find_cub_directory(root)) is None:
        detail = f"{root} has no CUB_200_2011/ directory. See docs/papers.md for the layout."
        raise InvalidInputError(ErrorCode.INVALID_DATASET, detail)
    with wrap_read_errors(root, "cub"):
        return _read_dataset(cub, cub.resolve().parent)


def _read_dataset(cub: Path, root: Path) -> Dataset:
    classes = read_dataset_classes(cub, "cub")
    vocabulary = Vocabulary.from_names(list(classes[0].attributes or ()))
    files = read_numbered_lines(cub / "images.txt")
    labels = np.array(read_numbered_lines(cub / "image_class_labels.txt"), int) - 1
    # Columns: image id, part id, x, y, visible.
    part_rows = np.loadtxt(cub / "parts" / "part_locs.txt", np.float32).reshape(len(files), -1, 5)
    parts = np.where(part_rows[..., 4:] > 0, part_rows[..., 2:4], np.float32("nan"))
    boxes = np.loadtxt(cub / "bounding_boxes.txt", np.float32)[:, 1:]
    boxes[:, 2:] += boxes[:, :2]
    fixations = _read_fixations(root / "CUB-GHA")
    # xlsa17 orders the images differently from images.txt, so join on `<class>/<file>`.
    split = ProposedSplit.read(root, "cub")
    file_indices = {file: index for index, file in enumerate(files)}
    split = split.reindex([file_indices["/".join(path.split("/")[-2:])] for path in split.files])

    def create_sample(index: int, label: int) -> Sample:
        sequences = fixations.get(index + 1, ())
        return Sample(cub / "images" / files[index], label, sequences, parts[index], boxes[index])

    seen, unseen = split.split_samples(classes, vocabulary, labels.tolist(), create_sample)
    word_vectors = read_word_vectors(root, "cub", vocabulary)
    part_names = [name.split()[-1] for name in read_numbered_lines(cub / "parts" / "parts.txt")]
    masks = [_get_part_mask(attribute.group, part_names) for attribute in vocabulary.attributes]
    credit = format_credit(_CREDIT, word_vectors, _GAZE_CREDIT if fixations else None)
    return Dataset(credit, _TERMS, vocabulary, seen, unseen, word_vectors, np.array(masks))


def _get_part_mask(group: str, part_names: list[str]) -> list[bool]:
    """Return whether the attribute group `group` describes each of `part_names`."""
    parts = {part for word in group.split("_") for part in _PART_ALIASES.get(word, {word})}
    return [name in parts for name in part_names]


def _read_fixations(directory: Path) -> dict[int, list[FloatArray]]:
    """Return the non-empty fixation sequences by image id, as fractions of the image size.

    A line is `image id, width, height`, followed by `x, y, milliseconds` for each fixation.
    """
    sequences = defaultdict(list)
    for path in sorted(directory.glob("Fixation_run*.txt")):
        for line in path.read_text(encoding="utf-8").split():
            fields = np.array(line.strip(",").split(","), np.float32)
            sequences[int(fields[0])].append(fields[3:].reshape(-1, 3)[:, :2] / fields[1:3])
    return {image_id: list(filter(len, arrays)) for image_id, arrays in sequences.items()}
