"""Every name in the release's documented interface still exists. Additions are allowed."""

import inspect
from operator import attrgetter

import pytest

from gemzsl import GemzslError, Recognizer
from gemzsl.describing import Describer
from tests.compatibility.interface import collect_interface
from tests.compatibility.scenarios import load_fixture, run_command

# As in docs/cli-and-python.md of the release: positional parameters, then keyword parameters.
RECOGNIZER_METHODS = {
    "load": ("model", "state device runtime precision"),
    "classify": ("photo", "mode top_k classes class_list box explain embedding keep"),
    "classify_many": ("photos", ""),
    "gaze": ("photo", "image_id attribute class_name box"),
    "add_class": ("name attributes", "traits replace"),
    "add_classes": ("classes", "replace"),
    "import_classes": ("source", "replace dry_run"),
    "classes.summaries": ("", ""),
    "classes.get": ("name", ""),
    "classes.remove": ("name", ""),
    "examples.add": ("name photos", ""),
    "examples.ids": ("name", ""),
    "examples.remove": ("name example_id", ""),
    "lists.put": ("name classes", ""),
    "lists.get": ("name", ""),
    "lists.names": ("", ""),
    "lists.remove": ("name", ""),
}
DESCRIBER_METHODS = {"from_photo": ("photo", "box"), "from_class": ("name", "")}
# The docs show these two parameters by position only, under other names.
POSITIONAL_ONLY_METHODS = {"add_classes", "import_classes"}


@pytest.fixture
def released_recognizer():
    with Recognizer.load("model", state="sqlite", device="cpu") as recognizer:
        yield recognizer


def test_rest_command_and_output_names_exist():
    actual = collect_interface()
    expected = load_fixture("interface.json")
    missing = {part: sorted(set(names) - actual[part]) for part, names in expected.items()}
    assert missing == {part: [] for part in expected}


@pytest.mark.parametrize("recipe_name", load_fixture("recipes.json"))
def test_recipe_accepts_released_keys(recipe_name, toy_data):
    settings = load_fixture("recipes.json")[recipe_name]
    overrides = [f"--set={setting}" for setting in settings]
    run_command("train", toy_data, "--check", "--recipe", recipe_name, *overrides)


def test_check_rejects_unknown_recipe_key(toy_data, capsys):
    """Otherwise `test_recipe_accepts_released_keys` could not fail."""
    run_command("train", toy_data, "--check", "--set=look.misspelled=1", expected_status=1)
    assert "look.misspelled" in capsys.readouterr().err


def test_python_methods_accept_documented_parameters(released_recognizer):
    describer = Describer(released_recognizer)
    objects = (released_recognizer, RECOGNIZER_METHODS), (describer, DESCRIBER_METHODS)
    for instance, methods in objects:
        for name, (positional, keywords) in methods.items():
            signature = inspect.signature(attrgetter(name)(instance))
            bound = signature.bind(*positional.split(), **{key: key for key in keywords.split()})
            if name not in POSITIONAL_ONLY_METHODS:
                assert list(bound.arguments) == list(bound.arguments.values()), name


def test_python_results_have_documented_fields(released_recognizer):
    recognizer = released_recognizer
    options = {"mode": "zsl", "top_k": 1, "class_list": "200.Hardware", "box": (0, 0, 99, 90)}
    flags = {"explain": True, "embedding": True, "keep": True}
    result, error = recognizer.classify_many(["photos/0.png", b""], **options, **flags)
    assert isinstance(error, GemzslError)
    assert (error.code, type(error.detail)) == ("empty_image", str)
    assert (result.model, result.mode, result.width, result.height) == ("model", "zsl", 128, 96)
    (prediction,) = result.predictions
    assert prediction.seen is False
    evidence = [*prediction.explanation.for_, *prediction.explanation.against][0]
    assert evidence.attribute.startswith(evidence.group)
    assert all(hasattr(evidence, field) for field in ("weight", "x", "y"))

    heatmap = recognizer.gaze(image_id=result.image_id)
    assert heatmap.grid.sum() == pytest.approx(1, abs=1e-4)
    assert all(hasattr(heatmap.peak, field) for field in ("x", "y"))
    assert heatmap.mask().size == heatmap.overlay().size

    registration = recognizer.add_class("New", Describer(recognizer).from_class("By Map"))
    assert (registration.name, registration.seen, registration.status) == ("New", False, "created")
    assert registration.confused_with[0].name == "By Map"
    assert registration.confused_with[0].similarity > 0.99
    assert isinstance(registration.helpful_groups, list)
