"""The Docker Compose files, as Compose merges them."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.fixtures.support import require_program


def run_compose_config(*overrides, **variables):
    """Run `docker-compose config` with the override files. This needs no Docker engine."""
    argv = [
        require_program(shutil.which("docker-compose"), "docker-compose"),
        "-f",
        "docker-compose.yml",
    ]
    argv += [argument for name in overrides for argument in ("-f", f"docker/compose.{name}.yml")]
    return subprocess.run(
        [*argv, "--env-file", os.devnull, "config", "--format", "json"],
        cwd=Path(__file__).parents[2],
        env={"PATH": os.environ["PATH"], **variables},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize("overrides", [["postgres"], ["gpu", "postgres"]])
def test_postgresql_override_connects_server_to_private_database(overrides):
    services = json.loads(run_compose_config(*overrides, POSTGRES_PASSWORD="p@ss/word").stdout)[
        "services"
    ]
    server, database = services["gemzsl"], services["postgres"]
    assert server["environment"]["GEMZSL_STATE"].startswith("postgresql://gemzsl@postgres/")
    assert server["environment"]["PGPASSWORD"] == database["environment"]["POSTGRES_PASSWORD"]
    assert [port["host_ip"] for port in server["ports"]] == ["127.0.0.1"]
    assert "ports" not in database


def test_postgresql_password_has_no_default():
    assert run_compose_config().returncode == 0
    assert "Choose a POSTGRES_PASSWORD" in run_compose_config("postgres").stderr
