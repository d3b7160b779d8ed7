"""The check behind `/health/ready`."""

import asyncio
import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor

from prometheus_client import Gauge

from gemzsl.errors import ErrorCode, GemzslError, UnavailableError
from gemzsl.recognizer import Recognizer

logger = logging.getLogger(__name__)

_PROBE_TIMEOUT_SECONDS = 0.4
_CHECK_TIMEOUT_SECONDS = 3


class ReadinessCheck:
    """Checks the model and the storage on a dedicated thread.

    A probe waits up to `_PROBE_TIMEOUT_SECONDS` and then uses the previous result, so that a busy
    server stays in the load balancer. A check fails after `_CHECK_TIMEOUT_SECONDS`.
    """

    def __init__(self, recognizer: Recognizer, gauge: Gauge) -> None:
        self.is_draining = False
        self._recognizer = recognizer
        self._executor = ThreadPoolExecutor(1, "gemzsl-readiness")
        self._future: Future[None] | None = None
        self._deadline = 0.0
        self._failure_code: ErrorCode | None = None
        gauge.set_function(lambda: self._get_failure_code() is None)

    async def raise_if_not_ready(self) -> None:
        """Run the check, or join a running one. Raise `UnavailableError` if it fails.

        Probes are unauthenticated, so the cause is logged and the error has only its code.
        """
        if self._future is None or self._future.done():
            self._deadline = time.monotonic() + _CHECK_TIMEOUT_SECONDS
            self._future = self._executor.submit(self._run_check)
        await asyncio.wait([asyncio.wrap_future(self._future)], timeout=_PROBE_TIMEOUT_SECONDS)
        if code := self._get_failure_code():
            raise UnavailableError(code, "The server is not ready. Retry, or use another replica.")

    def close(self) -> None:
        """Shut down the thread without waiting for a running check."""
        self._executor.shutdown(wait=False)

    def _get_failure_code(self) -> ErrorCode | None:
        if self.is_draining:
            return ErrorCode.SHUTTING_DOWN
        is_running = self._future is not None and not self._future.done()
        has_timed_out = is_running and time.monotonic() > self._deadline
        return self._failure_code or (ErrorCode.STATE_UNAVAILABLE if has_timed_out else None)

    def _run_check(self) -> None:
        try:
            self._recognizer.check_health()
        except GemzslError as error:
            if self._failure_code != error.code:
                logger.warning("Not ready: %s", error)
            self._failure_code = error.code
        else:
            if self._failure_code:
                logger.info("Ready again.")
            self._failure_code = None
