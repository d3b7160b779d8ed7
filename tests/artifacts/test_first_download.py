"""The command's first download of a backbone, from a mock Hugging Face hub on loopback."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.fixtures.model_files import copy_with_edited_manifest
from tests.fixtures.support import run_gemzsl

COMMIT = "0" * 40
# In seconds. The hub's HTTP client accepts at most 2**31 ms.
HUGE_TIMEOUTS = dict.fromkeys(("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"), "1500000000")


@pytest.fixture
def hub(model):
    """A mock hub that serves the tiny model's backbone, or half of it if `truncate_body` is set.

    If `token` is set, it returns 401 to a request without that token.
    """
    weights = (model / "backbone.safetensors").read_bytes()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            if server.token and self.headers["Authorization"] != f"Bearer {server.token}":
                self.send_error(401)
                return
            self.send_response(200)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(weights).hexdigest())
            self.send_header("Content-Length", len(weights))
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(weights[: len(weights) // 2] if server.truncate_body else weights)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.truncate_body, server.token = False, None
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()


@pytest.fixture
def hub_environment(hub, tmp_path):
    return {
        "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
        "HF_HOME": str(tmp_path / "home"),
        "HF_HUB_CACHE": str(tmp_path / "cache"),
        "HF_TOKEN": "",
        "NO_PROXY": "*",
    }


@pytest.fixture
def load_model(model, hub_environment, tmp_path):
    """A function that runs `gemzsl classes list` on a model that must download its backbone."""

    def set_repository(manifest):
        manifest["backbones"][0] |= {"repo": "tests/tiny", "revision": COMMIT}

    directory = copy_with_edited_manifest(model, tmp_path / "model", set_repository)
    (directory / "backbone.safetensors").unlink()
    return lambda **environment: run_gemzsl(
        "classes", "list", "--model", directory, **hub_environment | environment
    )


def assert_failure(result, expected_message):
    assert result.returncode == 1
    assert expected_message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


def test_failed_download_reports_its_cause_and_a_retry_succeeds(load_model, hub, tmp_path):
    assert_failure(load_model(HF_HUB_OFFLINE="1"), "HF_HUB_OFFLINE is set")
    (tmp_path / "file").touch()
    assert_failure(
        load_model(HF_HUB_CACHE=str(tmp_path / "file/cache")), "Set HF_HOME to a writable"
    )
    hub.truncate_body = True
    assert_failure(load_model(), "Check the network")
    hub.truncate_body = False
    assert load_model().returncode == 0
    assert load_model(HF_HUB_OFFLINE="1").returncode == 0


def test_download_authenticates_with_hf_token(load_model, hub):
    hub.token = "test-token"
    assert_failure(load_model(), "HTTP 401. Check the name, and set HF_TOKEN")
    assert load_model(HF_TOKEN=hub.token).returncode == 0


def test_download_succeeds_with_huge_timeouts(load_model):
    result = load_model(**HUGE_TIMEOUTS)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("library", ["timm", "transformers"])
def test_training_downloads_reach_the_hub_with_huge_timeouts(hub, hub_environment, library):
    hub.token = "test-token"
    script = {
        "timm": "from gemzsl_training.models.pretrained import load_backbone\n"
        "from tests.papers.tiny import load_tiny_recipe\n"
        "load_backbone(load_tiny_recipe('gem-paper-cub', 'backbone.weights=published').backbone)",
        "transformers": "from gemzsl_training.features.word_vectors import embed_texts\n"
        "embed_texts(['red'], 'tests/tiny')",
    }[library]
    result = subprocess.run(
        [sys.executable, "-c", script],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[2],
        env=os.environ | hub_environment | HUGE_TIMEOUTS,
    )
    assert "127.0.0.1 returned HTTP 401" in result.stderr.splitlines()[-1]
