"""Runs each page's code blocks in order, with the bundled model and an empty state."""

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import nullcontext

import pytest

from gemzsl import GemzslError
from gemzsl.artifacts.model_directory import ModelDirectory
from tests.docs.markdown import PAGES, ROOT, read_code_blocks
from tests.fixtures import toy
from tests.fixtures.support import require_program, run_server, skip_or_fail

DOCUMENTED_ADDRESS = "localhost:8000"
SHELL_PRELUDE = f"""set -e -o pipefail
gemzsl() {{ {shlex.quote(sys.executable)} -m gemzsl "$@"; }}
curl() {{ command curl --fail-with-body --silent --show-error --noproxy '*' "$@"; }}
"""


@pytest.fixture(scope="module", autouse=True)
def _require_prerequisites():
    require_program(shutil.which("bash") and shutil.which("curl"), "bash and curl")
    try:
        ModelDirectory.open("birds").read_weights()
    except GemzslError as error:
        skip_or_fail(f"the bundled model's backbone cannot be downloaded: {error}")


@pytest.fixture
def working_directory(tmp_path):
    """A directory with the input files that the docs assume."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "photos").mkdir()
    for name, species in zip(("bird.jpg", "photos/a.jpg", "photos/b.jpg"), toy.SEEN, strict=False):
        toy.draw_bird(species, 0)[0].resize((640, 480)).save(tmp_path / name)
    (tmp_path / "boxes.csv").write_text("path,x0,y0,x1,y1\nphotos/a.jpg,80,60,560,420\n")
    return tmp_path


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if any(block.is_runnable for block in read_code_blocks(page))],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_code_blocks_succeed(page, working_directory):
    blocks = [block for block in read_code_blocks(page) if block.is_runnable]
    environment = {"GEMZSL_STATE": str(working_directory / "state")}
    uses_server = any(DOCUMENTED_ADDRESS in block.code for block in blocks)
    with run_server(**environment) if uses_server else nullcontext() as client:
        for language, code, _ in blocks:
            code = (
                code.replace(DOCUMENTED_ADDRESS, client.base_url.netloc.decode())
                if uses_server
                else code
            )
            script = SHELL_PRELUDE + code.replace(".venv/bin/gemzsl", "gemzsl")
            argv = ["bash", "-c", script] if language == "sh" else [sys.executable, "-c", code]
            result = subprocess.run(
                argv,
                cwd=working_directory,
                env=os.environ | environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
            )
            assert result.returncode == 0, f"{code}\n{result.stdout[-1000:]}\n{result.stderr}"
