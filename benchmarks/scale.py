"""Measures how the service scales with the number of classes and of requests."""

from collections import defaultdict
from statistics import median

from benchmarks.client import Client
from benchmarks.config import BenchmarkConfig
from benchmarks.latency import generate_classes_json
from benchmarks.tables import print_table
from benchmarks.timing import measure_median_ms, run_load_test

_ROUND_COUNT = 3
_SOAK_REQUEST_COUNT = 20_000


def measure_scaling(config: BenchmarkConfig) -> None:
    """Compare the throughput with 200 classes, with 10,000 classes, and of `gemzsl classify`.

    The two servers alternate, so that drift in the machine's speed affects both.
    """
    small_state, large_state = config.create_state(), config.create_state()
    with config.run_server(large_state) as server, Client(server.port) as client:
        client.send_request("POST", "/classes", generate_classes_json(config, 9_950))
    states = {"Server, 200 classes": small_state, "Server, 10,000 registered classes": large_state}
    throughputs, startup_seconds = defaultdict(list), defaultdict(list)
    for label, state in list(states.items()) * _ROUND_COUNT:
        with config.run_server(state) as server:
            load = run_load_test(server.port, config.small_jpegs, config.duration_seconds)
        throughputs[label].append(load.throughput)
        startup_seconds[label].append(server.startup_seconds)
    results = [
        (label, median(throughputs[label]), f"{median(startup_seconds[label]):.1f}")
        for label in states
    ]

    image_directory, image_count = config.temporary_directory / "images", len(config.image_paths)
    image_directory.mkdir()
    for index, path in enumerate(config.image_paths):
        (image_directory / f"{index}.jpg").symlink_to(path.resolve())
    output_path = config.temporary_directory / "results.csv"
    options = "--output", output_path, "--state", small_state, "--device", config.device
    cli_ms = measure_median_ms(lambda: config.run_command("classify", image_directory, *options), 1)
    cli_label = f"`gemzsl classify`, {image_count:,} images, including startup"
    results.append((cli_label, 1000 * image_count / cli_ms, ""))

    _, reference_throughput, _ = results[0]
    rows = [
        [label, f"{throughput:.1f}", f"{throughput / reference_throughput:.2f}", startup]
        for label, throughput, startup in results
    ]
    print_table("Scale", ["Workload", "Images/s", "Ratio", "Startup, s"], rows)


def run_soak_test(config: BenchmarkConfig) -> None:
    """Sample the server's memory over at least 20,000 requests."""
    rows, request_count = [], 0
    with config.run_server() as server:
        while request_count < _SOAK_REQUEST_COUNT:
            load = run_load_test(server.port, config.small_jpegs, 2 * config.duration_seconds)
            request_count += load.request_count
            rows.append([f"{request_count:,}", f"{server.measure_memory_mb():.0f}"])
    print_table("Memory", ["Requests", "Resident MB"], rows)
