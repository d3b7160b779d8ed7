"""Exported graphs match PyTorch, and invalid model directories and outputs are rejected."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
import torch

import gemzsl
from gemzsl import GemzslError, Recognizer
from gemzsl.artifacts.model_directory import ModelDirectory
from gemzsl.exporting import export_model
from gemzsl.images.preprocess import pad_to_square_batch
from gemzsl.inference.backends.torchscript import suppress_jit_warnings
from gemzsl.inference.engine import open_runtime
from gemzsl.inference.signatures import IMAGE_INPUT_NAMES
from tests.fixtures import toy
from tests.fixtures.model_files import read_tree

requires_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=requires_gpu)]


def create_image_inputs(batch_size):
    """Return the image graph's inputs. The widths differ, and every third image is uncropped."""
    images = [
        toy.draw_bird(species, 7)[0].resize((128 - 5 * index, 96))
        for index, species in enumerate(toy.SPECIES[:batch_size])
    ]
    use_full_image = (np.arange(batch_size) % 3 == 2).astype(np.float32)
    return [*pad_to_square_batch(images, 128), use_full_image]


def create_class_inputs(example_means):
    """Return the class graph's inputs, with complete, partial and binary descriptions."""
    class_count = len(example_means)
    values = np.float32([toy.get_vector(species) for species in toy.SPECIES[:class_count]])
    known_mask = np.ones_like(values)
    known_mask[1::2, :4] = 0
    values[2::3] = values[2::3] > 50
    example_counts = np.arange(class_count, dtype=np.float32) % 4
    return [values * known_mask, known_mask, example_means, example_counts]


def run_torch_module(module, inputs):
    with torch.no_grad():
        return [output.numpy() for output in module(*map(torch.from_numpy, inputs))]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("runtime_name", ["onnx", "torchscript"])
@pytest.mark.parametrize("batch_size", [1, 7])
def test_runtime_outputs_match_pytorch(toy_run, runtime_name, batch_size, device):
    model_directory, trained, _ = toy_run
    runtime = open_runtime(ModelDirectory.open(model_directory), runtime_name, device, "fp32")
    assert runtime.device == device
    image_inputs = create_image_inputs(batch_size)
    expected_outputs = run_torch_module(trained.image_graph, image_inputs)
    class_inputs = create_class_inputs(example_means=expected_outputs[0])
    expected_outputs += run_torch_module(trained.class_graph, class_inputs)
    actual_outputs = [*runtime.run_image(image_inputs), *runtime.run_class(class_inputs)]
    tolerance = 5e-3 if device == "cpu" else 0.1
    for actual, expected in zip(actual_outputs, expected_outputs, strict=True):
        np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=1e-3)


@pytest.mark.parametrize(
    ("precision", "device"),
    [("int8", "cpu"), ("fp16", "cpu"), pytest.param("fp16", "cuda", marks=requires_gpu)],
)
def test_reduced_precision_is_close_to_fp32_and_batch_independent(toy_run, precision, device):
    model_directory, trained, _ = toy_run
    runtime = open_runtime(ModelDirectory.open(model_directory), "onnx", device, precision)
    inputs = create_image_inputs(7)
    batched = runtime.run_image(inputs)[0]
    expected = run_torch_module(trained.image_graph, inputs)[0]
    norms = np.linalg.norm(batched, axis=1) * np.linalg.norm(expected, axis=1)
    cosine_similarities = np.vecdot(batched, expected) / norms
    assert cosine_similarities.min() > 0.97
    unbatched = [
        runtime.run_image([array[index : index + 1] for array in inputs])[0][0]
        for index in range(7)
    ]
    np.testing.assert_allclose(unbatched, batched, atol=1e-4 if precision == "int8" else 0.1)


def test_int8_products_cannot_saturate_without_vnni(model, tmp_path):
    """Without VNNI, ONNX Runtime adds two uint8 x int8 products in an int16 accumulator."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "folded.onnx")
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "w")
    ort.InferenceSession(model / "image.int8.onnx", options, providers=["CPUExecutionProvider"])
    graph = onnx.load(tmp_path / "folded.onnx").graph
    tensors = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    weights = [
        tensors[node.input[1]] for node in graph.node if node.op_type == "MatMulIntegerToFloat"
    ]
    assert len(weights) > 10
    assert max(np.abs(weight.astype(int)).max() for weight in weights) * 255 * 2 < 2**15


def test_exported_model_loads_with_and_without_gemzsl(toy_run, tmp_path, image_bytes):
    model_directory, trained, _ = toy_run
    for runtime_name in ("onnx", "torchscript"):
        export_model(ModelDirectory.open(model_directory), tmp_path / runtime_name, runtime_name)
        probabilities = []
        for directory in (model_directory, tmp_path / runtime_name):
            with Recognizer.load(directory, runtime=runtime_name) as recognizer:
                predictions = recognizer.classify(image_bytes, top_k=32).predictions
                probabilities.append({item.name: item.probability for item in predictions})
        assert len(probabilities[0]) == 32
        assert probabilities[1] == pytest.approx(probabilities[0], abs=1e-5)

    inputs = create_image_inputs(2)
    expected = run_torch_module(trained.image_graph, inputs)[0]
    session = ort.InferenceSession(tmp_path / "onnx/image.onnx", providers=["CPUExecutionProvider"])
    actual = session.run(["embedding"], dict(zip(IMAGE_INPUT_NAMES, inputs, strict=True)))[0]
    np.testing.assert_allclose(actual, expected, atol=5e-3)
    with suppress_jit_warnings():
        script_module = torch.jit.load(tmp_path / "torchscript/image.pt")
    np.testing.assert_allclose(run_torch_module(script_module, inputs)[0], expected, atol=5e-3)
    with pytest.raises(GemzslError, match="has no"):
        Recognizer.load(tmp_path / "torchscript")


def test_export_never_overwrites_other_files(model, mixed_model, tmp_path):
    (tmp_path / "thesis.txt").write_text("unrelated content")
    source = ModelDirectory.open(shutil.copytree(model, tmp_path / "source"))
    other_model = shutil.copytree(mixed_model, tmp_path / "other")
    original_tree = read_tree(tmp_path)
    with pytest.raises(GemzslError, match="already contains model 'mixed'"):
        export_model(source, other_model, "onnx")
    for output in (tmp_path, tmp_path / "thesis.txt", source.path):
        for overwrite in (False, True):
            with pytest.raises(GemzslError, match="Use a new"):
                export_model(source, output, "onnx", overwrite=overwrite)
    assert read_tree(tmp_path) == original_tree


def test_model_files_contain_no_local_paths(model):
    for path in [*model.iterdir(), *ModelDirectory.open("birds").path.iterdir()]:
        for local_path in (Path(gemzsl.__file__).parents[2], "site-packages"):
            assert str(local_path).encode() not in path.read_bytes(), path


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a CUDA GPU")
@pytest.mark.parametrize("runtime", ["onnx", "torchscript"])
def test_cuda_without_a_gpu_is_an_error(model, runtime):
    with pytest.raises(GemzslError, match="--device cpu"):
        Recognizer.load(model, device="cuda", runtime=runtime)


@pytest.mark.parametrize(
    "name", ["manifest.json", "image.int8.onnx", "weights.safetensors", "codebook.safetensors"]
)
def test_truncated_model_file_is_reported(model, tmp_path, name):
    model_copy = shutil.copytree(model, tmp_path / "copy")
    (model_copy / name).write_bytes((model_copy / name).read_bytes()[:500])
    with pytest.raises(GemzslError, match="Copy the model again"):
        Recognizer.load(model_copy)


def test_newer_format_version_is_rejected(tmp_path):
    (tmp_path / "manifest.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(GemzslError, match="Upgrade gemzsl"):
        Recognizer.load(tmp_path)
