"""Runs nginx on loopback with the shipped configuration, docker/nginx.conf."""

import shutil
import subprocess
import time
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path

from benchmarks.faults.context import MissingProgramError
from benchmarks.servers import find_free_port, is_healthy

_SITE_CONFIG_PATH = Path(__file__).parents[2] / "docker/nginx.conf"
_CONFIGURED_PORTS = (8000, 8001, 8002)  # nginx, then the two replicas
_TEMP_PATH_NAMES = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


@contextmanager
def run_nginx(directory: Path, replica_ports: Sequence[int]) -> Generator[int]:
    """Run nginx in `directory` as the load balancer of two replicas, and yield its port."""
    executable = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if executable is None:
        raise MissingProgramError("nginx")
    port, site = find_free_port(), _SITE_CONFIG_PATH.read_text()
    for configured, actual in zip(_CONFIGURED_PORTS, (port, *replica_ports), strict=True):
        site = site.replace(f"127.0.0.1:{configured}", f"127.0.0.1:{actual}")
    temp_paths = "".join(f"{name}_temp_path {name};" for name in _TEMP_PATH_NAMES)
    config = f"daemon off; master_process off; pid pid; events {{}} http {{ {temp_paths}\n{site} }}"
    (directory / "nginx.conf").write_text(config)
    log = directory / "log"
    with subprocess.Popen([executable, "-p", directory, "-c", "nginx.conf", "-e", log]) as process:
        try:
            while not is_healthy(port, "/health/live"):
                if process.poll() is not None:
                    raise RuntimeError(f"nginx failed to start:\n{log.read_text()}")
                time.sleep(0.05)
            yield port
        finally:
            process.terminate()
