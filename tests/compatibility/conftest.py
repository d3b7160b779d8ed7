"""Isolation for tests that run commands in this process, on a release's fixtures."""

import shutil

import pytest

from tests.compatibility.scenarios import RELEASE_DIRECTORY


@pytest.fixture(autouse=True)
def _change_working_directory(tmp_path, monkeypatch):
    """Run each test in its own copy of the fixtures, because opening a state migrates it."""
    monkeypatch.chdir(shutil.copytree(RELEASE_DIRECTORY, tmp_path / "release"))


@pytest.fixture(autouse=True)
def _restore_log_levels(caplog):
    """`run_command` changes these levels in this process. `caplog` restores them on teardown."""
    for logger_name in ("gemzsl", "gemzsl_training"):
        caplog.set_level("INFO", logger_name)
