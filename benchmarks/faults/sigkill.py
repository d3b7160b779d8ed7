"""Sends SIGKILL to the server at random times during class writes."""

import random
import time
from collections.abc import Iterator
from functools import partial

from benchmarks.faults.class_writer import ClassWriter
from benchmarks.faults.context import FaultResult, FaultTestContext
from benchmarks.faults.load_generator import run_in_background
from benchmarks.servers import run_gemzsl_server

_KILLS_PER_STATE = 20  # A larger state would only make each restart slower.
_WRITER_THREAD_COUNT = 2


def run_sigkill_test(context: FaultTestContext) -> Iterator[FaultResult]:
    """Kill the server `context.kill_count` times, and verify its classes after each restart."""
    rng = random.Random(0)
    acknowledged_count = interrupted_count = lost_count = partial_count = 0
    for first_kill in range(0, context.kill_count, _KILLS_PER_STATE):
        state, writer = context.create_state(), ClassWriter(context.attribute_names[0])
        lost_names: set[str] = set()
        for kills_left in range(min(_KILLS_PER_STATE, context.kill_count - first_kill), -1, -1):
            with run_gemzsl_server(context.model, state) as server:
                missing_names, state_partial_count = writer.verify_writes(server.port)
                lost_names |= missing_names
                if kills_left:
                    tasks = [partial(writer.write_classes, server.port)] * _WRITER_THREAD_COUNT
                    with run_in_background(tasks):
                        time.sleep(rng.uniform(0.02, 0.3))
                        server.process.kill()
        acknowledged_count += len(writer.acknowledged_names)
        interrupted_count += len(writer.failed_writes)
        lost_count += len(lost_names)
        partial_count += state_partial_count
    yield FaultResult(
        f"{context.kill_count} `kill -9` during class writes",
        f"{lost_count} of {acknowledged_count:,} acknowledged classes lost; "
        f"{partial_count} of {interrupted_count} interrupted writes partially applied",
        passed=acknowledged_count > 0 and not lost_count and not partial_count,
    )
