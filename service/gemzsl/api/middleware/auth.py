"""Access control: requires the API key or, if there is none, a direct local request."""

import re
import secrets

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from gemzsl.api.exception_handlers import ErrorResponse
from gemzsl.config import is_loopback
from gemzsl.errors import ErrorCode

PROBE_PATHS = ("/health/live", "/health/ready")
MONITORING_PATHS = (*PROBE_PATHS, "/metrics")
ASSETS_PATH = "/assets"
_PUBLIC_PATHS = (*PROBE_PATHS, "/", "/docs", "/openapi.json")
_PUBLIC_PATH_PREFIXES = (f"{ASSETS_PATH}/", "/page/")
_PROXY_HEADER_PREFIXES = ("forwarded", "via", "x-real-ip", "x-forwarded-")
_HOST_PATTERN = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")


class AuthMiddleware:
    """Rejects an unauthorized request before its body is read."""

    def __init__(self, app: ASGIApp, api_key: str | None) -> None:
        self._app = app
        self._api_key = api_key.encode() if api_key else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            rejection = None
        elif self._api_key:
            rejection = _check_api_key(scope["path"], Headers(scope=scope), self._api_key)
        else:
            rejection = _check_local_request(Headers(scope=scope))
        await (rejection or self._app)(scope, receive, send)


def _check_api_key(path: str, headers: Headers, api_key: bytes) -> ErrorResponse | None:
    """Return a 401 response unless `path` is public or the bearer token equals `api_key`."""
    if path in _PUBLIC_PATHS or path.startswith(_PUBLIC_PATH_PREFIXES):
        return None
    scheme, _, token = headers.get("authorization", "").partition(" ")
    provided_key = token.strip().encode("latin-1")
    if scheme.lower() == "bearer" and secrets.compare_digest(provided_key, api_key):
        return None
    detail = "Missing or invalid API key. Send `Authorization: Bearer KEY`; see `gemzsl key`."
    return ErrorResponse(401, ErrorCode.UNAUTHORIZED, detail, {"WWW-Authenticate": "Bearer"})


def _check_local_request(headers: Headers) -> ErrorResponse | None:
    """Return a 403 response for a non-loopback `Host`, a proxy header or a foreign `Origin`."""
    host = headers.get("host", "")
    match = _HOST_PATTERN.fullmatch(host)
    if not (match and is_loopback(match["ipv6"] or match["name"])):
        code, cause = ErrorCode.FOREIGN_HOST, "The Host header is not a loopback address"
    elif any(name.startswith(_PROXY_HEADER_PREFIXES) for name in headers):
        code, cause = ErrorCode.FORWARDED_REQUEST, "The request was forwarded by a proxy"
    elif headers.get("origin", f"http://{host}").lower() != f"http://{host}".lower():
        code, cause = ErrorCode.FOREIGN_ORIGIN, "The Origin header does not match the Host header"
    else:
        return None
    detail = f"{cause}. To allow such requests, start the server with GEMZSL_API_KEY set."
    return ErrorResponse(403, code, detail)
