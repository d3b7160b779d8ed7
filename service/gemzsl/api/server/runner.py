"""Runs the application in uvicorn, with a graceful shutdown."""

import asyncio
import logging
import select
import signal
import socket
import time
from collections.abc import Callable
from dataclasses import replace
from types import FrameType

import uvicorn

from gemzsl._internal.system import release_memory
from gemzsl.api.app import create_app
from gemzsl.api.dependencies import AppState
from gemzsl.api.server.http_protocol import HttpProtocol
from gemzsl.api.server.listener import create_listener, stop_handshakes
from gemzsl.config import ServerSettings, is_loopback
from gemzsl.recognizer import Recognizer

logger = logging.getLogger(__name__)

_ACCEPT_GRACE_SECONDS = 1
_SHUTDOWN_TIMEOUT_SECONDS = 25
# Longer than the usual 60 s idle timeout of a proxy, so that the proxy closes a connection first.
_KEEP_ALIVE_SECONDS = 75


def resolve_api_key(settings: ServerSettings, recognizer: Recognizer) -> ServerSettings:
    """Return `settings`, with the stored API key if it has none and `host` is not loopback."""
    if settings.api_key or is_loopback(settings.host):
        return settings
    logger.info("--host is not loopback, so requests need the API key that `gemzsl key` prints.")
    return replace(settings, api_key=recognizer.get_or_create_api_key())


def run_server(recognizer: Recognizer, settings: ServerSettings) -> None:
    """Serve until SIGTERM or SIGINT, then finish the requests in progress."""
    app_state = AppState(recognizer, settings.max_concurrent_requests)
    recognizer.warm_up()
    release_memory()
    config = uvicorn.Config(
        create_app(app_state, resolve_api_key(settings, recognizer)),
        http=HttpProtocol,
        log_config=None,
        access_log=False,  # It would log image IDs, which grant access to cached images.
        proxy_headers=False,
        server_header=False,
        ws="none",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
    )
    with create_listener(settings.host, settings.port) as listener:
        model_name, runtime = recognizer.manifest.name, recognizer.get_runtime_info()
        model = f"{model_name} ({runtime.name}, {runtime.device}, {runtime.precision})"
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        logger.info("Serving %s at http://%s:%d", model, host, listener.getsockname()[1])
        _DrainingServer(config, app_state, settings.drain_seconds).run([listener])


class _DrainingServer(uvicorn.Server):
    """A server that, on SIGTERM, fails its readiness probe but serves until the drain ends."""

    def __init__(self, config: uvicorn.Config, app_state: AppState, drain_seconds: float) -> None:
        super().__init__(config)
        self._readiness = app_state.readiness
        self._drain_seconds = drain_seconds
        self._is_interrupted = False

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Start the shutdown. SIGINT skips the drain, and a second SIGINT aborts the requests.

        Unlike uvicorn's handler, this one does not re-raise the signal, so the exit code is 0.
        """
        if sig == signal.SIGINT:
            self.force_exit, self._is_interrupted = self._is_interrupted, True
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        logger.info("Shutting down after the requests in progress finish.")
        self._readiness.is_draining = True
        listeners, connections = sockets or [], self.server_state.connections
        # From here on, each response closes its connection.
        self.server_state.lame_duck = True
        for connection in list(connections):
            connection.retire(within=0)
        await self._wait_until(lambda: False, self._drain_seconds)
        for listener in listeners:
            stop_handshakes(listener)
        await self._wait_until(
            lambda: not select.select(listeners, [], [], 0)[0], _ACCEPT_GRACE_SECONDS
        )
        for server in self.servers:
            server.close()
        # A client that has just connected has not sent its request yet.
        await self._wait_until(lambda: not connections, _ACCEPT_GRACE_SECONDS)
        await super().shutdown(sockets)

    async def _wait_until(self, condition: Callable[[], bool], timeout_seconds: float) -> None:
        deadline = time.monotonic() + timeout_seconds
        while time.monotonic() < deadline and not self._is_interrupted:
            await asyncio.sleep(0.05)
            if condition():
                return
