"""Per-class accuracy and confusion counts."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from gemzsl.artifacts.manifest import Calibration
from gemzsl_training.evaluation.metrics import ScoreMatrix


def compute_class_metrics(
    runs: Sequence[tuple[ScoreMatrix, Sequence[str]]], calibration: Calibration
) -> list[dict[str, Any]]:
    """Return the `classes` entries of `gemzsl evaluate --json`, lowest GZSL accuracy first.

    Each run is a score matrix with the class names of its columns. Runs are pooled, and a class
    that is seen in one run and unseen in another has two entries.
    """
    confusion: dict[tuple[str, bool], Counter[str]] = defaultdict(Counter)
    for scores, names in runs:
        predictions = scores.get_calibrated_scores(calibration, "gzsl").argmax(1).tolist()
        for label, prediction in zip(scores.labels.tolist(), predictions, strict=True):
            confusion[names[label], label < scores.seen_class_count][names[prediction]] += 1
    entries = [
        {
            "name": name,
            "seen": is_seen,
            "photos": counts.total(),
            "accuracy": round(100 * counts[name] / counts.total(), 1),
            "taken_for": {other: count for other, count in counts.most_common() if other != name},
        }
        for (name, is_seen), counts in confusion.items()
    ]
    return sorted(entries, key=lambda entry: (entry["accuracy"], entry["name"]))
