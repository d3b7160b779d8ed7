"""Formats evaluation metrics as Markdown tables."""

from typing import Any

from tabulate import tabulate

_COLUMNS = {"t1": "T1", "unseen": "U", "seen": "S", "h": "H", "ece": "ECE", "ece_zsl": "ECE, ZSL"}
_MAX_CLASS_ROWS = 10
_EXAMPLE_TITLES = {
    "examples": "Full descriptions, 5 example images",
    "examples_for_half": "Full descriptions, examples for half the classes",
}
_METRIC_TITLES = {
    "ece_list": "ECE with a class list of a quarter of the classes, %",
    "gaze_auc": "Gaze AUC",
    "gaze_nss": "Gaze NSS",
    "gaze_shuffled_auc": "Gaze shuffled AUC",
    "prior_auc": "Baseline AUC (mean training fixation map)",
    "prior_nss": "Baseline NSS (mean training fixation map)",
    "parts": "Attribute heatmaps that peak near their part, %",
    "unknown_test_photos": "Test images flagged out-of-distribution (`unknown`), %",
    "unknown_backgrounds": "Background crops flagged out-of-distribution (`unknown`), %",
    "unregistered_auroc": "AUROC for detecting unregistered classes by top-1 probability",
}


def format_metrics_table(metrics: dict[str, Any]) -> str:
    """Format the accuracy of each scenario, then the other metrics that were measured."""
    scenarios = {"Full descriptions": metrics}
    scenarios |= {f"{count} traits": row for count, row in (metrics.get("traits") or {}).items()}
    scenarios |= {title: metrics[key] for key, title in _EXAMPLE_TITLES.items() if metrics.get(key)}
    table = format_accuracy_table("Unseen classes described by", scenarios)
    keys = [key for key in _METRIC_TITLES if metrics.get(key) is not None]
    rows = [[_METRIC_TITLES[key], f"{metrics[key]:g}"] for key in keys]
    return f"{table}\n\n{_format_table(['Metric', 'Value'], rows)}" if rows else table


def format_accuracy_table(heading: str, runs: dict[str, dict[str, Any]]) -> str:
    """Format T1, U, S, H and the calibration errors, with one row per entry of `runs`."""
    rows = []
    for title, metrics in runs.items():
        cells = ["-" if metrics.get(key) is None else f"{metrics[key]:.1f}" for key in _COLUMNS]
        rows.append([title, *cells])
    return _format_table([heading, *_COLUMNS.values()], rows)


def format_class_table(entries: list[dict[str, Any]]) -> str:
    """Format the first entries of `compute_class_metrics`, which have the lowest accuracy."""
    rows = []
    for entry in entries[:_MAX_CLASS_ROWS]:
        predicted = next(iter(entry["taken_for"]), "-")
        rows.append([entry["name"], str(entry["photos"]), f"{entry['accuracy']:.1f}", predicted])
    return _format_table(["Hardest classes", "Images", "Accuracy", "Most confused with"], rows)


def format_summary(metrics: dict[str, Any]) -> str:
    """Format T1, H and ECE on one line, adding S if H is missing or 0."""
    keys = ["t1", "h", "ece"] if metrics["h"] else ["t1", "h", "ece", "seen"]
    parts = (f"{_COLUMNS[key]} {metrics[key]:.1f}" for key in keys if metrics[key] is not None)
    return ", ".join(parts)


def _format_table(headers: list[str], rows: list[list[str]]) -> str:
    """Format a table with pipes escaped. Cells are not parsed as numbers, so `007` stays `007`."""
    escaped_rows = [[cell.replace("|", r"\|") for cell in row] for row in rows]
    return tabulate(escaped_rows, headers, tablefmt="github", disable_numparse=True)
