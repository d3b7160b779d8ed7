"""`gemzsl classes add --text`, and the same class through the Python API."""

import pytest
from typer.testing import CliRunner

from gemzsl import Recognizer
from gemzsl.cli.main import app
from gemzsl.describing import Describer
from tests.fixtures import toy

TEXT = "Crown crimson, tail blue."


@pytest.fixture
def invoke_classes(fake_model, tmp_path):
    def invoke_command(*arguments, state="state"):
        environment = {"GEMZSL_MODEL": str(fake_model), "GEMZSL_STATE": str(tmp_path / state)}
        result = CliRunner().invoke(app, ["classes", *map(str, arguments)], env=environment)
        assert result.exit_code == 0, result.exception
        return result.stdout

    return invoke_command


def test_text_survives_export_import_and_restart(invoke_classes, fake_model, tmp_path):
    output = invoke_classes("add", "Tit", "golden breast", "--text", TEXT)
    expected = ["breast color: yellow", "crown color: red", "tail color: blue"]
    assert "\n  ".join(["Inferred traits:", *expected]) in output
    invoke_classes("export", tmp_path / "classes.csv")
    assert "; ".join(expected) in invoke_classes("import", tmp_path / "classes.csv", state="copy")
    with Recognizer.load(fake_model, state=tmp_path / "copy") as recognizer:
        detail = recognizer.classes.get("Tit")
        assert (detail.text, detail.inferred_traits) == (TEXT, expected)
        assert recognizer.add_class("Tit", traits=detail.traits, text=TEXT).status == "unchanged"
        recognizer.add_class("Exact", traits=expected)
        image = toy.draw_bird(("red", "yellow", "blue"), 100)[0]
        first, second = recognizer.classify(image, mode="zsl").predictions
        assert first.score == second.score > 0


def test_text_overrules_the_base_class(invoke_classes, fake_model, tmp_path):
    invoke_classes("add", "Base", "green crown, breast and tail")
    invoke_classes("add", "Tit", "--like", "Base", "--text", TEXT)
    with Recognizer.load(fake_model, state=tmp_path / "state") as recognizer:
        assert recognizer.classes.get("Tit").text == TEXT
        expected = {"has_crown_color::red", "has_breast_color::green", "has_tail_color::blue"}
        assert set(Describer(recognizer).from_class("Tit")) == expected
