"""Creates the ASGI application: the FastAPI routes, wrapped in the middleware."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager

from fastapi import Depends, FastAPI
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp

from gemzsl import __version__
from gemzsl.api.dependencies import AppState
from gemzsl.api.exception_handlers import add_exception_handlers
from gemzsl.api.maintenance import run_maintenance_loop
from gemzsl.api.middleware.auth import ASSETS_PATH, AuthMiddleware
from gemzsl.api.middleware.limits import RequestLimitMiddleware
from gemzsl.api.middleware.telemetry import TelemetryMiddleware
from gemzsl.api.openapi import customize_openapi
from gemzsl.api.request_options import merge_request_options
from gemzsl.api.routers import classes, classify, describe, examples, gaze, health, lists, model
from gemzsl.api.routers.web import add_web_routes
from gemzsl.config import ServerSettings


def create_app(app_state: AppState, settings: ServerSettings) -> ASGIApp:
    """Create the application.

    The middleware wraps FastAPI instead of being added to it, so that it also sees the 500
    responses of FastAPI's outermost error handler.
    """
    app: ASGIApp = _create_fastapi_app(app_state, requires_api_key=settings.api_key is not None)
    app = RequestLimitMiddleware(app, app_state.limiter)
    app = AuthMiddleware(app, settings.api_key)
    return TelemetryMiddleware(app, app_state.metrics)


def _create_fastapi_app(app_state: AppState, *, requires_api_key: bool) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncGenerator[None]:
        maintenance_task = asyncio.create_task(run_maintenance_loop(app_state))
        yield
        maintenance_task.cancel()
        app_state.close()

    app: FastAPI = FastAPIOffline(
        title="gemzsl",
        version=__version__,
        summary="Zero-shot image recognition: register classes by attributes, without retraining.",
        description="The examples are responses of the `birds` model, with long lists truncated.",
        lifespan=lifespan,
        static_url=ASSETS_PATH,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.app_state = app_state
    for module in (classify, gaze, examples, classes, lists, describe):
        app.include_router(module.router, dependencies=[Depends(merge_request_options)])
    # These read-only routes ignore unknown query parameters, which monitoring tools add.
    app.include_router(model.router)
    app.include_router(health.router)
    add_web_routes(app)
    add_exception_handlers(app)
    customize_openapi(app, requires_api_key=requires_api_key)
    return app
