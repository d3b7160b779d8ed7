"""Readers for an object detector's boxes file: a table, MegaDetector JSON or COCO JSON."""

import codecs
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import from_json

from gemzsl.errors import ErrorCode, InvalidInputError, TooLargeError, truncate_repr
from gemzsl.images.decode import MAX_BOX_FRACTION, Box
from gemzsl.tabular.cell_values import describe_ambiguity, is_missing, parse_number
from gemzsl.tabular.formula_escape import unescape_formula
from gemzsl.tabular.reader import find_name_column, read_cells

MAX_BOXES_BYTES = 2**30

_FILE_COLUMNS = ("file", "filename", "file name", "filepath", "file path")
_PATH_COLUMNS = ("path", *_FILE_COLUMNS, "image", "image path")
_CONFIDENCE_FIELDS = ("confidence", "conf", "score")
_CATEGORY_COLUMNS = ("category", "category name", "label", "class", "class name")
_MEGADETECTOR_CATEGORIES = {"1": "animal", "2": "person", "3": "vehicle"}
_PERSON_OR_VEHICLE = ("person", "people", "human", "vehicle")
_XYXY_LAYOUTS = (
    ("x0", "y0", "x1", "y1"),
    ("x1", "y1", "x2", "y2"),
    ("xmin", "ymin", "xmax", "ymax"),
    ("left", "top", "right", "bottom"),
)
_XYWH_LAYOUTS = (
    ("x", "y", "width", "height"),
    ("x", "y", "w", "h"),
    ("left", "top", "width", "height"),
)


class Detection(NamedTuple):
    """One entry of a boxes file. `box` is None for an entry that only lists an image.

    `location` is the entry's position in the file, for messages. `declared_size` is the image's
    width and height according to the file.
    """

    location: str
    path: str
    box: Box | None = None
    confidence: float = 1.0
    category: str = ""
    declared_size: tuple[float, float] | None = None

    @property
    def is_person_or_vehicle(self) -> bool:
        """Whether the category is one of MegaDetector's two that are not animals."""
        return self.category.strip().casefold() in _PERSON_OR_VEHICLE


def read_detections(path: Path) -> Iterator[Detection]:
    """Yield the entries of a boxes file, in its own unit: pixels or fractions of the image."""
    if (size := path.stat().st_size) > MAX_BOXES_BYTES:
        detail = f"{path} has {size:,} bytes; the limit is {MAX_BOXES_BYTES >> 20} MB. Split it."
        raise TooLargeError(ErrorCode.TABLE_TOO_LARGE, detail)
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    try:
        yield from _parse_json(data) if re.match(rb"\s*[\[{]", data) else _parse_table(data)
    except InvalidInputError as error:
        raise error.with_context(f"{path}: ") from None


def _build_error(detail: str) -> InvalidInputError:
    return InvalidInputError(ErrorCode.INVALID_BOXES, detail)


def _create_box(location: str, values: Sequence[float], *, is_xywh: bool) -> Box:
    x0, y0, x1, y1 = values
    box = Box(x0, y0, x0 + x1, y0 + y1) if is_xywh else Box(x0, y0, x1, y1)
    if not all(map(math.isfinite, box)):
        raise _build_error(f"{location}: expected a box of four finite numbers, got {values}.")
    return box


def _find_box_layout(column_names: Sequence[str]) -> tuple[str, ...]:
    """Return the first layout whose four columns are all in the normalized `column_names`."""
    for layout in _XYXY_LAYOUTS + _XYWH_LAYOUTS:
        if set(layout) <= set(column_names):
            if duplicates := [name for name in layout if column_names.count(name) > 1]:
                raise _build_error(f"Duplicate column {duplicates[0]}. Remove one.")
            return layout
    raise _build_error("The table requires the columns path, x0, y0, x1, y1 or path, x, y, w, h.")


def _parse_table(data: bytes) -> Iterator[Detection]:
    rows = read_cells(data, _PATH_COLUMNS)
    _, header = next(rows)
    column_names = [re.sub(r"[\s_-]", "", name.casefold()) for name in header]
    layout = _find_box_layout(column_names)
    box_columns = [column_names.index(name) for name in layout]
    path_column = find_name_column(header, _PATH_COLUMNS) or 0
    confidence_column = find_name_column(header, _CONFIDENCE_FIELDS)
    category_column = find_name_column(header, _CATEGORY_COLUMNS)
    for row_number, cells in rows:
        location = f"Row {row_number}"
        if any(cells[len(header) :]):
            raise _build_error(f"{location} has more than {len(header)} cells. Quote its path.")
        cells += [""] * len(header)
        path = unescape_formula(cells[path_column])
        if all(is_missing(cells[index]) for index in box_columns):
            yield Detection(location, path)
            continue
        if not cells[path_column]:
            raise _build_error(f"{location} has a box but no {header[path_column]}.")
        values = [_parse_cell(location, header[index], cells[index]) for index in box_columns]
        # In pixels, a right or bottom edge or a size of 1.200 is more likely 1200 than 1.2.
        for cell in (cells[index] for index in box_columns[2:]):
            if re.fullmatch(r"[1-9][.,]\d{3}", cell) and max(values) > MAX_BOX_FRACTION:
                raise _build_error(f"{location}: {cell} may have a thousands separator. Remove it.")
        confidence = 1.0
        if confidence_column is not None and not is_missing(cells[confidence_column]):
            confidence = _parse_cell(location, header[confidence_column], cells[confidence_column])
        box = _create_box(location, values, is_xywh=layout in _XYWH_LAYOUTS)
        category = "" if category_column is None else cells[category_column]
        yield Detection(location, path, box, confidence, category)


def _parse_cell(location: str, column_name: str, cell: str) -> float:
    """Parse a plain number, pixels (`20px`) or a percentage, which is returned as a fraction."""
    number = parse_number(cell)
    if number is None or number.unit not in ("", "px", "%"):
        reason = "not a number."
    elif number.has_ambiguous_separator:
        reason = describe_ambiguity(number)
    else:
        return number.value / 100 if number.unit == "%" else number.value
    raise _build_error(f"{location}: {column_name} is {truncate_repr(cell)}, {reason}")


def _parse_json(data: bytes) -> Iterator[Detection]:
    try:
        document = from_json(data)
        yield from (_parse_coco if "annotations" in document else _parse_megadetector)(document)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        detail = f"Expected MegaDetector JSON, or COCO with `images` and `annotations`: {cause}."
        raise _build_error(detail) from error


def _parse_megadetector(document: Any) -> Iterator[Detection]:
    images = document["images"]
    categories = document.get("detection_categories") or _MEGADETECTOR_CATEGORIES
    numbers = itertools.count(1)
    for image in images:
        yield (entry := Detection("", image["file"].strip()))
        for fields in image.get("detections") or ():
            category = str(fields.get("category"))
            yield _parse_detection(entry, next(numbers), fields, categories.get(category, category))


def _parse_coco(document: Any) -> Iterator[Detection]:
    entries = {
        image["id"]: Detection("", image["file_name"].strip(), declared_size=_parse_size(image))
        for image in document["images"]
    }
    yield from entries.values()
    categories = {item.get("id"): item.get("name") for item in document.get("categories") or ()}
    annotations = (fields for fields in document["annotations"] if fields.get("bbox"))
    for number, fields in enumerate(annotations, 1):
        category = categories.get(fields.get("category_id"))
        yield _parse_detection(entries[fields["image_id"]], number, fields, category)


def _parse_size(image: Any) -> tuple[float, float] | None:
    """Return a COCO image's size. Converters write 0, -1 or null if it is unknown."""
    width, height = (float(image.get(key) or 0) for key in ("width", "height"))
    return (width, height) if 1 <= width < math.inf and 1 <= height < math.inf else None


def _parse_detection(entry: Detection, number: int, fields: Any, category: object) -> Detection:
    """Return the image's `entry` with the box and the confidence in `fields`."""
    location = f"Detection {number}"
    box = _create_box(location, [float(value) for value in fields["bbox"]], is_xywh=True)
    confidence = next((fields[key] for key in _CONFIDENCE_FIELDS if fields.get(key) is not None), 1)
    return entry._replace(
        location=location, box=box, confidence=float(confidence), category=str(category or "")
    )
