"""`classify` resumes an output that the release left incomplete."""

import csv
import json
import re
from pathlib import Path

import pytest

from tests.compatibility.scenarios import RESUME_ARGUMENTS, SCORE_TOLERANCE, run_command

# Replaces the first probability. It survives only if that result is kept and not recomputed.
SENTINEL_PROBABILITY = b"0.4242"
PROBABILITY_PATTERNS = {
    ".csv": rb"0\.\d+(?=,(?i:true|false))",
    ".jsonl": rb'(?<="probability":)[^,]+',
}


def insert_sentinel(path):
    pattern = PROBABILITY_PATTERNS[path.suffix]
    contents, count = re.subn(pattern, SENTINEL_PROBABILITY, path.read_bytes(), count=1)
    assert count == 1
    path.write_bytes(contents)


def read_predictions(path):
    """Return a flat dictionary for each prediction in a CSV or JSON Lines file."""
    lines = path.read_text(encoding="utf-8-sig").splitlines()
    if path.suffix == ".csv":
        rows = csv.DictReader(lines)
        return [row | {"probability": float(row["probability"])} for row in rows]
    results = [json.loads(line) for line in lines]
    return [result | item for result in results for item in result.pop("predictions")]


@pytest.mark.parametrize("file_name", RESUME_ARGUMENTS)
def test_resume_keeps_written_results_and_appends_the_remainder(file_name):
    output_path, expected_path = Path(file_name), Path("complete", file_name)
    assert not output_path.read_bytes().endswith(b"\n")
    insert_sentinel(output_path)
    insert_sentinel(expected_path)
    written_lines = output_path.read_text(encoding="utf-8").splitlines()[:-1]

    run_command("classify", "photos", "--output", file_name, *RESUME_ARGUMENTS[file_name])

    # A CSV file ends with one row of an incomplete result, which is recomputed.
    kept_lines = written_lines[:-1] if output_path.suffix == ".csv" else written_lines
    assert output_path.read_text(encoding="utf-8-sig").splitlines()[: len(kept_lines)] == kept_lines
    actual, expected = read_predictions(output_path), read_predictions(expected_path)
    for actual_row, expected_row in zip(actual, expected, strict=True):
        released_fields = {field: actual_row[field] for field in expected_row}
        assert released_fields == pytest.approx(expected_row, abs=SCORE_TOLERANCE)
