"""The server process: metadata, durability, readiness and shutdown."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import psutil
from starlette.testclient import TestClient

from benchmarks.faults.context import FaultTestContext
from benchmarks.faults.restarts import run_rolling_restart_test
from gemzsl.api.app import create_app
from gemzsl.api.dependencies import AppState
from gemzsl.config import ServerSettings
from tests.fixtures import toy
from tests.fixtures.postgres import find_postgres_directory
from tests.fixtures.support import (
    assert_error,
    open_post,
    require_program,
    run_gemzsl,
    run_server,
    wait_until,
)


def get_registered_names(client):
    classes = client.get("/classes").json()["classes"]
    return {entry["name"] for entry in classes if not entry["seen"]}


def test_model_metadata_and_unknown_routes(client):
    assert client.get("/attributes").json()["attributes"][1] == {
        "name": "has_crown_color::blue", "group": "has_crown_color", "value": "blue",
        "kind": "proportion",
    }  # fmt: skip
    model_info = client.get("/model").json()
    assert (model_info["name"], model_info["runtime"]) == ("toy", "onnx")
    assert model_info["accuracy"]["t1"] > 50
    assert model_info["accuracy"]["h"] > 25
    assert_error(client.get("/nowhere"), 404, "not_found")
    assert_error(client.put("/model"), 405, "method_not_allowed")


def test_acknowledged_classes_survive_sigkill(model, tmp_path):
    options, acknowledged = ("--model", model, "--state", tmp_path), set()

    def register_classes(client):
        with suppress(httpx.TransportError):
            for batch_index in range(10_000):
                names = [f"{batch_index} {index}" for index in range(25)]
                body = [{"name": name, "traits": ["tail color: red"]} for name in names]
                client.post("/classes", json=body).raise_for_status()
                acknowledged.update(names)

    with run_server(*options) as client, ThreadPoolExecutor() as pool:
        writer = pool.submit(register_classes, client)
        while len(acknowledged) < 200 and not writer.done():
            time.sleep(0.003)
        client.process.kill()
        writer.result()
    with run_server(*options) as client:
        stored = get_registered_names(client)
    assert stored >= acknowledged
    assert len(stored) % 25 == 0


def test_full_disk_loses_no_data_and_server_recovers(model, tmp_path):
    options, acknowledged = ("--model", model, "--state", tmp_path), []
    with run_server(*options) as client:
        server = psutil.Process(client.process.pid)
        original_limits = server.rlimit(psutil.RLIMIT_FSIZE)
        server.rlimit(psutil.RLIMIT_FSIZE, (400_000, original_limits[1]))
        for batch_index in range(100):
            body = [
                {"name": f"{batch_index} {index}", "traits": ["tail color: red"]}
                for index in range(50)
            ]
            if (response := client.post("/classes", json=body)).is_error:
                break
            acknowledged += [description["name"] for description in body]
        assert_error(response, 503, "state_unavailable", "disk")
        server.rlimit(psutil.RLIMIT_FSIZE, original_limits)
        client.put("/classes/Later", json={"traits": ["tail color: red"]}).raise_for_status()
    with run_server(*options) as client:
        stored = get_registered_names(client)
    assert acknowledged
    assert stored == {*acknowledged, "Later"}


def test_sigterm_fails_readiness_drains_and_finishes_requests(model, tmp_path, image_bytes):
    with (
        run_server("--model", model, "--state", tmp_path, "--drain-seconds", 3) as client,
        open_post(client, f"Content-Length: {len(image_bytes)}") as connection,
    ):
        client.get("/health/live")
        client.process.terminate()
        wait_until(lambda: client.get("/health/ready").json().get("code") == "shutting_down")
        response = client.post("/classify", content=image_bytes).raise_for_status()
        assert response.headers["Connection"] == "close"
        wait_until(lambda: not is_listening(client.process))
        connection.sendall(image_bytes)
        assert connection.recv(100).startswith(b"HTTP/1.1 200")
        assert client.process.wait(60) == 0


def is_listening(process):
    connections = psutil.Process(process.pid).net_connections()
    return any(connection.status == "LISTEN" for connection in connections)


def test_rolling_restart_behind_nginx_loses_no_request(model):
    require_program(shutil.which("nginx") and find_postgres_directory(), "nginx or PostgreSQL")
    with ExitStack() as stack:
        context = FaultTestContext(
            stack, str(model), "postgresql", kill_count=0, duration_seconds=6
        )
        (result,) = run_rolling_restart_test(context)
    assert result.passed, result.summary


def test_readiness_follows_model_failure_and_recovery(recognizer, image_bytes, monkeypatch):
    app = create_app(AppState(recognizer, 8), ServerSettings())
    with TestClient(app, "http://localhost") as client:
        with monkeypatch.context() as patch:
            patch.setattr(recognizer._engine.runtime, "run_image", lambda *_: 1 / 0)
            assert_error(client.post("/classify", content=image_bytes), 503, "inference_failed")
            wait_until(lambda: client.get("/health/ready").status_code == 503)
            assert client.get("/health/live").is_success
        wait_until(lambda: client.get("/health/ready").is_success)
        assert client.post("/classify", content=image_bytes).is_success


def test_class_imported_by_cli_is_served_immediately(fake_model, toy_data, tmp_path, image_bytes):
    options = "--model", fake_model, "--state", tmp_path
    with run_server(*options, "--runtime", "torchscript") as client:
        assert client.get("/model").json()["runtime"] == "torchscript"
        assert "6 created" in run_gemzsl("classes", "import", toy_data, *options).stdout
        result = client.post("/classify?mode=zsl", content=image_bytes).json()
    assert result["predictions"][0]["name"] == toy.get_name(toy.UNSEEN[0])
