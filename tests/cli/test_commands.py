"""End-to-end tests of the commands, each run in a subprocess."""

import csv
import json
import os
import subprocess
import sys

import pytest
from PIL import Image

from tests.fixtures import toy


def test_classes_import_add_export_and_remove(run_cli, toy_data, tmp_path):
    assert "Dry run: 6 created" in run_cli("classes", "import", toy_data, "--dry-run").stdout
    assert (
        "6 created, 0 replaced, 0 unchanged, 32 seen"
        in run_cli("classes", "import", toy_data).stdout
    )
    assert (
        "=Tit: created"
        in run_cli("classes", "add", "=Tit", "crown color: blue", "-t", "tail colour: red").stdout
    )
    assert "add --replace" in run_cli("classes", "add", "=Tit", "crown color: red").stderr
    run_cli("classes", "export", tmp_path / "all.csv")
    (existing_path := tmp_path / "existing.csv").write_text("name,traits")
    assert "--overwrite" in run_cli("classes", "export", existing_path).stderr
    assert existing_path.read_text() == "name,traits"
    run_cli("classes", "remove", "=tit")
    assert run_cli("classes", "list").stdout.count("registered") == 6
    assert (
        "1 created, 0 replaced, 6 unchanged"
        in run_cli("classes", "import", tmp_path / "all.csv").stdout
    )
    assert run_cli("attributes", "tail").stdout == "tail color: red, blue, yellow, green\n"


def test_classify_records_an_unreadable_file_and_continues(
    run_cli, environment, fake_model, toy_data, tmp_path, image_bytes
):
    environment["GEMZSL_MODEL"] = str(fake_model)
    (image_directory := tmp_path / "photos").mkdir()
    (image_directory / "a, é.JPG").write_bytes(image_bytes)
    (image_directory / "broken.jpg").write_bytes(image_bytes[:100])
    run_cli("classes", "import", toy_data)
    result = run_cli(
        "classify", image_directory, "--output", tmp_path / "out.csv", "--top-k", 2, "--mode", "zsl"
    )
    assert (result.returncode, result.stdout) == (0, "")
    assert "1 of 2" in result.stderr
    first, second, error_row = csv.DictReader(
        (tmp_path / "out.csv").read_text("utf-8").splitlines()
    )
    assert list(first) == ["path", "rank", "name", "probability", "seen", "unknown", "error"]
    assert first["path"] == str(image_directory / "a, é.JPG")
    assert first["name"] == toy.get_name(toy.UNSEEN[0])
    assert (second["rank"], second["seen"]) == ("2", "false")
    assert "cut off" in error_row["error"]


def test_class_list_restricts_the_candidates(run_cli, tmp_path, image_bytes):
    names = [toy.get_name(species) for species in toy.SEEN[:2]]
    (tmp_path / "bird.png").write_bytes(image_bytes)
    run_cli("lists", "set", "Garden", *names)
    assert run_cli("lists", "show", "garden").stdout.splitlines() == names
    rows = csv.DictReader(run_cli("classify", tmp_path, "--list", "garden").stdout.splitlines())
    assert sorted(row["name"] for row in rows) == sorted(names)
    run_cli("lists", "remove", "garden")
    assert run_cli("lists", "show").stdout == ""


def test_gaze_writes_an_overlay_and_protects_its_input(run_cli, tmp_path, image_bytes):
    (tmp_path / "bird.png").write_bytes(image_bytes)
    assert run_cli("gaze", tmp_path / "bird.png", "--output", tmp_path / "gaze.png").returncode == 0
    with Image.open(tmp_path / "gaze.png") as image:
        assert image.size == (128, 96)
    assert run_cli("gaze", tmp_path / "bird.png", "--output", tmp_path / "bird.png").returncode == 1
    assert (tmp_path / "bird.png").read_bytes() == image_bytes


def test_sheet_has_panels_for_image_gaze_and_top_traits(run_cli, tmp_path, image_bytes):
    (tmp_path / "bird.png").write_bytes(image_bytes)
    run_cli("gaze", tmp_path / "bird.png", "-o", tmp_path / "sheet.png", "--sheet", "--top", 2)
    with Image.open(tmp_path / "sheet.png") as sheet:
        panels = {sheet.crop((x, 72, x + 400, 372)).tobytes() for x in range(20, sheet.width, 420)}
    assert len(panels) == 4


def test_evaluate_reproduces_manifest_metrics_and_creates_no_state(
    run_cli, model, toy_data, tmp_path
):
    actual = json.loads(run_cli("evaluate", toy_data, "--json", "--device", "cpu").stdout)
    expected = json.loads((model / "manifest.json").read_text())["accuracy"]
    for name in ("t1", "unseen", "seen", "h", "gaze_auc", "gaze_nss"):
        assert actual[name] == pytest.approx(expected[name], rel=0.05)
    assert actual["gaze_nss"] > actual["prior_nss"]
    assert not (tmp_path / "state").exists()


def test_train_check_validates_data_and_writes_nothing(run_cli, toy_data, tmp_path):
    result = run_cli("train", toy_data, "--output", tmp_path / "new", "--check")
    assert (result.returncode, (tmp_path / "new").exists()) == (0, False)
    assert "32 seen classes with 384 training images" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["classify", "nowhere.jpg"], "nowhere.jpg"),
        (["classify", __file__], "not a readable image"),
        (["classify", __file__, "--mode", "zsl"], "Register one"),
        (["classify", __file__, "--output", "nowhere/out.csv"], "no directory nowhere"),
        (["classes", "import", "nowhere.csv"], "does not exist"),
        (["classes", "add", "Tit", "crown color: mauve"], "Nearest"),
        (["classes", "add", "Tit"], "gemzsl attributes"),
        (["attributes", "crwn"], "crown color"),
        (["classes", "remove", "Dodo"], "no class 'Dodo'"),
        (["serve", "--model", "fish"], "birds"),
        (["serve", "--state", __file__], "writable directory"),
        (["serve", "--device", "tpu"], "cuda"),
        (["fly"], "fly"),
    ],
)
def test_user_error_prints_one_line(run_cli, arguments, expected_message):
    result = run_cli(*arguments)
    assert result.returncode != 0
    assert len(result.stderr.splitlines()) == 1
    assert expected_message in result.stderr


def test_serving_imports_no_training_library(model):
    program = (
        "import sys, gemzsl.cli.main, gemzsl.api.server.runner; from gemzsl import Recognizer;"
        f"Recognizer.load({str(model)!r}); print(*sys.modules)"
    )
    modules = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert not modules & {"torch", "onnx", "scipy"}
    # That module only declares the training commands.
    training_modules = {name for name in modules if name.startswith("gemzsl_training.")}
    assert training_modules == {"gemzsl_training.cli"}


@pytest.mark.parametrize("command", ["train", "evaluate", "calibrate"])
def test_missing_train_extra_error_shows_the_install_command(
    command, environment, toy_data, tmp_path
):
    program = (
        "import sys; sys.modules |= dict.fromkeys(['torch', 'timm', 'scipy', 'onnxscript']);"
        "from gemzsl.cli.main import main; main()"
    )
    options = [] if command == "evaluate" else ["--output", tmp_path / "model"]
    argv = [sys.executable, "-c", program, command, toy_data, *options]
    result = subprocess.run(argv, capture_output=True, text=True, env=os.environ | environment)
    assert result.returncode == 1
    assert f"`gemzsl {command}` needs the `train` extra: pip install '.[train]'" in result.stderr
