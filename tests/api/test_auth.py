"""Access control with and without an API key."""

import socket

import pytest

from gemzsl import Recognizer
from gemzsl.api.server.runner import resolve_api_key
from gemzsl.config import ServerSettings
from tests.fixtures.support import assert_error, run_gemzsl, run_server

PUBLIC_PATHS = ["/", "/docs", "/openapi.json", "/assets/swagger-ui.css"]


def list_endpoints(client):
    """Return the (method, path) of every OpenAPI operation, and of some unknown endpoints."""
    paths = client.get("/openapi.json").json()["paths"]
    assert len(paths) > 10
    unknown_endpoints = [
        ("GET", "/nowhere"),
        ("PATCH", "/classes"),
        ("GET", "/health/ready/"),
        ("GET", "/pages"),
    ]
    return [
        (method, path) for path, methods in paths.items() for method in methods
    ] + unknown_endpoints


@pytest.mark.parametrize(
    ("header", "value", "code"),
    [
        ("Host", "birds.example", "foreign_host"),
        ("Host", "127.0.0.1.birds.example", "foreign_host"),
        ("Origin", "https://birds.example", "foreign_origin"),
        ("Origin", "http://127.0.0.1:1", "foreign_origin"),
        ("Origin", "null", "foreign_origin"),
        ("X-Forwarded-For", "127.0.0.1", "forwarded_request"),
        ("Forwarded", "for=127.0.0.1", "forwarded_request"),
    ],
)
def test_without_api_key_non_local_request_gets_403(client, header, value, code):
    for endpoint in list_endpoints(client) + [("GET", page) for page in PUBLIC_PATHS]:
        assert_error(
            client.request(*endpoint, headers={header: value}), 403, code, "GEMZSL_API_KEY"
        )


@pytest.mark.parametrize("host", ["localhost:8000", "[::1]:8000", "127.0.0.1"])
def test_same_origin_loopback_request_is_accepted(client, host):
    assert client.get("/classes", headers={"Host": host, "Origin": f"http://{host}"}).is_success


def test_api_key_is_required_except_for_probes_and_static_files(model, tmp_path):
    with run_server("--model", model, "--state", tmp_path, GEMZSL_API_KEY="sesame") as client:
        for method, path in list_endpoints(client):
            for header in (
                "",
                "Bearer",
                "Bearer wrong",
                "sesame",
                "Basic sesame",
                "Bearer sesame2",
            ):
                response = client.request(
                    method, f"{path}?key=sesame", headers={"Authorization": header}
                )
                assert response.status_code == (
                    200 if path in ("/health/live", "/health/ready") else 401
                )
            authorized = client.request(method, path, headers={"Authorization": "bearer sesame"})
            assert authorized.status_code not in (401, 403)
        assert all(client.get(page, follow_redirects=True).is_success for page in PUBLIC_PATHS)
        for directory in ("assets", "page"):
            assert client.get(f"/{directory}/%2E%2E/classes").status_code == 404
        proxy_headers = {
            "Authorization": "Bearer sesame",
            "Host": "birds.example",
            "Via": "1.1 proxy",
        }
        assert client.get("/classes", headers=proxy_headers).is_success
        assert "sesame" not in client.read_log()


def test_non_loopback_host_always_has_api_key(model, tmp_path):
    with Recognizer.load(model, state=tmp_path) as recognizer:
        assert resolve_api_key(ServerSettings("localhost"), recognizer).api_key is None
        assert (
            resolve_api_key(ServerSettings("::", api_key="custom"), recognizer).api_key == "custom"
        )
        keys = {
            resolve_api_key(ServerSettings(host), recognizer).api_key
            for host in ("0.0.0.0", "::", "")
        }
    assert keys == {run_gemzsl("key", "--state", tmp_path).stdout.strip()}
    assert len(keys.pop()) > 40


def test_urls_and_file_paths_are_not_opened(client, image_bytes, tmp_path):
    (tmp_path / "bird.png").write_bytes(image_bytes)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/bird.png"
        for reference in (url, str(tmp_path / "bird.png"), (tmp_path / "bird.png").as_uri()):
            for path in ("/classify", "/gaze", "/classes"):
                for request_arguments in ({"json": {"image": reference}}, {"content": reference}):
                    assert client.post(path, **request_arguments).status_code == 422
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
