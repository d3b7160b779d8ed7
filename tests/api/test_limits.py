"""Limits on request size, concurrency and time, and chunked JSON parsing."""

import json
import select
import socket
import sys
from contextlib import ExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemzsl import GemzslError
from gemzsl.api import json_stream
from gemzsl.config import MAX_BODY_BYTES, MAX_NAME_LENGTH
from tests.fixtures import support
from tests.fixtures.support import assert_error, open_post, run_server, wait_until

# The real server with body and idle timeouts of one second.
SHORT_TIMEOUT_SCRIPT = """
import gemzsl.cli.main
from gemzsl.api.middleware import limits
from gemzsl.api.server import runner

limits.BODY_READ_TIMEOUT_SECONDS = runner._KEEP_ALIVE_SECONDS = 1
gemzsl.cli.main.main()
"""
# The real server with two inference threads, which block until the file GATE_FILE exists.
GATED_SERVER_SCRIPT = """
import os, sys, time
import gemzsl.cli.main
from gemzsl.recognizer import Recognizer

initialize, classify = Recognizer.__init__, Recognizer.classify_with_options

def initialize_with_two_threads(self, *args, **kwargs):
    initialize(self, *args, **kwargs)
    self._engine.concurrency = 2

def classify_when_released(self, *args, **kwargs):
    print("blocked at the gate", file=sys.stderr, flush=True)
    while not os.path.exists(os.environ["GATE_FILE"]):
        time.sleep(0.01)
    return classify(self, *args, **kwargs)

Recognizer.__init__ = initialize_with_two_threads
Recognizer.classify_with_options = classify_when_released
gemzsl.cli.main.main()
"""


def use_server_script(monkeypatch, script):
    monkeypatch.setattr(
        support, "build_command", lambda *argv: [sys.executable, "-c", script, *map(str, argv)]
    )


def get_metric(client, name):
    lines = client.get("/metrics").text.splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


def read_until_closed(connection):
    return b"".join(iter(lambda: connection.recv(2**16), b""))


def test_oversized_body_gets_413(client):
    with open_post(client, f"Content-Length: {MAX_BODY_BYTES + 1}") as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    chunks = (bytes(2**20) for _ in range(MAX_BODY_BYTES // 2**20 + 1))
    assert_error(client.post("/classify", content=chunks), 413, "body_too_large")


def test_oversized_name_and_url_get_413(client):
    body = {"traits": ["tail color: red"]}
    assert client.put(f"/classes/{'x' * MAX_NAME_LENGTH}", json=body).status_code == 201
    assert_error(client.put(f"/classes/{'x' * 201}", json=body), 413, "name_too_long", "200")
    with open_post(client, "Accept: */*", f"/classify?classes={'x' * 70_000}") as connection:
        assert b'"head_too_large"' in read_until_closed(connection)


def test_batch_over_prediction_limit_gets_413(model, tmp_path):
    with run_server("--model", model, "--state", tmp_path) as client:
        classes = [{"name": f"{index}", "traits": ["tail color: red"]} for index in range(800)]
        client.post("/classes", json=classes).raise_for_status()
        files = [("image", b"x")] * 256
        assert_error(
            client.post("/classify/batch?top_k=800", files=files), 413, "too_many_predictions"
        )
        assert client.post("/classify/batch?top_k=800", files=files[:9]).is_success


def test_invalid_http_gets_json_error_without_traceback(client):
    broken_body = (
        b"POST /classify HTTP/1.1\r\nTransfer-Encoding: chunked\r\nHost: localhost\r\n\r\nz"
    )
    for data in (b"\x16\x03\x01", broken_body, b"GET /model HTTP/1.1\r\nHost: localhost\r\n\r\n?"):
        with socket.create_connection(("127.0.0.1", client.base_url.port), 60) as connection:
            connection.sendall(data)
            assert b'"invalid_http"' in read_until_closed(connection)
    assert client.get("/model").is_success
    assert "traceback" not in client.read_log()


def test_early_response_reaches_client_that_is_still_sending(client):
    header_lines = "Connection: close\r\nContent-Length: 20000000"
    with open_post(client, header_lines, "/classify?top_k=0") as connection:
        connection.sendall(bytes(20_000_000))
        assert read_until_closed(connection).startswith(b"HTTP/1.1 422")


def test_overload_gets_503_and_disconnects_free_capacity(model, tmp_path, image_bytes):
    with run_server("--model", model, "--state", tmp_path, GEMZSL_MAX_WAITING="2") as client:
        with ExitStack() as stalled_connections:
            for _ in range(2):
                stalled_connections.enter_context(open_post(client, "Content-Length: 10"))
            wait_until(lambda: get_metric(client, "gemzsl_requests_in_progress") == 2)
            for headers in ({}, {}, {"Connection": "close"}, {"Expect": "100-continue"}):
                headers |= {"X-Request-ID": "custom"}
                response = client.post("/classify", content=bytes(3_000_000), headers=headers)
                assert_error(response, 503, "overloaded")
                assert (response.headers["Retry-After"], response.headers["X-Request-ID"]) == (
                    "1",
                    "custom",
                )
            assert_error(client.get("/classes"), 503, "overloaded")
            assert client.get("/health/ready").is_success
            assert get_metric(client, 'gemzsl_errors_total{code="overloaded"}') == 5
        wait_until(lambda: client.post("/classify", content=image_bytes).is_success)
        assert "Traceback" not in client.read_log()


def test_queued_images_are_dropped_after_disconnect(model, tmp_path, image_bytes, monkeypatch):
    use_server_script(monkeypatch, GATED_SERVER_SCRIPT)
    gate_file = tmp_path / "gate"
    with run_server(
        "--model", model, "--state", tmp_path / "state", GATE_FILE=str(gate_file)
    ) as client:
        request = client.build_request(
            "POST", "/classify/batch", files=[("image", image_bytes)] * 256
        )
        body = request.read()
        header_lines = (
            f"Content-Type: {request.headers['Content-Type']}\r\nContent-Length: {len(body)}"
        )
        with open_post(client, header_lines, "/classify/batch") as connection:
            connection.sendall(body)
            wait_until(lambda: client.read_log().count("blocked at the gate") == 2)
            # The server closes its side when it has seen the disconnect.
            connection.shutdown(socket.SHUT_WR)
            assert read_until_closed(connection) == b""
        gate_file.touch()
        wait_until(lambda: not get_metric(client, "gemzsl_requests_in_progress"))
        assert get_metric(client, "gemzsl_answers_total") == 2
        assert get_metric(client, 'gemzsl_errors_total{code="client_closed"}') == 1


def test_stalled_and_slow_clients_time_out(model, tmp_path, monkeypatch):
    use_server_script(monkeypatch, SHORT_TIMEOUT_SCRIPT)
    with run_server("--model", model, "--state", tmp_path) as client, ExitStack() as stack:
        address = "127.0.0.1", client.base_url.port
        idle, stalled_in_headers = (
            stack.enter_context(socket.create_connection(address, 60)) for _ in range(2)
        )
        stalled_in_headers.sendall(b"POST /classify HTTP/1.1\r\nHost: loc")
        stalled_in_body, slow = (
            stack.enter_context(open_post(client, "Content-Length: 999")) for _ in range(2)
        )
        while not select.select([slow], [], [], 0.2)[0]:
            slow.sendall(b"x")
        for connection in (slow, stalled_in_body):
            assert connection.recv(100).startswith(b"HTTP/1.1 408")
        assert idle.recv(100) == stalled_in_headers.recv(100) == b""


JSON_VALUES = st.recursive(
    st.integers() | st.text('[]{},"\\ é'),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('[}"'), inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(JSON_VALUES, max_size=8), st.integers(0, 200), st.sampled_from(["", *'[]{},"\\x']))
def test_lazy_json_array_matches_parse_json(items, index, replacement):
    def get_result_or_error_code(parse):
        try:
            return parse(body)
        except GemzslError as error:
            return error.code

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_stream, "_CHUNK_BYTES", 0)
        body = (text := json.dumps(items)).encode()
        assert list(json_stream.LazyJsonArray(body)) == items
        body = f"[{text[1:][:index]}{replacement}{text[1:][index + 1 :]}".encode()
        assert get_result_or_error_code(
            lambda data: list(json_stream.LazyJsonArray(data))
        ) == get_result_or_error_code(json_stream.parse_json)
