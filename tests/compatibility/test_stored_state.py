"""A released state opens with all of its contents, on SQLite and on PostgreSQL."""

from pathlib import Path

import numpy as np
import psycopg
import pytest

from gemzsl import Recognizer
from tests.compatibility.scenarios import SCORE_TOLERANCE, load_fixture, read_state, run_command
from tests.fixtures.support import run_server


@pytest.fixture(params=["sqlite", "postgresql"])
def released_state(request):
    """Return the state's location, and its contents as the release served them."""
    location = "sqlite"
    if request.param == "postgresql":
        location = request.getfixturevalue("postgres").create_database()
        with psycopg.connect(location) as connection:
            connection.execute(Path("postgresql.sql").read_bytes())
    return location, load_fixture(f"{request.param}.json")


def test_server_returns_released_contents(released_state):
    location, expected = released_state
    image = Path("photos/2.png").read_bytes()
    options = "--model", "model", "--state", location, "--device", "cpu", "--precision", "fp32"
    with run_server(*options) as client:
        names = expected["classes"], expected["lists"]
        actual = read_state(client, image, expected["image_id"], *names)
    assert actual["registered"] == expected["registered"]
    assert actual["examples"] == expected["examples"]
    assert sorted(actual["list_names"]["lists"]) == sorted(expected["lists"])
    for section in ("classes", "lists"):
        for name, fields in expected[section].items():
            assert {field: actual[section][name][field] for field in fields} == fields
    assert actual["scores"] == pytest.approx(expected["scores"], abs=SCORE_TOLERANCE)
    for name, scores in expected["list_scores"].items():
        assert actual["list_scores"][name] == pytest.approx(scores, abs=SCORE_TOLERANCE)
    assert actual["gaze"]["peak"] == expected["gaze"]["peak"]
    np.testing.assert_allclose(actual["gaze"]["heatmap"], expected["gaze"]["heatmap"], atol=1e-5)
    assert run_command("key", "--state", location).strip() == expected["api_key"]


def test_released_state_accepts_changes(released_state):
    location, expected = released_state
    with Recognizer.load("model", state=location, device="cpu") as recognizer:
        result = recognizer.add_class("100.Bolt", traits=["tail color: red"], replace=True)
        assert result.status == "replaced"
        recognizer.classes.remove("By Vector")
    with Recognizer.load("model", state=location, device="cpu") as recognizer:
        assert recognizer.classes.get("100.Bolt").traits == ["tail color: red"]
        assert set(recognizer.examples.ids("100.Bolt")) == set(expected["examples"]["100.Bolt"])
        result = recognizer.classify("photos/2.png", class_list="200.Hardware")
        assert [prediction.name for prediction in result.predictions] == ["100.Bolt"]
