"""A model's files are verified when it is loaded, and a loaded model never changes."""

import hashlib
import json
import shutil

import pytest

from gemzsl import GemzslError, Recognizer
from gemzsl.artifacts.model_directory import ModelDirectory
from gemzsl.exporting import export_model
from tests.fixtures.model_files import copy_without_checksums, zero_second_half

RUNTIMES = ["onnx", "torchscript"]
TENSOR_FILES = ["backbone.safetensors", "weights.safetensors", "codebook.safetensors"]


@pytest.fixture
def model_copy(model, tmp_path):
    return shutil.copytree(model, tmp_path / "copy")


@pytest.fixture(autouse=True)
def _enable_multithreaded_session(monkeypatch):
    monkeypatch.setattr("gemzsl.inference.backends.onnx.get_cpu_count", lambda: 2)


def compute_embedding(recognizer, image):
    return list(recognizer.classify(image, embedding=True).embedding)


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("change", ["replace", "rewrite", "delete", "chdir"])
def test_loaded_model_is_unaffected_by_file_changes(
    model_copy, tmp_path, image_bytes, monkeypatch, runtime, change
):
    corrupt_copy = shutil.copytree(model_copy, tmp_path / "other/copy")
    zero_second_half(corrupt_copy / "backbone.safetensors")
    monkeypatch.chdir(tmp_path)
    with Recognizer.load("copy", runtime=runtime, device="cpu") as recognizer:
        expected = compute_embedding(recognizer, image_bytes)
        if change == "chdir":
            monkeypatch.chdir(corrupt_copy.parent)
        elif change == "rewrite":
            for name in TENSOR_FILES:
                zero_second_half(model_copy / name)
        else:
            shutil.rmtree(model_copy)
            if change == "replace":
                corrupt_copy.rename(model_copy)
        assert compute_embedding(recognizer, image_bytes) == pytest.approx(expected, abs=1e-4)
        recognizer._engine.runtime.open_multithreaded_session()
        assert compute_embedding(recognizer, image_bytes) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("runtime", "name"),
    [
        *((runtime, name) for runtime in RUNTIMES for name in TENSOR_FILES),
        *(("onnx", name) for name in ("class.onnx", "image.int8.onnx")),
        *(("torchscript", name) for name in ("class.pt", "image.pt")),
    ],
)
def test_checksum_error_names_the_corrupt_file(model_copy, runtime, name):
    zero_second_half(model_copy / name)
    with pytest.raises(GemzslError, match=f"{name} .*does not match its checksum"):
        Recognizer.load(model_copy, runtime=runtime, device="cpu")


def test_manifest_checksum_covers_values_but_not_formatting(model_copy):
    path = model_copy / "manifest.json"
    fields = json.loads(path.read_bytes())
    path.write_text(json.dumps(fields, indent=4, sort_keys=True), newline="\r\n")
    assert ModelDirectory.open(model_copy).manifest.version == fields["version"]
    fields["seen_classes"].reverse()
    path.write_text(json.dumps(fields))
    with pytest.raises(GemzslError, match=r"manifest\.json .*does not match its checksum"):
        ModelDirectory.open(model_copy)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_load_hashes_each_file_once(mixed_model, monkeypatch, runtime):
    sha256, hashed_sizes = hashlib.sha256, []
    monkeypatch.setattr(
        hashlib, "sha256", lambda data=b"": hashed_sizes.append(len(data)) or sha256(data)
    )
    with Recognizer.load(mixed_model, runtime=runtime, device="cpu") as recognizer:
        recognizer._engine.runtime.open_multithreaded_session()
    for name in (*TENSOR_FILES, "backbone2.safetensors"):
        assert hashed_sizes.count((mixed_model / name).stat().st_size) == 1, name


def test_model_card_and_unused_graphs_are_optional(model_copy, recognizer, image_bytes):
    for name in ("README.md", "image.pt", "class.pt", "image.fp16.onnx", "image.onnx"):
        (model_copy / name).unlink()
    expected = recognizer.classify(image_bytes).predictions[0].name
    with Recognizer.load(model_copy, device="cpu") as minimal_recognizer:
        assert minimal_recognizer.classify(image_bytes).predictions[0].name == expected


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("changes", [{}, {"version": "0123456789ab", "accuracy": None}])
def test_model_without_checksums_loads_and_export_adds_them(
    model, tmp_path, image_bytes, runtime, changes
):
    """`changes` is empty for a trained model, and imitates `calibrate` otherwise."""
    old_model = copy_without_checksums(model, tmp_path / "old", **changes)
    export_model(ModelDirectory.open(old_model), tmp_path / "new", runtime)
    embeddings = []
    for directory in (model, old_model, tmp_path / "new"):
        with Recognizer.load(directory, runtime=runtime, device="cpu") as recognizer:
            embeddings.append(compute_embedding(recognizer, image_bytes))
    assert embeddings[1:] == [pytest.approx(embeddings[0], abs=1e-4)] * 2
    zero_second_half(tmp_path / "new/codebook.safetensors")
    with pytest.raises(GemzslError, match="does not match its checksum"):
        Recognizer.load(tmp_path / "new", runtime=runtime)


@pytest.mark.parametrize("name", TENSOR_FILES)
def test_model_without_checksums_is_verified_by_version_and_backbone_hashes(model, tmp_path, name):
    old_model = copy_without_checksums(model, tmp_path / "old")
    zero_second_half(old_model / name)
    with pytest.raises(GemzslError, match=f"{name}.*does not match"):
        Recognizer.load(old_model)


@pytest.mark.parametrize("name", ["birds", "birds-large"])
def test_every_shipped_file_matches_its_checksum(name):
    model = ModelDirectory.open(name)
    names = {path.name for path in model.path.iterdir()} - {"README.md", "manifest.json"}
    assert model.manifest.checksums.keys() == names | {"manifest.json"}
    for file_name in names:
        assert model.read_file(file_name) == (model.path / file_name).read_bytes()
