"""Reads the descriptions for `import_classes` from a class table or a dataset directory."""

from collections.abc import Iterable
from pathlib import Path

from gemzsl.descriptions.class_table import iter_table
from gemzsl.descriptions.description import Description
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.errors import ErrorCode, InvalidInputError
from gemzsl.registry.benchmark_classes import contains_benchmark, read_benchmark_classes

_TABLE_FILE_NAMES = ("classes.csv", "classes.tsv", "classes.xlsx")


def read_descriptions(source: Path, vocabulary: Vocabulary) -> Iterable[Description]:
    """Read the classes of `source`: a table, or a directory with a table or a benchmark."""
    table = find_class_table(source) if source.is_dir() else source
    if table and table.exists():
        return iter_table(table.read_bytes(), vocabulary)
    if contains_benchmark(source):
        return read_benchmark_classes(source, vocabulary)
    problem = "has no classes.csv and no benchmark" if source.is_dir() else "does not exist"
    raise InvalidInputError(ErrorCode.SOURCE_NOT_FOUND, f"{source} {problem}.")


def find_class_table(directory: Path) -> Path | None:
    """Return the class table in `directory`, or None. Raise `InvalidInputError` for several."""
    tables = sorted(path for path in directory.iterdir() if path.name.lower() in _TABLE_FILE_NAMES)
    if len(tables) > 1:
        detail = f"{directory} contains both {tables[0].name} and {tables[1].name}. Remove one."
        raise InvalidInputError(ErrorCode.INVALID_DATASET, detail)
    return tables[0] if tables else None
