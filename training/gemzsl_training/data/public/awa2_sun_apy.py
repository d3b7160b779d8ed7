"""Selects a benchmark, and reads AWA2, SUN and aPY in the layouts of their published archives."""

from collections import defaultdict, deque
from collections.abc import Sequence
from pathlib import Path

from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.errors import ErrorCode, InvalidInputError
from gemzsl.images.decode import Box
from gemzsl.registry.benchmark_classes import (
    BENCHMARKS,
    find_benchmarks,
    format_class_name,
    get_split_directory,
    read_attribute_names,
    read_dataset_classes,
    read_mat_file,
    unwrap_mat_strings,
    wrap_read_errors,
)
from gemzsl_training.data.dataset import Dataset, Sample
from gemzsl_training.data.public.cub import read_cub
from gemzsl_training.data.public.xlsa17 import ProposedSplit, format_credit, read_word_vectors

_MAX_SEARCH_DEPTH = 4  # directory levels between the data root and a benchmark's images
_APY_ANNOTATION_FILES = "apascal_train.txt", "apascal_test.txt", "ayahoo_test.txt"
_CREDITS = {
    "awa2": "Animals with Attributes 2 (Xian et al., 2018)",
    "sun": "The SUN Attribute Database (Patterson and Hays, 2012)",
    "apy": "aPascal and aYahoo (Farhadi, Endres, Hoiem and Forsyth, 2009)",
}
# In a path of the split, the image's relative path follows the last occurrence of the separator.
_PATH_SEPARATORS = {"awa2": "JPEGImages/", "sun": "images/", "apy": "/"}


def read_benchmark(root: Path, name: str | None) -> Dataset:
    """Read the benchmark `name`, or by default the only one that has images in `root`."""
    name = name.lower() if name else _detect_benchmark(root)
    if name not in BENCHMARKS:
        detail = f"--dataset must be one of {', '.join(BENCHMARKS)}, got {name!r}."
        raise InvalidInputError(ErrorCode.INVALID_OPTION, detail)
    if name == "cub":
        return read_cub(root)
    with wrap_read_errors(root, name):
        return _read_dataset(root, name)


def _detect_benchmark(root: Path) -> str:
    names = find_benchmarks(root)
    if len(names) > 1:
        names = [name for name in names if name == "cub" or _has_images(root, name)]
        if len(names) != 1:
            content = f"images of {' and '.join(names)}" if names else "no benchmark images"
            detail = f"{root} contains {content}. Select a benchmark with --dataset."
            raise InvalidInputError(ErrorCode.INVALID_DATASET, detail)
    return names[0] if names else "cub"


def _has_images(root: Path, name: str) -> bool:
    if not get_split_directory(root, name).is_dir():
        return False
    with wrap_read_errors(root, name):
        first_file = ProposedSplit.read(root, name).files[0]
    return _find_base_directory(root, first_file.rpartition(_PATH_SEPARATORS[name])[2]) is not None


def _read_dataset(root: Path, name: str) -> Dataset:
    classes, split = read_dataset_classes(root, name), ProposedSplit.read(root, name)
    vocabulary = Vocabulary.from_names(read_attribute_names(root, name))
    directory = get_split_directory(root, name)
    raw_names = unwrap_mat_strings(read_mat_file(directory / "att_splits.mat")["allclasses_names"])
    class_numbers = read_mat_file(directory / "res101.mat", "labels")["labels"].flat
    row_classes = [raw_names[number - 1] for number in class_numbers]
    class_indices = {description.name: index for index, description in enumerate(classes)}
    labels = [class_indices[format_class_name(raw_name)] for raw_name in row_classes]
    paths = _resolve_image_paths(root, split.files, _PATH_SEPARATORS[name])
    crops = _read_apy_boxes(root, paths, row_classes) if name == "apy" else [None] * len(paths)
    seen, unseen = split.split_samples(
        classes, vocabulary, labels, lambda row, label: Sample(paths[row], label, crop=crops[row])
    )
    word_vectors = read_word_vectors(root, name, vocabulary)
    credit = format_credit(_CREDITS[name], word_vectors)
    terms = f"Trained on {_CREDITS[name]}, and bound by its terms."
    return Dataset(credit, terms, vocabulary, seen, unseen, word_vectors)


def _resolve_image_paths(root: Path, files: Sequence[str], separator: str) -> list[Path]:
    """Map the split's paths into `root`, locating each image directory by its first image."""
    directories: dict[str, Path] = {}
    paths = []
    for file in files:
        prefix, _, relative_path = file.rpartition(separator)
        if prefix not in directories:
            if not (directory := _find_base_directory(root, relative_path)):
                raise FileNotFoundError(f"no directory contains the image {relative_path}")
            directories[prefix] = directory
        paths.append(directories[prefix] / relative_path)
    return paths


def _find_base_directory(root: Path, relative_path: str) -> Path | None:
    """Return the shallowest directory at or under `root` in which `relative_path` is a file."""
    for depth in range(_MAX_SEARCH_DEPTH + 1):
        for directory in sorted(root.glob("*/" * depth)) if depth else [root]:
            if (directory / relative_path).is_file():
                return directory
    return None


def _read_apy_boxes(root: Path, paths: list[Path], row_classes: list[str]) -> list[Box | None]:
    """Return each row's box from aPY's annotation lines, `image class x0 y0 x1 y1 ...`.

    The split lists an image's objects in annotation order. Coordinates are 1-based and inclusive.
    A box with no area becomes None, which means the full image.
    """
    directory = _find_base_directory(root, _APY_ANNOTATION_FILES[0]) or root / "attribute_data"
    boxes: dict[tuple[str, str], deque[Box | None]] = defaultdict(deque)
    for filename in _APY_ANNOTATION_FILES:
        for line in (directory / filename).read_text(encoding="utf-8").splitlines():
            if fields := line.split():
                x0, y0, x1, y1 = map(float, fields[2:6])
                box = Box(x0 - 1, y0 - 1, x1, y1) if x1 > x0 and y1 > y0 else None
                boxes[fields[0], fields[1]].append(box)
    row_boxes = []
    for path, class_name in zip(paths, row_classes, strict=True):
        if not boxes[path.name, class_name]:
            raise ValueError(f"{directory} has too few boxes of class {class_name} in {path.name}")
        row_boxes.append(boxes[path.name, class_name].popleft())
    return row_boxes
