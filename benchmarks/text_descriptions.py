"""Compares the top-1 accuracy of classes registered by `text` and by `traits`.

    python -m benchmarks.text_descriptions species.jsonl images/ --split train

Each line of the file has `name`, `text`, `traits` and optionally `split`. The images of a class
are in the subdirectory with its name.
"""

import argparse
import json
from pathlib import Path

from gemzsl import Recognizer
from gemzsl.errors import GemzslError
from gemzsl.images.discovery import find_images


def measure_accuracy(
    model: str, classes: list[dict[str, object]], samples: list[tuple[Path, str]]
) -> float:
    """Return the top-1 accuracy among `classes` on `samples`, pairs of a path and a class name."""
    with Recognizer.load(model) as recognizer:
        recognizer.add_classes(classes)
        results = recognizer.classify_many((path for path, _ in samples), mode="zsl", top_k=1)
        correct_count = 0
        for result, (_, name) in zip(results, samples, strict=True):
            if isinstance(result, GemzslError):
                raise result
            correct_count += result.predictions[0].name == name
    return correct_count / len(samples)


def main() -> None:
    """Print one accuracy for each of the two fields."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("species_file", type=Path)
    parser.add_argument("image_directory", type=Path)
    parser.add_argument("--split", help="Use only the lines with this `split`.")
    parser.add_argument("--model", default="birds")
    arguments = parser.parse_args()
    rows = [json.loads(line) for line in arguments.species_file.read_bytes().splitlines()]
    rows = [row for row in rows if arguments.split in (None, row.get("split"))]
    samples = [
        (path, row["name"])
        for row in rows
        for path in find_images([arguments.image_directory / row["name"]])
    ]
    if not samples:
        parser.error("The selected species have no images.")
    print(f"{len(rows)} classes, {len(samples)} images")
    for field in ("text", "traits"):
        classes = [{"name": row["name"], field: row[field]} for row in rows]
        print(f"{field}: {measure_accuracy(arguments.model, classes, samples):.1%}")


if __name__ == "__main__":
    main()
