"""Reads the classes of the benchmark datasets from their published directory layouts.

`root` is the directory in which the archives were extracted. `name` is a key of `BENCHMARKS`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from gemzsl.descriptions.description import Description
from gemzsl.descriptions.normalization import format_directory_name
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.errors import ErrorCode, InvalidInputError, UnavailableError

# Maps each benchmark's option value to its directory name in the proposed split (xlsa17).
BENCHMARKS = {"cub": "CUB", "awa2": "AWA2", "sun": "SUN", "apy": "APY"}

_CUB_DIRECTORY = "CUB_200_2011"
_AWA2_DIRECTORY = "Animals_with_Attributes2"
_ATTRIBUTE_FILES = {
    "sun": "SUNAttributeDB/attributes.mat",
    "apy": "attribute_data/attribute_names.txt",
}


@dataclass(frozen=True)
class CubDescription(Description):
    """A class of CUB, whose `directory_name` is its name with a number: `139.Scarlet_Tanager`."""

    directory_name: str = ""


def contains_benchmark(root: Path) -> bool:
    """Return True if `root` contains at least one benchmark."""
    return bool(find_benchmarks(root))


def find_benchmarks(root: Path) -> list[str]:
    """Return the names of the benchmarks whose class tables are in `root`."""
    is_present = {name: get_split_directory(root, name).is_dir() for name in BENCHMARKS}
    is_present |= {
        "cub": find_cub_directory(root) is not None,
        "awa2": _find_awa2(root) is not None,
    }
    return [name for name in is_present if is_present[name]]


def read_benchmark_classes(root: Path, vocabulary: Vocabulary) -> list[Description]:
    """Read the only benchmark in `root`, or else the first whose attributes are in `vocabulary`."""
    names = find_benchmarks(root)
    for name in names:
        if len(names) == 1 or _has_attributes(root, name, vocabulary):
            return read_dataset_classes(root, name)
    detail = f"{root} contains {', '.join(names)}, but none has the model's attributes."
    raise InvalidInputError(ErrorCode.INVALID_DATASET, detail)


def read_dataset_classes(root: Path, name: str) -> list[Description]:
    """Read all classes of a benchmark in published order, omitting AWA2's missing values (-1)."""
    with wrap_read_errors(root, name):
        attribute_names = read_attribute_names(root, name)
        raw_names, table = _read_class_table(root, name)
        descriptions: list[Description] = []
        for raw_name, row in zip(raw_names, table.tolist(), strict=True):
            pairs = zip(attribute_names, row, strict=True)
            values = {attribute: value for attribute, value in pairs if value >= 0}
            class_name = format_class_name(raw_name)
            if name == "cub":
                descriptions.append(CubDescription(class_name, values, directory_name=raw_name))
            else:
                descriptions.append(Description(class_name, values))
        return descriptions


def read_attribute_names(root: Path, name: str) -> list[str]:
    """Read a benchmark's attribute names, in the column order of its class table."""
    if name == "cub":
        cub = find_cub_directory(root) or root / _CUB_DIRECTORY
        listings = [cub / "attributes" / "attributes.txt", cub / "attributes.txt"]
        sibling_listing = cub.resolve().parent / "attributes.txt"
        return read_numbered_lines(next(filter(Path.is_file, listings), sibling_listing))
    if name == "awa2":
        return read_numbered_lines((_find_awa2(root) or root / _AWA2_DIRECTORY) / "predicates.txt")
    path = root / "attribute-names" / f"{BENCHMARKS[name]}.txt"
    if not path.is_file():
        path = next(root.glob(f"*/{_ATTRIBUTE_FILES[name]}"), root / _ATTRIBUTE_FILES[name])
    if path.suffix == ".mat":
        return unwrap_mat_strings(read_mat_file(path)["attributes"])
    return _read_nonblank_lines(path)


def format_class_name(raw_name: str) -> str:
    """Convert `139.Scarlet_Tanager` to `Scarlet Tanager`, and `killer+whale` to `killer whale`."""
    return format_directory_name(raw_name).replace("+", " ")


def find_cub_directory(root: Path) -> Path | None:
    """Return the CUB directory, which is `root` or its child `CUB_200_2011`, or None."""
    candidates = (cub for cub in (root / _CUB_DIRECTORY, root) if (cub / "classes.txt").is_file())
    return next((cub for cub in candidates if not (cub / "predicates.txt").is_file()), None)


def get_split_directory(root: Path, name: str) -> Path:
    """Return the directory of a benchmark's proposed split."""
    return root / "xlsa17" / "data" / BENCHMARKS[name]


@contextmanager
def wrap_read_errors(root: Path, name: str) -> Iterator[None]:
    """Convert the exceptions that a missing or damaged file causes to `InvalidInputError`."""
    try:
        yield
    except (OSError, ValueError, KeyError, IndexError) as error:
        detail = (
            f"The {BENCHMARKS[name]} dataset in {root} is incomplete ({error}). "
            "docs/papers.md shows the layout."
        )
        raise InvalidInputError(ErrorCode.INVALID_DATASET, detail) from error


def read_numbered_lines(path: Path) -> list[str]:
    """Return the second column of a file of `NUMBER NAME` lines."""
    return [line.split(maxsplit=1)[1] for line in _read_nonblank_lines(path)]


def read_mat_file(path: Path, *variables: str) -> dict[str, Any]:
    """Read `variables` from a MATLAB file, or all variables if none is named."""
    if not find_spec("scipy"):
        detail = f"Reading {path} needs SciPy. Install it with: pip install scipy"
        raise UnavailableError(ErrorCode.SCIPY_MISSING, detail)
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    try:
        return dict(loadmat(str(path), variable_names=variables or None))
    except MatReadError as error:
        raise ValueError(f"{path}: {error}") from error


def unwrap_mat_strings(cells: Any) -> list[str]:
    """Unwrap a MATLAB cell array of strings."""
    return [str(cell[0]) for cell in cells.ravel()]


def _read_class_table(root: Path, name: str) -> tuple[list[str], Any]:
    """Return a benchmark's published class names and its attribute matrix [C, K]."""
    if name == "cub":
        directory = find_cub_directory(root) or root / _CUB_DIRECTORY
        table_path = directory / "attributes/class_attribute_labels_continuous.txt"
    elif name == "awa2":
        directory = _find_awa2(root) or root / _AWA2_DIRECTORY
        table_path = directory / "predicate-matrix-continuous.txt"
    else:
        splits = read_mat_file(get_split_directory(root, name) / "att_splits.mat")
        return unwrap_mat_strings(splits["allclasses_names"]), splits["original_att"].T
    return read_numbered_lines(directory / "classes.txt"), np.loadtxt(table_path, ndmin=2)


def _has_attributes(root: Path, name: str, vocabulary: Vocabulary) -> bool:
    try:
        return None not in map(vocabulary.find_attribute, read_attribute_names(root, name))
    except FileNotFoundError:  # The proposed split has all four, even if only one was downloaded.
        return False


def _find_awa2(root: Path) -> Path | None:
    candidates = (root / _AWA2_DIRECTORY, root)
    return next((path for path in candidates if (path / "predicates.txt").is_file()), None)


def _read_nonblank_lines(path: Path) -> list[str]:
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    return [line.strip() for line in lines if line.strip()]
