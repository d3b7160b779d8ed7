"""A vocabulary, a workbook builder and a table reader that several test modules use."""

import io

from openpyxl import Workbook

from gemzsl.artifacts.manifest import Attribute
from gemzsl.descriptions.class_table import read_table
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.storage.class_repository import SerializedClass

VOCABULARY = Vocabulary(
    [
        Attribute(name="length", group="length", value="", kind="numeric", unit="mm"),
        *Vocabulary.from_names(["rust", "paint", "color::red", "color::blue"]).attributes,
    ]
)


def create_workbook(rows, merged=(), cells=(), number_formats=(), other_sheets=()):
    """Return an xlsx file. `merged`, `cells` and `number_formats` use references such as `B2`."""
    workbook, buffer = Workbook(), io.BytesIO()
    sheet = workbook.active
    for row in rows:
        sheet.append(row)
    for reference, value in dict(cells).items():
        sheet[reference] = value
    for reference, number_format in dict(number_formats).items():
        sheet[reference].number_format = number_format
    for reference in merged:
        sheet.merged_cells.add(reference)
    for other_rows in other_sheets:
        other_sheet = workbook.create_sheet()
        for row in other_rows:
            other_sheet.append(row)
    workbook.save(buffer)
    return buffer.getvalue()


def read_column(table, name, vocabulary=VOCABULARY):
    """Return an attribute's values after a serialization round trip, with None where unknown."""
    descriptions = read_table(table if isinstance(table, bytes) else table.encode(), vocabulary)
    rows = [
        SerializedClass.from_description(description).to_description().encode(vocabulary)
        for description in descriptions
    ]
    index = vocabulary.get_attribute_index(name)
    return [float(values[index]) if known_mask[index] else None for values, known_mask in rows]
