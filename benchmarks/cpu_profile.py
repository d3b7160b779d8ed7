"""Breaks down the server's CPU time per request by operator category."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime as ort

from benchmarks.config import BenchmarkConfig
from benchmarks.images import create_jpeg_source
from benchmarks.tables import print_table
from benchmarks.timing import measure_median_ms, run_load_test
from gemzsl.artifacts.filenames import get_onnx_filename
from gemzsl.artifacts.model_directory import ModelDirectory
from gemzsl.images.decode import decode_image
from gemzsl.images.encode import encode_jpeg
from gemzsl.images.preprocess import pad_to_square_batch
from gemzsl.inference.backends.onnx import open_session
from gemzsl.inference.signatures import IMAGE_INPUT_NAMES

_IMAGE_COUNT = 200
_BATCH_SIZE = 4
_OPERATOR_CATEGORIES = {
    "MatMulIntegerToFloat": "Matrix products: the backbone's int8 layers",
    "MultiHeadAttention": "Matrix products: attention, including softmax",
    **dict.fromkeys(
        ("MatMul", "MatMulInteger", "FusedMatMul", "Gemm", "Conv", "FusedConv"),
        "Matrix products: cropping, patch embedding and heads",
    ),
}


def profile_cpu_time(config: BenchmarkConfig) -> None:
    """Measure the CPU time per image under load, and split it by a profile of the int8 graph."""
    model, get_jpeg = ModelDirectory.open(config.model), create_jpeg_source(config.small_jpegs)
    input_size = model.manifest.input_side
    with config.run_server() as server:
        initial_seconds = sum(server.process.cpu_times()[:2])  # user and system time
        load = run_load_test(server.port, config.small_jpegs, config.duration_seconds)
        cpu_seconds = sum(server.process.cpu_times()[:2]) - initial_seconds
    total_ms = 1000 * cpu_seconds / load.request_count

    options = ort.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(config.temporary_directory / "profile")
    graph = model.read_file(get_onnx_filename("image", "int8"))
    weights = model.read_weights()
    session = open_session(graph, weights, cuda=False, options=options)
    for _ in range(_IMAGE_COUNT // _BATCH_SIZE):
        images = [decode_image(get_jpeg(), input_size).image for _ in range(_BATCH_SIZE)]
        inputs = *pad_to_square_batch(images, input_size), np.zeros(_BATCH_SIZE, np.float32)
        session.run(None, dict(zip(IMAGE_INPUT_NAMES, inputs, strict=True)))
    microseconds = Counter[str]()
    for event in json.loads(Path(session.end_profiling()).read_bytes()):
        if event["cat"] == "Node":
            category = _OPERATOR_CATEGORIES.get(event["args"]["op_name"], "Other graph operators")
            microseconds[category] += event["dur"]

    times_ms = {name: microseconds[name] / 1000 / _IMAGE_COUNT for name in sorted(microseconds)}
    times_ms["Decoding, and encoding the cached copy"] = measure_median_ms(
        lambda: encode_jpeg(decode_image(get_jpeg(), input_size).image), _IMAGE_COUNT
    )
    times_ms["Remainder: HTTP, scoring and storage"] = total_ms - sum(times_ms.values())
    rows = [[name, f"{ms:.1f}", f"{ms / total_ms:.0%}"] for name, ms in times_ms.items()]
    print_table("CPU time per image", ["Category", "ms", "Fraction"], rows)
