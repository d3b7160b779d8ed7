"""Converts exceptions to JSON error responses with a stable `code` and a `detail`."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Self

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Receive, Scope, Send

from gemzsl.errors import ErrorCode, GemzslError, build_out_of_memory_error

ERROR_CODE_SCOPE_KEY = "gemzsl.error_code"
_CLIENT_CLOSED_STATUS = 499  # nginx's convention.
_MAX_VALIDATION_ERRORS = 5


class ErrorBody(BaseModel):
    """An error: a stable `code` for programs, and a `detail` with the cause and the remedy."""

    code: str
    detail: str


class ErrorResponse(JSONResponse):
    """A response with an `ErrorBody`. It stores its code in the ASGI scope for telemetry."""

    def __init__(
        self, status: int, code: str, detail: str, headers: Mapping[str, str] | None = None
    ) -> None:
        retry_header = {"Retry-After": "1"} if status == HTTPStatus.SERVICE_UNAVAILABLE else {}
        # `detail` can quote input with lone surrogates, which UTF-8 cannot encode.
        body = {"code": code, "detail": detail.encode(errors="backslashreplace").decode()}
        super().__init__(body, status, {**retry_header, **(headers or {})})
        self._code = code

    @classmethod
    def from_error(cls, error: GemzslError) -> Self:
        """Create the response for `error`."""
        return cls(error.status, error.code, error.detail)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope[ERROR_CODE_SCOPE_KEY] = self._code
        await super().__call__(scope, receive, send)


def add_exception_handlers(app: FastAPI) -> None:
    """Register handlers that convert every exception to an `ErrorResponse`."""

    @app.exception_handler(GemzslError)
    async def handle_gemzsl_error(_request: Request, error: GemzslError) -> JSONResponse:
        return ErrorResponse.from_error(error)

    @app.exception_handler(RequestValidationError)
    async def handle_invalid_option(_: Request, error: RequestValidationError) -> JSONResponse:
        causes = error.errors()[:_MAX_VALIDATION_ERRORS]
        messages = (f"{'.'.join(map(str, cause['loc'][1:]))}: {cause['msg']}." for cause in causes)
        return ErrorResponse(422, ErrorCode.INVALID_OPTION, " ".join(messages))

    @app.exception_handler(HTTPException)
    async def handle_http_exception(_request: Request, error: HTTPException) -> JSONResponse:
        code = HTTPStatus(error.status_code).name.lower()
        detail = f"{error.detail.rstrip('.')}. See /docs for the endpoints."
        return ErrorResponse(error.status_code, code, detail, error.headers)

    @app.exception_handler(ClientDisconnect)
    async def handle_disconnect(_request: Request, _error: ClientDisconnect) -> JSONResponse:
        return ErrorResponse(_CLIENT_CLOSED_STATUS, ErrorCode.CLIENT_CLOSED, "Client disconnected.")

    @app.exception_handler(MemoryError)
    async def handle_memory_error(_request: Request, _error: MemoryError) -> JSONResponse:
        return ErrorResponse.from_error(build_out_of_memory_error())

    @app.exception_handler(Exception)
    async def handle_unexpected_error(_request: Request, _error: Exception) -> JSONResponse:
        detail = "Internal server error. Search the server log for this response's X-Request-ID."
        return ErrorResponse(500, ErrorCode.INTERNAL_ERROR, detail)
