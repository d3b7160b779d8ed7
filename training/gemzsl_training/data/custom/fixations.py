"""Reads the human fixations of a custom dataset from `gaze.csv`."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from gemzsl._internal.types import FloatArray
from gemzsl.errors import ErrorCode, InvalidInputError
from gemzsl.tabular.cell_values import describe_ambiguity, parse_number
from gemzsl.tabular.formula_escape import unescape_formula
from gemzsl.tabular.reader import find_name_column, read_cells
from gemzsl_training.data.custom.image_directory import ImageInfo
from gemzsl_training.data.custom.validation import ValidationReport, format_truncated_list

_PATH_HEADERS = ("path", "file", "image", "photo")
_MAX_FRACTION = 1.5  # A larger coordinate anywhere in the table means that its unit is pixels.


def read_fixations(
    root: Path, images: dict[Path, ImageInfo], report: ValidationReport
) -> dict[Path, FloatArray]:
    """Return each image's fixations [F, 2] as fractions of its size, without those outside it.

    A path in the table is relative to `root` or to `root/images`.
    """
    table_path = root / "gaze.csv"
    try:
        points_by_name = _read_points(table_path) if table_path.is_file() else {}
    except InvalidInputError as error:
        report.errors.append(f"{table_path}: {error}")
        return {}
    in_pixels = any((np.array(points) > _MAX_FRACTION).any() for points in points_by_name.values())
    paths = {path.absolute(): path for path in images} if points_by_name else {}
    fixations: dict[Path, FloatArray] = {}
    missing = []
    for name, points in points_by_name.items():
        path = paths.get((root / name).absolute()) or paths.get((root / "images" / name).absolute())
        if path:
            size = (images[path].width, images[path].height) if in_pixels else (1, 1)
            fractions = np.array(points, np.float32) / np.array(size, np.float32)
            inside = fractions[((fractions >= 0) & (fractions <= 1)).all(1)]
            fixations[path] = np.concatenate([fixations.get(path, inside[:0]), inside])
        elif not (root / name).is_file():
            missing.append(name)
    if missing:
        names = format_truncated_list(missing, max_count=5)
        report.errors.append(f"{table_path} refers to images that do not exist: {names}.")
    return {path: points for path, points in fixations.items() if len(points)}


def _read_points(table_path: Path) -> dict[str, list[list[float]]]:
    """Return the table's `[x, y]` points by image name."""
    rows = read_cells(table_path.read_bytes(), _PATH_HEADERS)
    _, header = next(rows)
    matches = [find_name_column(header, titles) for titles in (_PATH_HEADERS, ("x",), ("y",))]
    columns = [index for index in matches if index is not None]
    if len(columns) < len(matches):
        raise InvalidInputError(ErrorCode.INVALID_TABLE, "The columns path, x and y are required.")
    points = defaultdict(list)
    for row_number, cells in rows:
        name, *coordinates = (cells[index] if index < len(cells) else "" for index in columns)
        point = []
        for cell in coordinates:
            if (number := parse_number(cell)) and number.has_ambiguous_separator:
                detail = f"Row {row_number} has {cell!r}, {describe_ambiguity(number)}"
                raise InvalidInputError(ErrorCode.INVALID_TABLE, detail)
            point += [number.value] if number else []
        if len(point) < len(coordinates) or any(cells[len(header) :]):
            detail = f"Row {row_number} must have one number for x and one for y."
            raise InvalidInputError(ErrorCode.INVALID_TABLE, detail)
        points[unescape_formula(name).replace("\\", "/")].append(point)
    return points
