"""Resuming the output file of `gemzsl classify`."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing, contextmanager

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

from gemzsl import GemzslError, Recognizer
from gemzsl.batch.runner import BatchRunner
from gemzsl.batch.task_queue import TaskQueue
from gemzsl.cli.classify_steps import load_boxes, run_batch
from gemzsl.cli.destination import ResultDestination
from gemzsl.errors import UnavailableError
from gemzsl.options import ClassifyOptions
from tests.fixtures import toy
from tests.fixtures.support import build_command, encode_image, wait_until


@pytest.fixture
def image_directory(tmp_path, image_bytes):
    (image_directory := tmp_path / "photos").mkdir()
    for name in ("a.png", 'c,\n"é".png', "d.png"):
        (image_directory / name).write_bytes(image_bytes)
    (image_directory / "b.png").write_bytes(image_bytes[:100])
    return image_directory


@pytest.fixture
def run_classify(recognizer, image_directory):
    """A function that runs the steps of `gemzsl classify` in-process and returns the output."""

    def classify_to_file(
        output,
        *,
        top_k=3,
        overwrite=False,
        source=image_directory,
        recognizer=recognizer,
        boxes=None,
    ):
        destination = ResultDestination(output, overwrite=overwrite, boxes_path=boxes)
        with TaskQueue.open([source]) as tasks:
            if boxes:
                load_boxes(tasks, boxes, 0.2)
            run_batch(BatchRunner(recognizer, ClassifyOptions(top_k=top_k)), tasks, destination)
        return output.read_bytes()

    return classify_to_file


@pytest.fixture
def classified_names(recognizer):
    """The name of each file that the recognizer classifies."""
    names, classify_image = [], recognizer.classify_with_options

    def record_name(path, *arguments):
        names.append(path.name)
        return classify_image(path, *arguments)

    recognizer.classify_with_options = record_name
    return names


@pytest.fixture
def _cache_results(recognizer):
    """Classify each path once, so that a result does not depend on its inference batch."""
    results, classify_image = {}, recognizer.classify_with_options

    def classify_once(path, *arguments):
        if path not in results:
            results[path] = classify_image(path, *arguments)
        return results[path]

    recognizer.classify_with_options = classify_once


def write_tiff(path, color):
    """Write an uncompressed TIFF, whose size and mtime do not depend on `color`."""
    path.write_bytes(encode_image(Image.new("RGB", (64, 48), color), "TIFF"))
    os.utime(path, (10**9, 10**9))


def edit_metadata(output, script):
    with closing(sqlite3.connect(output.with_name(f".{output.name}.gemzsl"))) as database:
        database.executescript(script)


def convert_to_released_metadata(output):
    """Reduce the sidecar to the tables and the settings that gemzsl 0.1.0 wrote."""
    edit_metadata(
        output,
        """DROP TABLE signatures;
        UPDATE run SET settings = json_remove(settings, '$."--all-categories"');""",
    )


@contextmanager
def assert_rejected(output, expected_message):
    """Assert that the block raises `expected_message` and leaves `output` unchanged."""
    expected = output.read_bytes()
    with pytest.raises(GemzslError, match=expected_message):
        yield
    assert output.read_bytes() == expected


@pytest.mark.usefixtures("_cache_results")
@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(fraction=st.floats(0, 1))
def test_file_truncated_at_any_offset_is_completed(run_classify, tmp_path, name, fraction):
    complete_output = run_classify(output := tmp_path / name)
    output.write_bytes(complete_output[: round(fraction * len(complete_output))])
    assert run_classify(output) == complete_output
    assert len(complete_output.splitlines()) == (11 if name == "out.csv" else 4)


def test_only_new_and_repaired_images_are_classified(
    run_classify, classified_names, image_directory, tmp_path, image_bytes
):
    run_classify(output := tmp_path / "out.jsonl")
    for name in ("b.png", "0.png"):
        (image_directory / name).write_bytes(image_bytes)
    (image_directory / "d.png").unlink()
    classified_names.clear()
    lines = [json.loads(line) for line in run_classify(output).splitlines()]
    assert sorted(classified_names) == ["0.png", "b.png"]
    assert [len(line["predictions"]) for line in lines] == [3] * 5


def test_incompatible_output_is_rejected_and_unchanged(
    run_classify, model, image_directory, tmp_path, image_bytes
):
    output = tmp_path / "out.csv"
    output.write_text("my,own\ntable,here\n")
    with assert_rejected(output, "--overwrite"):
        run_classify(output)
    complete_output = run_classify(output, overwrite=True)
    with assert_rejected(output, "--top-k 3, not 4"):
        run_classify(output, top_k=4)
    with assert_rejected(output, "which is not in this run"):
        run_classify(output, source=image_directory / "a.png")
    with Recognizer.load(model) as other, assert_rejected(output, "32 classes, not 33"):
        other.add_class("Tit", traits=["crown color: blue"])
        run_classify(output, recognizer=other)
    header, *rows = complete_output.splitlines(keepends=True)
    for edited in (b"my own text", b"".join([header, *sorted(rows, reverse=True)])):
        output.write_bytes(edited)
        with assert_rejected(output, "not an unmodified output of gemzsl classify"):
            run_classify(output)
    output.write_bytes(complete_output)
    with assert_rejected(output, "other paths"):
        run_classify(output, source=image_directory.rename(tmp_path / "moved"))
    (tmp_path / "moved").rename(image_directory)
    (image_directory / "a.png").write_bytes(image_bytes + b"another")
    with assert_rejected(output, "a different image at"):
        run_classify(output)


@pytest.mark.parametrize("is_renamed", [False, True], ids=["overwritten", "renamed"])
def test_another_image_of_equal_size_and_mtime_is_detected(
    run_classify, image_directory, tmp_path, is_renamed
):
    write_tiff(image_path := image_directory / "e.tif", "red")
    write_tiff(replacement := tmp_path / "other.tif", "blue")
    assert replacement.stat().st_size == image_path.stat().st_size
    run_classify(output := tmp_path / "out.csv")
    (os.replace if is_renamed else shutil.copy2)(replacement, image_path)
    with assert_rejected(output, "a different image at .*e.tif"):
        run_classify(output)


def test_a_copied_or_touched_directory_resumes(
    run_classify, classified_names, image_directory, tmp_path
):
    expected = run_classify(output := tmp_path / "out.csv")
    classified_names.clear()
    shutil.copytree(
        image_directory.rename(tmp_path / "original"), image_directory, copy_function=shutil.copy
    )
    assert run_classify(output) == expected
    (image_directory / "a.png").touch()
    assert run_classify(output) == expected
    assert classified_names == []


def test_unmodified_images_are_not_read_again(run_classify, tmp_path, monkeypatch):
    expected = run_classify(output := tmp_path / "out.csv")
    monkeypatch.setattr("hashlib.file_digest", lambda *_: pytest.fail("an image was hashed"))
    assert run_classify(output) == expected


@pytest.mark.parametrize("is_released", [True, False], ids=["version 0.1.0", "after a crash"])
def test_without_digests_only_modified_images_are_classified_again(
    run_classify, classified_names, image_directory, tmp_path, is_released
):
    write_tiff(image_path := image_directory / "e.tif", "red")
    first_results = run_classify(output := tmp_path / "out.csv")
    if is_released:
        convert_to_released_metadata(output)
    else:
        edit_metadata(output, "UPDATE signatures SET sha256 = NULL")
    write_tiff(image_path, "blue")
    classified_names.clear()
    results = run_classify(output)
    assert classified_names == ["e.tif"]
    assert first_results != results == run_classify(tmp_path / "new.csv")
    data = (image_directory / "a.png").read_bytes()
    (image_directory / "a.png").write_bytes(data[::-1])
    with assert_rejected(output, "a different image at .*a.png"):
        run_classify(output)


@pytest.mark.parametrize("is_released", [True, False], ids=["version 0.1.0", "edited boxes"])
def test_results_for_unscaled_boxes_and_people_are_corrected(
    run_classify, classified_names, image_directory, tmp_path, is_released
):
    images = [{"id": 1, "file_name": "a.png"}, {"id": 2, "file_name": "d.png"}]
    annotations = [
        {"image_id": image_id, "category_id": category_id, "bbox": [x0, 10, 30, 30]}
        for image_id, category_id, x0 in ((1, 1, 10), (1, 1, 20), (2, 1, 10), (2, 2, 20))
    ]
    document = {"images": images, "annotations": annotations}
    (boxes := tmp_path / "coco.json").write_text(json.dumps(document))
    run_classify(output := tmp_path / "out.jsonl", boxes=boxes)
    if is_released:
        convert_to_released_metadata(output)
        images[1] |= {"width": 128, "height": 96}
    images[0] |= {"width": 64, "height": 48}
    boxes.write_text(json.dumps(document | {"categories": [{"id": 2, "name": "person"}]}))
    classified_names.clear()
    lines = run_classify(output, boxes=boxes).splitlines()
    assert classified_names == ["a.png", "a.png"]
    expected_lines = run_classify(tmp_path / "new.jsonl", boxes=boxes).splitlines()
    assert len(lines) == len(expected_lines) == 5
    for line, expected_line in zip(sorted(lines), sorted(expected_lines), strict=True):
        actual, expected = (
            json.loads(text).get("predictions", []) for text in (line, expected_line)
        )
        assert actual == [pytest.approx(prediction, abs=1e-4) for prediction in expected]


def test_run_uses_the_class_snapshot_from_its_start(model, image_directory, tmp_path):
    first, second = (Recognizer.load(model, state=tmp_path / "state") for _ in range(2))
    with first, second, TaskQueue.open([image_directory / "a.png"]) as tasks:
        runner = BatchRunner(first, ClassifyOptions(top_k=100))
        second.add_class("Tit", traits=["crown color: blue"])
        ((_, result),) = runner.classify_tasks(tasks.iter_pending())
    assert len(result.predictions) == len(toy.SEEN)


def test_model_failure_is_not_recorded_as_an_image_error(run_classify, recognizer, tmp_path):
    def fail_inference(*_, **__):
        raise UnavailableError("inference_failed", "The model failed to run.")

    recognizer.classify_with_options = fail_inference
    with pytest.raises(UnavailableError):
        run_classify(tmp_path / "out.csv")
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 1


def test_concurrent_run_is_rejected_and_killed_run_resumes(
    run_cli, environment, image_directory, tmp_path, image_bytes
):
    os.mkfifo(fifo_path := image_directory / "e.png")  # Reading it blocks indefinitely.
    (image_directory / "f.png").write_bytes(image_bytes)
    argv = "classify", image_directory, "--top-k", 1, "--output", (output := tmp_path / "out.csv")
    with subprocess.Popen(build_command(*argv), env=os.environ | environment) as process:
        try:
            wait_until(lambda: output.exists() and "d.png" in output.read_text("utf-8"))
            assert "Another run is writing" in run_cli(*argv, "--overwrite").stderr
        finally:
            process.kill()
    fifo_path.unlink()
    fifo_path.write_bytes(image_bytes)
    assert "has 4 results; 2 remain" in run_cli(*argv).stderr
    assert output.read_text("utf-8") == run_cli(*argv[:-2]).stdout
