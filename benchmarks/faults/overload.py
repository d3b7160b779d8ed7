"""Sends requests at ten times the server's peak throughput."""

import time
from collections.abc import Iterator, Sequence
from http import HTTPStatus

import numpy as np

from benchmarks.faults.context import FaultResult, FaultTestContext
from benchmarks.faults.load_generator import RequestRecord, build_request, generate_load
from benchmarks.servers import run_gemzsl_server

_HEALTH_PATHS = ("/health/live", "/health/ready")
_OVERLOAD_FACTOR = 10
_SATURATING_CONCURRENCY = 32
_WARMUP_SECONDS = 1
_MIN_THROUGHPUT_FRACTION = 0.9
_MAX_LATENCY_SECONDS = 1  # of a 503 response or a health probe


def run_overload_test(context: FaultTestContext) -> Iterator[FaultResult]:
    """Compare the throughput under overload with the mean of the peaks before and after it."""
    requests, seconds = context.build_classify_requests(), context.duration_seconds
    probe_requests = [
        build_request("GET", path, b"", "Connection: close") for path in _HEALTH_PATHS
    ]
    with run_gemzsl_server(context.model, context.create_state()) as server:
        initial_peak = _measure_peak_throughput(server.port, requests, seconds / 6)
        with (
            generate_load(server.port, requests, rate=_OVERLOAD_FACTOR * initial_peak) as records,
            generate_load(server.port, probe_requests, rate=4) as probes,
        ):
            throughput = _measure_throughput(records, seconds)
            memory_mb = server.measure_memory_mb()
        peak = (initial_peak + _measure_peak_throughput(server.port, requests, seconds / 6)) / 2
    offered_rate = len(records) / (max(records).sent_at - min(records).sent_at)
    error_latencies = [record.latency for record in records if record.status != HTTPStatus.OK]
    unexpected_count = sum(record.status not in (200, 503) for record in records)
    max_probe_latency = max(probe.latency for probe in probes)
    failed_probe_count = sum(probe.status != HTTPStatus.OK for probe in probes)
    yield FaultResult(
        f"{offered_rate / peak:.1f} times the peak load for {seconds:g} s",
        f"{throughput / peak:.0%} of the peak throughput ({throughput:.0f} of {peak:.0f} images/s) "
        f"in {memory_mb:.0f} MB; {len(error_latencies) - unexpected_count:,} responses with 503, "
        f"p99 {1000 * np.percentile(error_latencies, 99):.0f} ms; {unexpected_count} other errors; "
        f"max probe latency {1000 * max_probe_latency:.0f} ms, {failed_probe_count} probes failed",
        passed=throughput >= _MIN_THROUGHPUT_FRACTION * peak
        and max(*error_latencies, max_probe_latency) < _MAX_LATENCY_SECONDS
        and not (unexpected_count or failed_probe_count),
    )


def _measure_peak_throughput(port: int, requests: Sequence[bytes], seconds: float) -> float:
    with generate_load(port, requests, concurrency=_SATURATING_CONCURRENCY) as records:
        return _measure_throughput(records, seconds)


def _measure_throughput(records: list[RequestRecord], seconds: float) -> float:
    """Wait for `seconds` after a warm-up while `records` grows. Return the successes per second."""
    time.sleep(_WARMUP_SECONDS)
    start = time.perf_counter()
    time.sleep(seconds)
    successes = (record for record in records.copy() if record.status == HTTPStatus.OK)
    return sum(start < record.finished_at <= start + seconds for record in successes) / seconds
