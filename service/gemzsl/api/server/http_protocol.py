"""Extends uvicorn's HTTP/1.1 protocol with the limits that ASGI middleware cannot enforce.

This module depends on uvicorn's internals, so pyproject.toml pins uvicorn's minor version.
"""

import asyncio
from http import HTTPStatus
from types import SimpleNamespace
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from gemzsl.api.exception_handlers import ErrorResponse
from gemzsl.api.middleware.telemetry import get_request_id
from gemzsl.config import MAX_HEADER_BYTES, MAX_URL_BYTES
from gemzsl.errors import ErrorCode


class HttpProtocol(HttpToolsProtocol):
    """One HTTP connection, with these additions to uvicorn's behavior.

    - A header size limit, and JSON error responses to malformed requests.
    - An idle timeout that also applies before the first request, and that incomplete headers do
      not reset.
    - A lingering close, so that a client that is still sending receives an early response.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.url = b""
        self._idle_timer: asyncio.TimerHandle | None = None
        self._header_byte_count: int | None = None  # None unless headers are being received.
        self._is_lingering = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_idle_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._cancel_idle_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes | memoryview) -> None:
        if self._is_lingering:
            return
        super().data_received(data)
        if self._header_byte_count is not None:
            self._header_byte_count += len(data)
            if self._header_byte_count > MAX_HEADER_BYTES:
                self.send_400_response("")
        if self._is_idle():
            self._start_idle_timer()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._header_byte_count = 0

    def on_headers_complete(self) -> None:
        self._header_byte_count = None
        self._cancel_idle_timer()
        super().on_headers_complete()
        # uvicorn closes the transport right after the response. Intercept that call.
        write, is_closing = self.transport.write, self.transport.is_closing
        proxy = SimpleNamespace(write=write, is_closing=is_closing, close=self._close_or_linger)
        self.cycle.transport = cast(asyncio.Transport, proxy)

    def send_400_response(self, msg: str) -> None:
        """Respond to an oversized or malformed request in JSON, and close the connection."""
        if len(self.url) > MAX_URL_BYTES or (self._header_byte_count or 0) > MAX_HEADER_BYTES:
            detail = (
                f"The URL exceeds {MAX_URL_BYTES:,} bytes or the headers {MAX_HEADER_BYTES:,} "
                "bytes. To select many classes, use `list` instead of `classes`."
            )
            response = ErrorResponse(413, ErrorCode.HEAD_TOO_LARGE, detail)
        else:
            detail = "The request is not valid HTTP/1.1. Use http://, not https://."
            response = ErrorResponse(400, ErrorCode.INVALID_HTTP, detail)
        self._header_byte_count = None
        if self._is_idle() or not self.cycle.response_started:
            self._respond_and_close(response)
        if not self._is_idle():  # The request in progress can no longer get its response.
            self.cycle.disconnected = True
            self.transport.close()

    def _is_idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def _respond_and_close(self, response: ErrorResponse) -> None:
        status = HTTPStatus(response.status_code)
        lines = [
            b"HTTP/1.1 %d %s" % (status, status.phrase.encode()),
            *map(b": ".join, response.raw_headers),
            b"x-request-id: " + get_request_id(self.headers or ()),
            b"connection: close",
        ]
        self.transport.write(b"\r\n".join([*lines, b"", response.body]))
        self._start_lingering_close()

    def _close_or_linger(self) -> None:
        if self.cycle.response_complete and self.cycle.more_body:
            self._start_lingering_close()
        else:
            self.transport.close()

    def _start_lingering_close(self) -> None:
        """Half-close, and discard input until the client closes or the idle timeout expires.

        Closing with unread input sends a TCP reset, which can make the client lose the response.
        """
        self._is_lingering = True
        self.transport.write_eof()
        self._start_idle_timer()

    def _start_idle_timer(self) -> None:
        if self._idle_timer is None:
            self._idle_timer = self.loop.call_later(self.timeout_keep_alive, self.transport.close)

    def _cancel_idle_timer(self) -> None:
        if self._idle_timer is not None:
            self._idle_timer.cancel()
            self._idle_timer = None
