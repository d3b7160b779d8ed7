"""Adds the `X-Request-ID` and `Server-Timing` headers, and records access logs and metrics.

The request ID is the only client input that is logged, because paths and queries contain class
names and image IDs.
"""

import logging
import random
import re
import traceback
from collections.abc import Iterable
from http import HTTPStatus
from time import perf_counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from gemzsl._internal.timing import Stage, stage_timings
from gemzsl.api.exception_handlers import ERROR_CODE_SCOPE_KEY
from gemzsl.api.middleware.auth import MONITORING_PATHS
from gemzsl.api.monitoring.log_config import current_request_id
from gemzsl.api.monitoring.metrics import Metrics
from gemzsl.errors import ErrorCode

logger = logging.getLogger(__name__)

type _Timings = list[tuple[Stage, float]]

_KNOWN_METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE")
_REQUEST_ID_PATTERN = re.compile(rb"[\w.-]{1,64}")


class TelemetryMiddleware:
    """Times, logs and counts requests. It is the outermost layer, so it also sees rejections."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start_time, status, request_id = perf_counter(), 0, get_request_id(scope["headers"])
        timings: _Timings = []
        current_request_id.set(request_id.decode())
        stage_timings.set(timings)

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                server_timing = _format_server_timing(timings, perf_counter() - start_time)
                extra_headers = (b"x-request-id", request_id), (b"server-timing", server_timing)
                message["headers"] = [*message.get("headers", ()), *extra_headers]
            await send(message)

        try:
            await self._app(scope, receive, send_with_headers)
        except Exception as error:
            # The 500 response is already sent. Omit the message, which may quote the request.
            fields = {"traceback": "".join(traceback.format_tb(error.__traceback__))}
            logger.error("Unexpected %s.", type(error).__name__, extra={"fields": fields})
        finally:
            self._record_request(scope, status, perf_counter() - start_time, timings)

    def _record_request(self, scope: Scope, status: int, seconds: float, timings: _Timings) -> None:
        method = scope["method"] if scope["method"] in _KNOWN_METHODS else "other"
        route = getattr(scope.get("route"), "path_format", "none")
        self._metrics.requests.labels(method, route, status).inc()
        if error_code := scope.get(ERROR_CODE_SCOPE_KEY):
            self._metrics.errors.labels(error_code).inc()
        # Rejections would skew the latency histograms, and `ConcurrencyLimiter` logs their total.
        if error_code == ErrorCode.OVERLOADED:
            return
        self._metrics.request_seconds.labels(route).observe(seconds)
        for stage, stage_seconds in timings:
            self._metrics.stage_seconds[stage].observe(stage_seconds)
        level = logging.WARNING if status >= HTTPStatus.INTERNAL_SERVER_ERROR else logging.INFO
        if (error_code or route not in MONITORING_PATHS) and logger.isEnabledFor(level):
            fields = {
                "method": method,
                "route": route,
                "status": status,
                "code": error_code,
                "ms": round(1000 * seconds, 1),
                "stages": _sum_milliseconds_by_stage(timings) or None,
            }
            logger.log(level, "%s %s %d", method, route, status, extra={"fields": fields})


def get_request_id(headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    """Return the `X-Request-ID` header if it is valid, and otherwise a random ID."""
    request_id = next((value for name, value in headers if name == b"x-request-id"), b"")
    is_valid = _REQUEST_ID_PATTERN.fullmatch(request_id)
    return request_id if is_valid else b"%016x" % random.getrandbits(64)


def _sum_milliseconds_by_stage(timings: _Timings) -> dict[str, float]:
    totals: dict[str, float] = {}
    for stage, seconds in timings:
        totals[stage] = totals.get(stage, 0) + 1000 * seconds
    return {stage: round(total, 2) for stage, total in totals.items()}


def _format_server_timing(timings: _Timings, total_seconds: float) -> bytes:
    entries = (f"{stage};dur={ms}" for stage, ms in _sum_milliseconds_by_stage(timings).items())
    return ", ".join([*entries, f"total;dur={1000 * total_seconds:.2f}"]).encode()
