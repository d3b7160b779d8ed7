"""Runs the fault tests of docs/faults.md. Exits with 1 if one fails or cannot run."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import ExitStack

from benchmarks.faults.class_churn import run_class_churn_test
from benchmarks.faults.context import FaultTestContext, MissingProgramError
from benchmarks.faults.memory_limit import run_memory_limit_test
from benchmarks.faults.overload import run_overload_test
from benchmarks.faults.restarts import (
    run_postgres_restart_test,
    run_rolling_restart_test,
    run_sigterm_test,
)
from benchmarks.faults.sigkill import run_sigkill_test
from benchmarks.tables import log_rows, print_table

_TESTS = {
    "kills": run_sigkill_test,
    "overload": run_overload_test,
    "churn": run_class_churn_test,
    "sigterm": run_sigterm_test,
    "postgres": run_postgres_restart_test,
    "rolling": run_rolling_restart_test,
    "memory": run_memory_limit_test,
}
_PASSED, _FAILED = "yes", "**no**"


def _run_tests(context: FaultTestContext, names: list[str]) -> Iterator[list[str]]:
    """Run the named tests sequentially, and yield one table row per result."""
    for name in names:
        try:
            for result in _TESTS[name](context):
                yield [result.scenario, result.summary, _PASSED if result.passed else _FAILED]
        except MissingProgramError as error:
            yield [name, f"Not run: {error} is not installed", _FAILED]


def main() -> None:
    """Run the selected tests, and print their results as a Markdown table."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_TESTS, default=list(_TESTS))
    parser.add_argument("--model", default="birds")
    parser.add_argument("--state", choices=("sqlite", "postgresql"), default="sqlite")
    parser.add_argument("--kills", type=int, default=100, help="the number of SIGKILLs")
    parser.add_argument("--seconds", type=float, default=60, help="the duration of the overload")
    args = parser.parse_args()
    with ExitStack() as stack:
        context = FaultTestContext(stack, args.model, args.state, args.kills, args.seconds)
        rows = list(log_rows(_run_tests(context, args.only)))
    print_table("Faults", ["Scenario", "Result", "Passed"], rows)
    sys.exit(any(status == _FAILED for _, _, status in rows))


main()
