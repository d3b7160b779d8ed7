"""Dynamic batching of concurrent requests."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager

_MAX_BATCH_DELAY_SECONDS = 0.06
_MAX_ARRIVAL_GAP_SECONDS = 0.003


class DecodeLimiter:
    """Limits concurrent image decodes to `cpu_count`, and tells the batcher how many are due."""

    def __init__(self, cpu_count: int) -> None:
        self.pending_count = 0  # Decodes that are running or waiting for a slot.
        self._cpu_count = cpu_count
        self._semaphore = threading.Semaphore(cpu_count)
        self._lock = threading.Lock()

    @property
    def is_saturated(self) -> bool:
        """Whether every CPU is decoding."""
        return self.pending_count >= self._cpu_count

    @contextmanager
    def acquire_slot(self) -> Iterator[None]:
        """Hold one decode slot for the duration of the block."""
        with self._lock:
            self.pending_count += 1
        try:
            with self._semaphore:
                yield
        finally:
            with self._lock:
                self.pending_count -= 1


class DynamicBatcher[Item, Result]:
    """Worker threads that split the queued items into batches and call `run_batch` on each.

    A worker delays a batch to fill it only under load: while every CPU is decoding, or while the
    other workers are busy and items keep arriving. The second argument of `run_batch` is true
    if no other work is pending, so that the batch may use all cores.
    """

    def __init__(
        self,
        run_batch: Callable[[Sequence[Item], bool], Sequence[Result]],
        *,
        worker_count: int,
        max_batch_size: int,
        cpu_count: int,
    ) -> None:
        self.on_batch: Callable[[int], None] = lambda _batch_size: None
        self._run_batch = run_batch
        self._max_batch_size = max_batch_size
        self._decode_limiter = DecodeLimiter(cpu_count)
        self.acquire_decode_slot = self._decode_limiter.acquire_slot
        self._idle_count = worker_count
        self._queue: deque[tuple[Item, Future[Result]]] = deque()
        self._condition = threading.Condition()
        self._is_closed = False
        self._workers = [
            threading.Thread(target=self._run_worker, name="gemzsl-model", daemon=True)
            for _ in range(worker_count)
        ]
        for worker in self._workers:
            worker.start()

    @property
    def queue_depth(self) -> int:
        """The number of items that no worker has taken."""
        return len(self._queue)

    def submit(self, *items: Item) -> list[Future[Result]]:
        """Queue `items` and return a future for each."""
        futures = [Future[Result]() for _ in items]
        with self._condition:
            if self._is_closed:
                raise RuntimeError("The recognizer is closed.")
            self._queue.extend(zip(items, futures, strict=True))
            self._condition.notify_all()
        return futures

    def close(self) -> None:
        """Process the queued items, then stop the workers."""
        with self._condition:
            self._is_closed = True
            self._condition.notify_all()
        for worker in self._workers:
            worker.join()

    def _run_worker(self) -> None:
        while True:
            with self._condition:
                if not (batch := self._take_batch()):
                    return
                has_other_work = bool(self._queue or self._decode_limiter.pending_count)
                use_all_cores = not has_other_work and self._idle_count == len(self._workers)
                self._idle_count -= 1
            self.on_batch(len(batch))
            outcomes = self._run_isolating_errors([item for item, _ in batch], use_all_cores)
            with self._condition:
                self._idle_count += 1
            for (_, future), outcome in zip(batch, outcomes, strict=True):
                if isinstance(outcome, Exception):
                    future.set_exception(outcome)
                else:
                    future.set_result(outcome)

    def _take_batch(self) -> list[tuple[Item, Future[Result]]]:
        """Dequeue this worker's share of the items. It is empty only after `close`."""

        def is_ready() -> bool:
            return bool(self._queue or self._is_closed)

        # Another worker may take the items while this one waits for more.
        while self._condition.wait_for(is_ready):
            self._wait_for_full_batch()
            if is_ready():
                break
        worker_count = 1 if self._decode_limiter.is_saturated else self._idle_count
        batch_size = min(math.ceil(len(self._queue) / worker_count), self._max_batch_size)
        return [self._queue.popleft() for _ in range(batch_size)]

    def _wait_for_full_batch(self) -> None:
        """Wait for more items, as long as waiting leaves no CPU idle."""
        deadline = time.monotonic() + _MAX_BATCH_DELAY_SECONDS
        while 0 < (depth := len(self._queue)) < self._max_batch_size:
            is_saturated = self._decode_limiter.is_saturated
            is_last_idle_worker = self._idle_count == 1 and len(self._workers) > 1
            if time.monotonic() >= deadline or not (is_saturated or is_last_idle_worker):
                return
            self._condition.wait(_MAX_ARRIVAL_GAP_SECONDS)
            if len(self._queue) == depth and not is_saturated:
                return

    def _run_isolating_errors(
        self, items: list[Item], use_all_cores: bool
    ) -> Sequence[Result | Exception]:
        """Run a batch. If it raises, retry each item alone, so that only a bad item fails."""
        try:
            return self._run_batch(items, use_all_cores)
        except Exception as error:
            if len(items) == 1:
                return [error]
        return [self._run_isolating_errors([item], use_all_cores)[0] for item in items]
