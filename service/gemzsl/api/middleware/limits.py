"""Limits the number of concurrent requests, and the size and transfer rate of their bodies.

Starlette's `RequestBodyLimitMiddleware` is not used, because it responds in plain text.
"""

import asyncio
import logging
import time
from contextvars import Context

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gemzsl.api.exception_handlers import ErrorResponse
from gemzsl.api.middleware.auth import MONITORING_PATHS
from gemzsl.api.monitoring.metrics import Metrics
from gemzsl.config import (
    BODY_READ_TIMEOUT_SECONDS,
    MAX_BODY_BYTES,
    MAX_BYTES_IN_PROGRESS,
    MIN_BYTES_PER_SECOND,
)
from gemzsl.errors import ErrorCode, GemzslError, TooLargeError, UnavailableError

logger = logging.getLogger(__name__)

_REJECTION_LOG_INTERVAL_SECONDS = 5


class _RequestTimeoutError(GemzslError):
    status = 408


class ConcurrencyLimiter:
    """Counts the requests in progress and the body bytes that they have received."""

    def __init__(self, max_concurrent_requests: int, metrics: Metrics) -> None:
        self.request_count = self.byte_count = self._rejection_count = 0
        # Built once, so that a rejection costs little CPU time.
        self.overload_response = ErrorResponse.from_error(_build_overload_error())
        self._max_concurrent_requests = max_concurrent_requests
        metrics.requests_in_progress.set_function(lambda: self.request_count)

    def is_full(self, content_length: int = 0) -> bool:
        """Return whether a new request with `content_length` bytes would exceed a limit."""
        is_at_request_limit = self.request_count >= self._max_concurrent_requests
        return is_at_request_limit or self.byte_count + content_length > MAX_BYTES_IN_PROGRESS

    def record_rejection(self) -> None:
        """Count a rejected request. The log gets one total per interval, not a line for each."""
        if not self._rejection_count:
            # An empty context keeps this request's ID out of the log record.
            asyncio.get_running_loop().call_later(
                _REJECTION_LOG_INTERVAL_SECONDS, self._log_rejections, context=Context()
            )
        self._rejection_count += 1

    def _log_rejections(self) -> None:
        message = "Overloaded: rejected %d requests in %d s."
        logger.warning(message, self._rejection_count, _REJECTION_LOG_INTERVAL_SECONDS)
        self._rejection_count = 0


class RequestLimitMiddleware:
    """Responds with 503 under overload, 413 to a body that is too large and 408 to a slow one.

    Excess requests are rejected instead of queued, which bounds the latency of accepted ones.
    """

    def __init__(self, app: ASGIApp, limiter: ConcurrencyLimiter) -> None:
        self._app = app
        self._limiter = limiter

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in MONITORING_PATHS:
            return await self._app(scope, receive, send)
        limiter = self._limiter
        content_length = int(dict(scope["headers"]).get(b"content-length", 0))
        if content_length > MAX_BODY_BYTES:
            return await ErrorResponse.from_error(_build_body_size_error())(scope, receive, send)
        if limiter.is_full(content_length):
            limiter.record_rejection()
            return await limiter.overload_response(scope, receive, send)
        body_size, has_more_body, start_time = 0, True, time.monotonic()

        async def receive_with_limits() -> Message:
            nonlocal body_size, has_more_body
            if not has_more_body:
                return await receive()
            # The time by which the client lags behind the minimum rate shortens its timeout.
            lag_seconds = max(time.monotonic() - start_time - body_size / MIN_BYTES_PER_SECOND, 0)
            message = await _receive_with_timeout(receive, BODY_READ_TIMEOUT_SECONDS - lag_seconds)
            has_more_body = message.get("more_body", False)
            chunk_size = len(message.get("body", b""))
            body_size += chunk_size
            limiter.byte_count += chunk_size
            if body_size > MAX_BODY_BYTES:
                raise _build_body_size_error()
            if chunk_size and limiter.byte_count > MAX_BYTES_IN_PROGRESS:
                limiter.record_rejection()
                raise _build_overload_error()
            return message

        limiter.request_count += 1
        try:
            await self._app(scope, receive_with_limits, send)
        finally:
            limiter.request_count -= 1
            limiter.byte_count -= body_size


async def _receive_with_timeout(receive: Receive, timeout_seconds: float) -> Message:
    """Return the next ASGI message. Raise `_RequestTimeoutError` after `timeout_seconds`."""
    try:
        async with asyncio.timeout(timeout_seconds):
            return await receive()
    except TimeoutError:
        detail = (
            f"Timed out reading the request body: the idle timeout is {BODY_READ_TIMEOUT_SECONDS} "
            f"s and the minimum rate is {MIN_BYTES_PER_SECOND:,} bytes/s. Retry the request."
        )
        raise _RequestTimeoutError(ErrorCode.REQUEST_TIMEOUT, detail) from None


def _build_body_size_error() -> TooLargeError:
    detail = f"The request body exceeds the limit of {MAX_BODY_BYTES >> 20} MB. Send less data."
    return TooLargeError(ErrorCode.BODY_TOO_LARGE, detail)


def _build_overload_error() -> UnavailableError:
    return UnavailableError(ErrorCode.OVERLOADED, "The server is overloaded. Retry in a second.")
