"""The state that all routes share, and the FastAPI dependency that provides it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import copy_context
from typing import Annotated

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from gemzsl._internal.timing import time_stage
from gemzsl.api.middleware.limits import ConcurrencyLimiter
from gemzsl.api.monitoring.metrics import Metrics
from gemzsl.api.monitoring.readiness import ReadinessCheck
from gemzsl.recognizer import Recognizer

_LARGE_BODY_BYTES = 2**20


class AppState:
    """The recognizer with its metrics, concurrency limiter, readiness check and thread pool.

    Inference has a dedicated thread pool, so that it cannot delay probes or registry requests.
    """

    def __init__(self, recognizer: Recognizer, max_concurrent_requests: int) -> None:
        self.recognizer = recognizer
        self.metrics = Metrics(recognizer, lambda: self._queued_task_count)
        self.limiter = ConcurrencyLimiter(max_concurrent_requests, self.metrics)
        self.readiness = ReadinessCheck(recognizer, self.metrics.ready)
        self.thread_count = recognizer.get_runtime_info().concurrency
        self._inference_semaphore = asyncio.Semaphore(self.thread_count)
        self._inference_executor = ThreadPoolExecutor(self.thread_count, "gemzsl-inference")
        self._queued_task_count = 0
        self._large_write_lock = asyncio.Lock()

    async def run_inference[T](
        self, request: Request, task: Callable[[], T], *, was_queued: bool = False
    ) -> T:
        """Run `task` in the inference thread pool and return its result.

        Raise `ClientDisconnect` instead if the client disconnected while the task was queued,
        either here or, as `was_queued` indicates, in the caller.
        """
        was_queued = was_queued or self._inference_semaphore.locked()
        self._queued_task_count += 1
        try:
            with time_stage("queue"):
                await self._inference_semaphore.acquire()
        finally:
            self._queued_task_count -= 1
        try:
            if was_queued and await request.is_disconnected():
                raise ClientDisconnect
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._inference_executor, copy_context().run, task)
        finally:
            self._inference_semaphore.release()

    async def run_write[T](self, body: bytes, task: Callable[[], T]) -> T:
        """Run `task`, which modifies classes or lists, in FastAPI's thread pool.

        Tasks with a large `body` run one at a time, because parsing multiplies its memory use.
        """
        async with self._large_write_lock if len(body) > _LARGE_BODY_BYTES else nullcontext():
            return await run_in_threadpool(task)

    def close(self) -> None:
        """Shut down the thread pools, waiting for the running inference tasks."""
        self.readiness.close()
        self._inference_executor.shutdown()


async def _get_app_state(request: Request) -> AppState:
    app_state: AppState = request.app.state.app_state
    return app_state


AppStateDep = Annotated[AppState, Depends(_get_app_state)]
