"""Runs the benchmarks of docs/performance.md, and prints their results as Markdown tables."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.accuracy import measure_accuracy
from benchmarks.compare_baselines import compare_baselines
from benchmarks.config import BenchmarkConfig
from benchmarks.cpu_profile import profile_cpu_time
from benchmarks.latency import measure_latencies
from benchmarks.scale import measure_scaling, run_soak_test
from benchmarks.shipped_models import compare_shipped_models

_BENCHMARKS = {
    "peers": compare_baselines,
    "models": compare_shipped_models,
    "accuracy": measure_accuracy,
    "scale": measure_scaling,
    "calls": measure_latencies,
    "memory": run_soak_test,
    "operators": profile_cpu_time,
}


def main() -> None:
    """Run the selected benchmarks sequentially."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("data", type=Path, help="the directory of the CUB dataset")
    parser.add_argument("--only", nargs="+", choices=_BENCHMARKS, default=list(_BENCHMARKS))
    parser.add_argument("--model", default="birds")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--seconds", type=float, default=10, help="the duration of each load test")
    args = parser.parse_args()
    with TemporaryDirectory() as directory:
        config = BenchmarkConfig(args.data, args.model, args.device, args.seconds, Path(directory))
        for name in args.only:
            _BENCHMARKS[name](config)


main()
