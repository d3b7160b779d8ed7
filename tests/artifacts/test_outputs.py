"""Output validation and --overwrite in `export`, `train`, `calibrate` and `gaze`."""

import os
import shutil
from pathlib import Path

import pytest
from PIL import Image

from gemzsl import GemzslError, Recognizer
from gemzsl.artifacts.model_directory import ModelDirectory
from gemzsl.cli.main import app
from gemzsl_training import pipeline
from gemzsl_training.methods.registry import METHODS, Method, load_recipe
from tests.fixtures.model_files import copy_without_checksums, read_tree, zero_second_half
from tests.papers import tiny


def run_command(*arguments):
    assert not app(list(map(str, arguments)), standalone_mode=False)


def fail_if_called(*_, **__):
    pytest.fail("the model or the dataset was loaded before --output was validated")


@pytest.fixture
def existing_model(mixed_model, tmp_path):
    return shutil.copytree(mixed_model, tmp_path / "existing")


@pytest.fixture(params=["export", "calibrate", "train"])
def arguments(request, model, toy_data):
    """The arguments, except --output, of each command that writes a model directory."""
    return {
        "export": ("export", "--model", model),
        "calibrate": ("calibrate", toy_data, "--model", model),
        "train": ("train", toy_data, "--recipe", toy_data / "recipe.toml", "--device", "cpu"),
    }[request.param]


@pytest.fixture
def _reuse_training(toy_run, monkeypatch):
    """Stub the training and export steps of `train` with the tiny model's results."""
    model, trained, _ = toy_run

    def copy_graphs(_trained, _backbones, directory):
        ignore = shutil.ignore_patterns("manifest.json", "README.md")
        shutil.copytree(model, directory, ignore=ignore, dirs_exist_ok=True)
        return ModelDirectory.open(model).manifest.version

    monkeypatch.setitem(METHODS, "gem", Method(METHODS["gem"].config_type, lambda _: trained))
    monkeypatch.setattr(pipeline, "write_graphs", copy_graphs)


def test_invalid_output_is_rejected_before_loading(
    arguments, existing_model, tmp_path, monkeypatch
):
    monkeypatch.setattr(Recognizer, "load", fail_if_called)
    monkeypatch.setattr(pipeline, "read_training_data", fail_if_called)
    (tmp_path / "extension").mkdir()
    (tmp_path / "extension/manifest.json").write_text('{"name": "A browser extension"}')
    (tmp_path / "extension/README.md").write_text("# A browser extension")
    (shutil.copytree(existing_model, tmp_path / "project") / "README.md").write_text("# Notes")
    original_tree = read_tree(tmp_path)
    for output, options, expected_message in (
        ("existing", [], "already contains model 'mixed'.*--overwrite"),
        ("extension", ["--overwrite"], r"no valid manifest\.json"),
        ("project", ["--overwrite"], "not the model card"),
        ("extension/README.md", ["--overwrite"], "is a file"),
        ("extension/README.md/model", [], "is not a directory"),
    ):
        with pytest.raises(GemzslError, match=expected_message):
            run_command(*arguments, "--output", tmp_path / output, *options)
    assert read_tree(tmp_path) == original_tree


@pytest.mark.usefixtures("_reuse_training")
def test_overwrite_replaces_only_the_models_files(arguments, mixed_model, tmp_path):
    output = copy_without_checksums(mixed_model, tmp_path / "output")
    (output / "notes.txt").write_text("notes")
    run_command(*arguments, "--output", output, "--overwrite")
    with Recognizer.load(output) as recognizer:
        assert len(recognizer.manifest.seen_classes) == 32
        expected = {*recognizer.manifest.checksums, "backbone.safetensors", "README.md"}
    assert set(read_tree(output)) == expected | {"notes.txt"}
    assert (output / "notes.txt").read_text() == "notes"


def test_export_writes_in_place_to_an_empty_mount_point(model, tmp_path, monkeypatch):
    (tmp_path / "lost+found").mkdir()
    (tmp_path / ".gemzsl-staging-of-a-killed-process/new").mkdir(parents=True)
    inode = tmp_path.stat().st_ino
    monkeypatch.chdir(tmp_path)
    run_command("export", "--model", model, "--output", ".")
    assert tmp_path.stat().st_ino == inode  # A mount point cannot be renamed.
    assert ModelDirectory.open(".").read_weights() == ModelDirectory.open(model).read_weights()
    assert [path.name for path in tmp_path.iterdir() if path.is_dir()] == ["lost+found"]


def test_corrupt_source_preserves_the_existing_model(model, existing_model, tmp_path):
    source = shutil.copytree(model, tmp_path / "source")
    zero_second_half(source / "backbone.safetensors")
    original_tree = read_tree(tmp_path)
    for output in (existing_model, tmp_path / "new"):
        with pytest.raises(GemzslError, match="checksum"):
            run_command("export", "--model", source, "--output", output, "--overwrite")
    assert read_tree(tmp_path) == original_tree


def test_failed_rename_restores_the_existing_model(model, existing_model, monkeypatch):
    original_replace, original_tree = Path.replace, read_tree(existing_model)

    def fail_for_weights(path, target):
        if target == existing_model / "weights.safetensors":
            raise PermissionError
        return original_replace(path, target)

    monkeypatch.setattr(Path, "replace", fail_for_weights)
    with pytest.raises(PermissionError):
        run_command("export", "--model", model, "--output", existing_model, "--overwrite")
    assert read_tree(existing_model) == original_tree


def test_report_is_written_outside_the_model_directory(model):
    assert "data:image/jpeg" in model.with_name("toy-report.html").read_text()
    assert not any(b"data:image" in content for content in read_tree(model).values())


def test_report_path_is_validated_before_training(toy_data, tmp_path, monkeypatch, caplog):
    def get_report_path(output=tmp_path / "model", **options):
        return pipeline.TrainingPipeline(
            toy_data, load_recipe("gem", [], 0), output, **options
        ).report_path

    (report := tmp_path / "model-report.html").write_text("old")
    with pytest.raises(GemzslError, match=r"model-report\.html already exists"):
        get_report_path()
    assert get_report_path(overwrite=True) == report
    assert get_report_path(tmp_path / "new/model") == tmp_path / "new/model-report.html"
    with pytest.raises(GemzslError, match="must be outside --output"):
        get_report_path(report=tmp_path / "model/report.html")
    with pytest.raises(GemzslError, match="does not exist"):
        get_report_path(report=tmp_path / "missing/report.html")
    (tmp_path / "volume").mkdir()
    monkeypatch.setattr(os, "access", lambda path, _: path != tmp_path)
    assert get_report_path(tmp_path / "volume") is None
    assert "Pass --report" in caplog.text


def test_evaluation_only_run_ignores_the_output(toy_data, existing_model):
    recipe = tiny.load_tiny_recipe("gem-paper-cub", "export=false")
    assert pipeline.TrainingPipeline(toy_data, recipe, existing_model).report_path is None


@pytest.mark.parametrize("options", [[], ["--sheet"]])
def test_gaze_replaces_a_file_only_with_overwrite(
    model, image_bytes, tmp_path, monkeypatch, options
):
    (tmp_path / "bird.png").write_bytes(image_bytes)
    (output := tmp_path / "gaze.JPG").write_text("old")
    command = "gaze", tmp_path / "bird.png", "--model", model, *options, "--output"
    with monkeypatch.context() as patch:
        patch.setattr(Recognizer, "load", fail_if_called)
        with pytest.raises(GemzslError, match="--overwrite"):
            run_command(*command, output)
        with pytest.raises(GemzslError, match="missing does not exist"):
            run_command(*command, tmp_path / "missing/gaze.png")
    assert output.read_text() == "old"
    run_command(*command, output, "--overwrite")
    with Image.open(output) as image:
        assert image.format == "JPEG"
