import pytest

from gemzsl import Recognizer
from gemzsl.cli.main import app


@pytest.fixture(scope="module")
def shared_recognizer(model):
    """A recognizer shared by a test module. Tests must not register classes with it."""
    with Recognizer.load(model) as recognizer:
        yield recognizer


@pytest.fixture(scope="module")
def run_in_process(model):
    """Run a command in this process, which avoids the startup time. Its errors propagate."""

    def run(*argv):
        assert not app([*map(str, argv), "--model", str(model)], standalone_mode=False)

    return run
