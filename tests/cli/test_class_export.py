"""`gemzsl classes export` never loses an existing file or omits a class silently."""

import errno

import pytest
from typer.testing import CliRunner

from gemzsl.cli.main import app
from gemzsl.descriptions import class_table
from tests.fixtures.unrelated_model import register_with_unrelated_model


@pytest.fixture
def invoke_cli(environment):
    return lambda *arguments: CliRunner().invoke(app, list(map(str, arguments)), env=environment)


@pytest.fixture
def export_path(invoke_cli, tmp_path):
    (tmp_path / "backups").mkdir()
    path = tmp_path / "backups" / "classes.csv"
    assert invoke_cli("classes", "add", "Tit", "tail color: red").exit_code == 0
    assert invoke_cli("classes", "export", path).exit_code == 0
    return path


def test_an_earlier_export_is_replaced_only_with_overwrite(invoke_cli, export_path):
    invoke_cli("classes", "remove", "Tit")
    assert "--overwrite" in str(invoke_cli("classes", "export", export_path).exception)
    assert "Tit" in export_path.read_text()
    assert invoke_cli("classes", "export", export_path, "--overwrite").exit_code == 0
    assert "Tit" not in export_path.read_text()


def test_a_failed_export_keeps_the_earlier_one(invoke_cli, export_path, monkeypatch):
    def fail_after_header(*_):
        yield "name,traits\n"
        raise OSError(errno.ENOSPC, "No space left on device")

    expected = export_path.read_bytes()
    monkeypatch.setattr(class_table, "write_table", fail_after_header)
    assert (
        invoke_cli("classes", "export", export_path, "--overwrite").exception.errno == errno.ENOSPC
    )
    assert export_path.read_bytes() == expected
    assert list(export_path.parent.iterdir()) == [export_path]


def test_inactive_classes_are_omitted_only_on_request(invoke_cli, export_path, model, tmp_path):
    register_with_unrelated_model(model, tmp_path / "other", tmp_path / "state", "Crane")
    arguments = "classes", "export", export_path, "--overwrite"
    assert "--skip-inactive" in str(invoke_cli(*arguments).exception)
    assert "Omitted 1 inactive" in invoke_cli(*arguments, "--skip-inactive").stderr


def test_an_export_does_not_create_a_missing_state(invoke_cli, state_location, tmp_path):
    for _ in range(2):
        result = invoke_cli("classes", "export", tmp_path / "out.csv", "--state", state_location)
        assert result.exception.code == "state_not_found"
    assert not list(tmp_path.iterdir())


def test_a_first_run_lists_the_default_state_but_cannot_export_it(invoke_cli, tmp_path):
    assert invoke_cli("classes", "export", tmp_path / "out.csv").exception.code == "state_not_found"
    assert invoke_cli("classes", "list").stdout.count("seen") == 32
