"""Writes CUB as a custom dataset, trains on it with the default options, and prints the metrics."""

import argparse
import csv
import json
import random
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks.tables import log_rows, print_table
from gemzsl_training.data.dataset import Dataset, Sample, Split
from gemzsl_training.data.public.awa2_sun_apy import read_benchmark

# The size of a small dataset, and the attribute value from which its table has "yes".
_SEEN_CLASS_COUNT, _UNSEEN_CLASS_COUNT, _IMAGES_PER_CLASS = 25, 15, 20
_YES_THRESHOLD = 0.3
_METRIC_NAMES = ("t1", "unseen", "seen", "h", "ece")


def _write_full_dataset(dataset: Dataset, directory: Path) -> None:
    """Write all classes with the proposed split, and their attributes as percentages."""
    seen, unseen = dataset.seen, dataset.unseen
    _link_images(directory / "images", seen, seen.train)
    rows = []
    for split in (seen, unseen):
        _link_images(directory / "test", split, split.test)
        for name, values in zip(split.names, split.attributes.tolist(), strict=True):
            rows.append([name, *(f"{100 * value:.4f}" for value in values)])
    _write_class_table(directory, dataset, rows)


def _write_small_dataset(dataset: Dataset, directory: Path, seed: int) -> None:
    """Write a random subset of the classes and training images, with yes/no attributes."""
    seen, unseen, rng = dataset.seen, dataset.unseen, random.Random(seed)
    seen_labels = rng.sample(range(len(seen.names)), _SEEN_CLASS_COUNT)
    unseen_labels = rng.sample(range(len(unseen.names)), _UNSEEN_CLASS_COUNT)
    for label in seen_labels:
        class_samples = [sample for sample in seen.train if sample.label == label]
        _link_images(directory / "images", seen, rng.sample(class_samples, _IMAGES_PER_CLASS))
    rows = []
    for split, labels in ((seen, seen_labels), (unseen, unseen_labels)):
        test_samples = [sample for sample in split.test if sample.label in labels]
        _link_images(directory / "test", split, test_samples)
        cells = np.where(split.attributes >= _YES_THRESHOLD, "yes", "no")
        rows += [[split.names[label], *cells[label]] for label in labels]
    _write_class_table(directory, dataset, rows)


def _link_images(root: Path, split: Split, samples: Sequence[Sample]) -> None:
    """Create a symlink to each sample's image in `root/<class name>/`."""
    for sample in samples:
        link = root / split.names[sample.label] / sample.path.name
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(sample.path.resolve())


def _write_class_table(directory: Path, dataset: Dataset, rows: list[list[str]]) -> None:
    with (directory / "classes.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["name", *dataset.vocabulary.names], *rows])


def _train_model(directory: Path) -> list[float]:
    """Train on `directory`. Return the test metrics, then the training time in minutes."""
    model_directory, start_time = Path(f"{directory}-model"), time.perf_counter()
    command = [sys.executable, "-m", "gemzsl", "train", str(directory), "--overwrite"]
    command += ["--output", str(model_directory), "--cache", f"{directory}-cache"]
    subprocess.run(command, check=True, stdout=sys.stderr)
    metrics = json.loads((model_directory / "manifest.json").read_bytes())["accuracy"]
    return [*(metrics[name] for name in _METRIC_NAMES), (time.perf_counter() - start_time) / 60]


def _run_experiments(args: argparse.Namespace) -> Iterator[tuple[str, Iterable[float]]]:
    dataset = read_benchmark(args.data, "cub")
    if args.only != "whole":
        results = []
        for seed in args.seeds:
            directory = args.work / f"small-{seed}"
            _write_small_dataset(dataset, directory, seed)
            results.append(_train_model(directory))
            yield f"Small, seed {seed}", results[-1]
        yield "Small, mean", np.mean(results, 0)
    if args.only != "small":
        _write_full_dataset(dataset, args.work / "whole")
        yield "All of CUB", _train_model(args.work / "whole")


def main() -> None:
    """Run the experiments. Reusing a `work` directory resumes them, and invalidates the times."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of the CUB dataset")
    parser.add_argument("work", type=Path, help="the directory for datasets, caches and models")
    parser.add_argument("--only", choices=("whole", "small"))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    results = _run_experiments(parser.parse_args())
    rows = ([label, *(f"{value:.1f}" for value in values)] for label, values in results)
    print_table("Custom datasets", ["Data", "T1", "U", "S", "H", "ECE", "Minutes"], log_rows(rows))


if __name__ == "__main__":
    main()
