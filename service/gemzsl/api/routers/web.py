"""Serves the web page at `/` and its static files under `/page/`."""

import mimetypes
from pathlib import Path

from fastapi import FastAPI, Request, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

_WEB_DIRECTORY = Path(__file__).parents[2] / "web"
_CSP_DIRECTIVES = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' blob:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
)
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "; ".join(_CSP_DIRECTIVES),
    "X-Content-Type-Options": "nosniff",
    # Browsers revalidate every file, so an upgrade never mixes old and new versions.
    "Cache-Control": "no-cache",
}


class _StaticFilesWithHeaders(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_RESPONSE_HEADERS)
        return response


def add_web_routes(app: FastAPI) -> None:
    """Add the routes of the web page to `app`."""
    # The Windows registry can map .js to text/plain, which browsers do not execute.
    mimetypes.add_type("text/javascript", ".js")
    static_files = _StaticFilesWithHeaders(directory=_WEB_DIRECTORY)

    async def get_index_page(request: Request) -> Response:
        return await static_files.get_response("index.html", request.scope)

    app.add_api_route("/", get_index_page, methods=["GET", "HEAD"], include_in_schema=False)
    app.mount("/page", static_files)
