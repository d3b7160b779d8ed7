"""Reads the proposed split of Xian, Lampert, Schiele and Akata (2018), and the word vectors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gemzsl._internal.types import FloatArray
from gemzsl.descriptions.description import Description
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.registry.benchmark_classes import (
    BENCHMARKS,
    get_split_directory,
    read_mat_file,
    unwrap_mat_strings,
)
from gemzsl_training.data.dataset import Sample, Split

_SPLIT_CREDIT = "the proposed split (Xian, Lampert, Schiele and Akata, 2018)"
_WORD_VECTORS_CREDIT = "word vectors from Huynh and Elhamifar (2020)"
# Folds are drawn from `trainval`. SUN's `train` and `val` include rows that are outside it.
_SUBSETS = "trainval", "test_seen", "test_unseen"


@dataclass(frozen=True)
class ProposedSplit:
    """The image list of a benchmark in xlsa17, and its partition into subsets."""

    files: list[str]  # each row's image path on the authors' machine
    subsets: dict[str, list[int]]  # the sorted, 0-based rows of each subset

    @classmethod
    def read(cls, root: Path, name: str) -> ProposedSplit:
        """Read the split of the benchmark `name` from `xlsa17/` in `root`."""
        directory = get_split_directory(root, name)
        files = unwrap_mat_strings(
            read_mat_file(directory / "res101.mat", "image_files")["image_files"]
        )
        mat = read_mat_file(directory / "att_splits.mat")
        subsets = {key: sorted(int(row) - 1 for row in mat[f"{key}_loc"].flat) for key in _SUBSETS}
        return cls(files, subsets)

    def reindex(self, indices: Sequence[int]) -> ProposedSplit:
        """Return the same split with row `i` moved to row `indices[i]`."""
        files = [file for _, file in sorted(zip(indices, self.files, strict=True))]
        subsets = {key: sorted(indices[row] for row in rows) for key, rows in self.subsets.items()}
        return ProposedSplit(files, subsets)

    def split_samples(
        self,
        classes: Sequence[Description],
        vocabulary: Vocabulary,
        labels: Sequence[int],
        create_sample: Callable[[int, int], Sample],
    ) -> tuple[Split, Split]:
        """Return the seen and the unseen split.

        `labels` has each row's index in `classes`. `create_sample` takes a row and its label
        within the returned split.
        """

        def create_split(train_rows: list[int], test_rows: list[int]) -> Split:
            class_indices = sorted({labels[row] for row in train_rows + test_rows})
            split_labels = {index: label for label, index in enumerate(class_indices)}
            descriptions = [classes[index] for index in class_indices]
            train = [create_sample(row, split_labels[labels[row]]) for row in train_rows]
            test = [create_sample(row, split_labels[labels[row]]) for row in test_rows]
            return Split.from_descriptions(descriptions, vocabulary, train, test)

        seen = create_split(self.subsets["trainval"], self.subsets["test_seen"])
        return seen, create_split([], self.subsets["test_unseen"])


def read_word_vectors(root: Path, name: str, vocabulary: Vocabulary) -> FloatArray | None:
    """Return the benchmark's attribute embeddings [K, W] from `word-vectors/`, if they exist."""
    path = root / "word-vectors" / f"{BENCHMARKS[name]}.npy"
    if not path.is_file():
        return None
    vectors: FloatArray = np.load(path).astype(np.float32)
    if vectors.ndim != 2 or len(vectors) != len(vocabulary):
        raise ValueError(f"{path} must have shape ({len(vocabulary)}, W), got {vectors.shape}")
    return vectors


def format_credit(source: str, word_vectors: FloatArray | None, gaze: str | None = None) -> str:
    """Join the credits of the images (`source`), the split, the fixations and the word vectors."""
    vectors_credit = None if word_vectors is None else _WORD_VECTORS_CREDIT
    return "; ".join(filter(None, [source, _SPLIT_CREDIT, gaze, vectors_credit]))
