"""Steps that both the recorder and the tests run, in a directory of a release's fixtures."""

import hashlib
import io
import json
import runpy
import sys
from contextlib import redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest

RELEASE_DIRECTORY = Path(__file__).with_name("0.1.0")
# Absolute. It allows for the order of fp32 additions, which differs between CPUs.
SCORE_TOLERANCE = 2e-3
MODEL_ARGUMENTS = (
    "--model",
    "model",
    "--state",
    "sqlite",
    "--device",
    "cpu",
    "--precision",
    "fp32",
)
# The arguments of each interrupted `classify` run, by output file.
RESUME_ARGUMENTS = {
    "results.csv": (*MODEL_ARGUMENTS, "--top-k", 3),
    "results.jsonl": (*MODEL_ARGUMENTS, "--mode", "zsl", "--list", "200.Hardware"),
    "results-boxes.csv": (*MODEL_ARGUMENTS, "--top-k", 3, "--boxes", "boxes.csv"),
}


def load_fixture(file_name):
    return json.loads((RELEASE_DIRECTORY / file_name).read_bytes())


def run_command(*arguments, expected_status=0):
    """Run `python -m gemzsl` in this process, to avoid the import time, and return its stdout."""
    stdout = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True)
    with (
        patch.object(sys, "argv", ["gemzsl", *map(str, arguments)]),
        redirect_stdout(stdout),
        pytest.raises(SystemExit) as system_exit,
    ):
        runpy.run_module("gemzsl", run_name="__main__")
    assert (system_exit.value.code or 0) == expected_status, arguments[:6]
    return stdout.buffer.getvalue().decode()


def read_state(client, image, image_id, class_names, list_names):
    """Return everything that a server's state stores, and the scores that it gives `image`."""

    def get_response(path, **query):
        return client.get(path, params=query).raise_for_status()

    def get_scores(**query):
        response = client.post("/classify", params={"top_k": 100, **query}, content=image)
        predictions = response.raise_for_status().json()["predictions"]
        return {prediction["name"]: prediction["score"] for prediction in predictions}

    def hash_examples(name):
        path = f"/classes/{name}/examples"
        return {
            example_id: hashlib.sha256(get_response(f"{path}/{example_id}").content).hexdigest()
            for example_id in get_response(path).json()["examples"]
        }

    summaries = get_response("/classes").json()["classes"]
    return {
        "registered": sorted(summary["name"] for summary in summaries if not summary["seen"]),
        "classes": {name: get_response(f"/classes/{name}").json() for name in class_names},
        "examples": {name: hash_examples(name) for name in class_names},
        "list_names": get_response("/lists").json(),
        "lists": {name: get_response(f"/lists/{name}").json() for name in list_names},
        "scores": get_scores(keep=False),
        "list_scores": {name: get_scores(keep=False, list=name) for name in list_names},
        "gaze": get_response("/gaze", image_id=image_id, format="json").json(),
    }
