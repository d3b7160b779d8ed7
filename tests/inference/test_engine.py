"""Dynamic batching, device selection, health checks and the backbone download."""

import hashlib
import threading
from contextlib import closing

import huggingface_hub
import pytest
from PIL import Image

from gemzsl import GemzslError
from gemzsl.artifacts.hub import fetch_backbone
from gemzsl.artifacts.manifest import BackboneSource
from gemzsl.artifacts.model_directory import ModelDirectory
from gemzsl.inference.backends import onnx
from gemzsl.inference.batcher import DynamicBatcher
from gemzsl.inference.engine import GPU_BATCH_SIZES, InferenceEngine, open_runtime


def test_queued_items_share_a_batch_and_only_the_invalid_item_fails():
    batch_started, items_queued, batches = threading.Event(), threading.Event(), []

    def compute_reciprocals(numbers, use_all_cores):
        batch_started.set()
        items_queued.wait()
        batches.append(list(numbers))
        assert use_all_cores == (numbers[0] in (1, 5))  # Only these leave the queue empty.
        return [1 / number for number in numbers]

    batcher = DynamicBatcher(compute_reciprocals, worker_count=1, max_batch_size=3, cpu_count=1)
    with closing(batcher):
        futures = batcher.submit(1)
        batch_started.wait()
        futures += batcher.submit(2, 0, 4, 5)
        items_queued.set()
    assert batches == [[1], [2, 0, 4], [2], [0], [4], [5]]
    assert isinstance(futures.pop(2).exception(), ZeroDivisionError)
    assert [future.result() for future in futures] == [1, 0.5, 0.25, 0.2]


def test_gpu_batches_are_padded_to_the_warmup_sizes(model):
    runtime = open_runtime(ModelDirectory.open(model), "onnx", "cpu")
    run_image, batch_sizes = runtime.run_image, []

    def record_batch_size(inputs, _use_all_cores):
        batch_sizes.append(len(inputs[0]))
        return run_image(inputs)

    runtime.device, runtime.run_image = "cuda", record_batch_size
    engine = InferenceEngine(runtime, input_size=128)
    assert tuple(batch_sizes) == GPU_BATCH_SIZES
    images = [Image.new("RGB", (99, 80), (index * 10, 0, 0)) for index in range(23)]
    with closing(engine.batcher):
        futures = engine.batcher.submit(*((image, False) for image in images))
        outputs = [future.result() for future in futures]
        expected = engine.encode_image(images[-1]).embedding
        assert outputs[-1].embedding == pytest.approx(expected, abs=1e-4)
    assert set(batch_sizes) == set(GPU_BATCH_SIZES)


def test_cuda_failure_falls_back_to_cpu_only_with_device_auto(model, monkeypatch):
    open_session = onnx.open_session
    monkeypatch.setattr(onnx, "_has_gpu", lambda: True)
    monkeypatch.setattr(onnx.ort, "preload_dlls", lambda: None)
    monkeypatch.setattr(
        onnx, "open_session", lambda graph, weights, **_: open_session(graph, weights, cuda=False)
    )
    runtime = open_runtime(ModelDirectory.open(model), "onnx", "auto")
    assert (runtime.device, runtime.precision) == ("cpu", "int8")
    with pytest.raises(GemzslError, match="CUDA does not work"):
        open_runtime(ModelDirectory.open(model), "onnx", "cuda")


def test_health_check_fails_until_the_runtime_recovers(recognizer, image_bytes, monkeypatch):
    engine = recognizer._engine
    with monkeypatch.context() as patch:
        patch.setattr(engine.runtime, "run_image", lambda *_: 1 / 0)
        with pytest.raises(GemzslError, match="failed to run"):
            recognizer.classify(image_bytes)
        with pytest.raises(GemzslError, match="failed to run"):
            engine.check_health()
    engine.check_health()


def test_backbone_is_downloaded_until_its_checksum_matches_then_cached(tmp_path, monkeypatch):
    cached_path = tmp_path / "weights"
    download_results = [ConnectionError(), b"corrupt", b"valid"]

    def download_file(*_, **__):
        if isinstance(result := download_results.pop(0), Exception):
            raise result
        cached_path.write_bytes(result)
        return str(cached_path)

    def find_cached_file(*_, **__):
        return str(cached_path) if cached_path.exists() else None

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_file)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", find_cached_file)
    digest = hashlib.sha256(b"valid").hexdigest()
    source = BackboneSource(
        repo="a/b", revision="1", sha256=digest, file="backbone.safetensors", prefix=""
    )
    for expected_message in ("Check the network", "checksum"):
        with pytest.raises(GemzslError, match=expected_message):
            fetch_backbone(source)
    for _ in range(2):  # The second call must use the cache: `download_results` is then empty.
        content, version = fetch_backbone(source)
        assert (content, version.path) == (b"valid", cached_path)
