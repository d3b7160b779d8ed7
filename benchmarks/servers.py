"""Runs a server as a subprocess on loopback, and measures its startup time and memory."""

import http.client
import socket
import subprocess
import sys
import time
from collections.abc import Generator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from tempfile import TemporaryFile

import psutil

from benchmarks.client import Client

_STARTUP_TIMEOUT_SECONDS = 180


@dataclass(frozen=True)
class Server:
    """A running server. `startup_seconds` is the time until its health check first passed."""

    port: int
    process: psutil.Popen
    startup_seconds: float

    def measure_memory_mb(self) -> float:
        """Return the RSS in MB, or the total PSS if the server has child processes."""
        processes = [self.process, *self.process.children(recursive=True)]
        if len(processes) == 1:
            return float(self.process.memory_info().rss) / 1e6
        return float(sum(process.memory_full_info().pss for process in processes)) / 1e6


def find_free_port() -> int:
    """Return an unused TCP port on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def run_gemzsl_server(
    model: str, state: str, *options: str, port: int = 0
) -> AbstractContextManager[Server]:
    """Run `gemzsl serve` with `run_server`. Settings that are not in `options` are the defaults."""
    arguments = ["gemzsl", "serve", "--model", model, "--state", state, *options]
    return run_server(arguments, "/health/ready", port)


@contextmanager
def run_server(arguments: list[str], health_path: str, port: int = 0) -> Generator[Server]:
    """Run `python -m ARGUMENTS --port PORT`, and kill its processes on exit.

    A `port` of 0 selects an unused one. Raises `RuntimeError` if the server exits or times out
    before a request for `health_path` succeeds.
    """
    port = port or find_free_port()
    start_time = time.perf_counter()
    deadline = start_time + _STARTUP_TIMEOUT_SECONDS
    with TemporaryFile() as log:
        command = [sys.executable, "-m", *arguments, "--port", str(port)]
        process = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT)
        try:
            while not is_healthy(port, health_path):
                if process.poll() is not None or time.perf_counter() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"{arguments[0]} failed to start:\n{log.read().decode()}")
                time.sleep(0.02)
            yield Server(port, process, time.perf_counter() - start_time)
        finally:
            with suppress(psutil.NoSuchProcess):
                for server_process in [*process.children(recursive=True), process]:
                    with suppress(psutil.NoSuchProcess):
                        server_process.kill()
            process.wait()


def is_healthy(port: int, health_path: str) -> bool:
    """Return whether a GET request for `health_path` succeeds."""
    try:
        with Client(port) as client:
            client.send_request("GET", health_path)
    except OSError, http.client.HTTPException:
        return False
    return True
