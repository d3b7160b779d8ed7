"""Compares the shipped models' speed and memory, with a DINOv2-B backbone as the reference."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.compare_baselines import export_timm_model
from benchmarks.config import BenchmarkConfig
from benchmarks.tables import print_table
from benchmarks.timing import measure_median_ms, run_load_test
from gemzsl._internal.system import get_cpu_count
from gemzsl.inference.backends.onnx import open_session

_BACKBONE, _IMAGE_SIZE = "vit_base_patch14_reg4_dinov2", 448


def compare_shipped_models(config: BenchmarkConfig) -> None:
    """Time each model's complete requests, and the backbone's graph alone on all CPUs."""
    graph = export_timm_model(config, _BACKBONE, _IMAGE_SIZE, img_size=_IMAGE_SIZE)
    weights_path = Path(f"{graph}.data")
    weights = {weights_path.name: weights_path.read_bytes()}
    session = open_session(graph.read_bytes(), weights, cuda=False, threads=get_cpu_count())
    inputs = {session.get_inputs()[0].name: np.zeros((1, 3, _IMAGE_SIZE, _IMAGE_SIZE), np.float32)}
    backbone_ms = measure_median_ms(partial(session.run, None, inputs), repeat_count=5)
    rows = [[f"DINOv2-B backbone at {_IMAGE_SIZE} px", "", f"{backbone_ms:.0f}", "1.00", "", ""]]
    for model in ("birds", "birds-large"):
        with replace(config, model=model).run_server() as server:
            run_load = partial(run_load_test, server.port, config.small_jpegs)
            throughput = run_load(config.duration_seconds).throughput
            latency_ms = run_load(config.duration_seconds, client_count=1).median_ms
            memory_mb = server.measure_memory_mb()
        row = [model, f"{throughput:.1f}", f"{latency_ms:.0f}", f"{latency_ms / backbone_ms:.2f}"]
        rows.append([*row, f"{memory_mb:.0f}", f"{server.startup_seconds:.1f}"])
    headers = ["Model", "Images/s", "Latency, ms", "Relative latency", "MB", "Startup, s"]
    print_table("The shipped models", headers, rows)
