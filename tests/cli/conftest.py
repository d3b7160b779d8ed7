import pytest

from tests.fixtures.support import run_gemzsl


@pytest.fixture
def environment(model, tmp_path):
    """The environment variables that select the tiny model and an empty state."""
    return {"GEMZSL_MODEL": str(model), "GEMZSL_STATE": str(tmp_path / "state")}


@pytest.fixture
def run_cli(environment):
    """A function that runs `gemzsl` in a subprocess."""
    return lambda *arguments: run_gemzsl(*arguments, **environment)
