"""Per-request stage timings. They are recorded only where the server sets `stage_timings`."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import perf_counter
from typing import Literal

Stage = Literal["read", "queue", "classes", "decode", "model", "score", "keep"]

# The current request's finished stages, with their durations in seconds.
stage_timings: ContextVar[list[tuple[Stage, float]] | None] = ContextVar("timings", default=None)


@contextmanager
def time_stage(name: Stage) -> Iterator[None]:
    """Record the duration of the block as the stage `name`."""
    start_time = perf_counter()
    try:
        yield
    finally:
        if (timings := stage_timings.get()) is not None:
            timings.append((name, perf_counter() - start_time))
