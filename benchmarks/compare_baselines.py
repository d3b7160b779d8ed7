"""Compares gemzsl's throughput and latency with LitServe's, on the same CPUs and images."""

import itertools
import sys
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

import timm
import torch

from benchmarks.config import BenchmarkConfig
from benchmarks.servers import Server, run_server
from benchmarks.tables import print_table
from benchmarks.timing import CLIENT_COUNT, LoadResult, run_load_test
from gemzsl._internal.system import get_cpu_count
from gemzsl.artifacts.filenames import get_onnx_filename

_DINOV2_SMALL = "vit_small_patch14_reg4_dinov2.lvd142m"
_HEADERS = ["Server", "Settings", "Images/s", "Median ms", "p99 ms", "MB", "gemzsl's speedup"]


class _Workload(StrEnum):
    SMALL_IMAGES = f"500-pixel JPEGs, {CLIENT_COUNT} clients"
    LARGE_IMAGES = f"12-megapixel JPEGs, {CLIENT_COUNT} clients"
    ONE_CLIENT = "One client"


class _Measurement(NamedTuple):
    load: LoadResult
    memory_mb: float
    settings: str


type _Results = dict[_Workload, _Measurement]


def compare_baselines(config: BenchmarkConfig) -> None:
    """Print one table per workload, with each baseline at its fastest settings for it."""
    dinov2 = export_timm_model(config, _DINOV2_SMALL, 224, pretrained=True, img_size=224)
    resnet = export_timm_model(config, "resnet101", 448, pretrained=False)
    export_directory = config.temporary_directory / "export"
    config.run_command("export", "--overwrite", "--output", export_directory)
    graph_name = get_onnx_filename("image", "fp16" if config.device == "cuda" else "int8")
    with config.run_server() as server:
        gemzsl_results = _run_workloads(config, server, _Workload, "defaults")
    results = {"gemzsl": gemzsl_results}
    for name, graph, workloads, options in (
        ("DINOv2-S at 224 px", dinov2, list(_Workload), []),
        ("DINOv2-S, reduced-size decoding", dinov2, [_Workload.LARGE_IMAGES], ["--draft"]),
        ("gemzsl's graph and decoder", export_directory / graph_name, list(_Workload), []),
        ("ResNet-101 at 448 px", resnet, [_Workload.SMALL_IMAGES], []),
    ):
        results[f"LitServe, {name}"] = _tune_baseline(config, graph, workloads, options)
    for workload in _Workload:
        rows, gemzsl_load = [], gemzsl_results[workload].load
        for name, measurements in results.items():
            if workload in measurements:
                load, memory_mb, settings = measurements[workload]
                if workload is _Workload.ONE_CLIENT:
                    speedup = load.median_ms / gemzsl_load.median_ms
                else:
                    speedup = gemzsl_load.throughput / load.throughput
                cells = [f"{value:.0f}" for value in (load.median_ms, load.p99_ms, memory_mb)]
                rows.append([name, settings, f"{load.throughput:.1f}", *cells, f"{speedup:.2f}x"])
        print_table(workload, _HEADERS, rows)


def _run_workloads(
    config: BenchmarkConfig, server: Server, workloads: Iterable[_Workload], settings: str
) -> _Results:
    results = {}
    for workload in workloads:
        jpegs = config.large_jpegs if workload is _Workload.LARGE_IMAGES else config.small_jpegs
        client_count = 1 if workload is _Workload.ONE_CLIENT else CLIENT_COUNT
        load = run_load_test(server.port, jpegs, config.duration_seconds, client_count)
        results[workload] = _Measurement(load, server.measure_memory_mb(), settings)
        print(f"{workload}; {settings}: {load.throughput:.1f} images/s", file=sys.stderr)
    return results


def _tune_baseline(
    config: BenchmarkConfig, graph: Path, workloads: list[_Workload], options: list[str]
) -> _Results:
    """Search a grid of worker counts, thread counts and batch sizes for the highest throughput."""
    if config.device == "cpu":
        layouts, batch_sizes = sorted({(get_cpu_count(), 1), (1, get_cpu_count())}), [1, 4]
    else:
        layouts, batch_sizes = [(1, 1), (2, 1), (4, 1), (8, 1)], [1, 4, 8]
    command = ["benchmarks.litserve_baseline", str(graph), f"--device={config.device}", *options]
    runs = []
    for (workers, threads), batch_size in itertools.product(layouts, batch_sizes):
        grid_options = [f"--workers={workers}", f"--threads={threads}", f"--batch={batch_size}"]
        with run_server(command + grid_options, "/health") as server:
            settings = f"{workers} x {threads} threads, batch {batch_size}"
            runs.append(_run_workloads(config, server, workloads, settings))
    return {
        workload: max((run[workload] for run in runs), key=lambda result: result.load.throughput)
        for workload in workloads
    }


def export_timm_model(config: BenchmarkConfig, name: str, image_size: int, **options: Any) -> Path:
    """Export a timm model to ONNX in fp32. `options` are passed to `timm.create_model`.

    The 200-class head is untrained, which does not affect its speed.
    """
    model = timm.create_model(name, num_classes=200, **options).eval()
    path = config.temporary_directory / f"{name}.onnx"
    inputs = (torch.zeros(2, 3, image_size, image_size),)
    torch.onnx.export(model, inputs, path, dynamic_shapes=[{0: "batch"}], verbose=False)
    return path
