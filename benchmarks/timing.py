"""Measures a server's throughput under a closed-loop load, and the latency of single calls."""

import statistics
import time
import timeit
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain

import numpy as np

from benchmarks.client import Client
from benchmarks.images import create_jpeg_source

CLIENT_COUNT = 8
_MAX_WARMUP_SECONDS = 2


@dataclass(frozen=True)
class LoadResult:
    """The statistics of one load test. Only `request_count` includes the warm-up."""

    throughput: float  # images per second
    median_ms: float
    p99_ms: float
    request_count: int


def run_load_test(
    port: int, jpegs: Sequence[bytes], seconds: float, client_count: int = CLIENT_COUNT
) -> LoadResult:
    """Post `jpegs` to `/classify` for `seconds` after a warm-up, one request per client at once."""
    get_next_jpeg = create_jpeg_source(jpegs)
    start_time = time.perf_counter() + min(seconds / 5, _MAX_WARMUP_SECONDS)

    def run_client(_: int) -> list[tuple[float, float]]:
        intervals = []
        with Client(port) as client:
            while (sent_at := time.perf_counter()) < start_time + seconds:
                client.classify_image(get_next_jpeg())
                intervals.append((sent_at, time.perf_counter()))
        return intervals

    with ThreadPoolExecutor(client_count) as pool:
        intervals = chain.from_iterable(pool.map(run_client, range(client_count)))
        sent_at, finished_at = np.array(list(intervals)).T
    is_measured = finished_at >= start_time
    median_ms, p99_ms = np.percentile(1000 * (finished_at - sent_at)[is_measured], [50, 99])
    # The measured window starts at the last response of the warm-up.
    window_seconds = finished_at.max() - finished_at[~is_measured].max(initial=sent_at.min())
    return LoadResult(is_measured.sum() / window_seconds, median_ms, p99_ms, len(sent_at))


def measure_median_ms(function: Callable[[], object], repeat_count: int) -> float:
    """Return the median duration of `repeat_count` calls of `function`, in milliseconds."""
    # `timeit` disables garbage collection unless the setup enables it.
    seconds = timeit.repeat(function, "gc.enable()", repeat=repeat_count, number=1)
    return 1000 * statistics.median(seconds)
