import pytest

from gemzsl import GemzslError, Recognizer
from tests.fixtures.support import assert_error, run_server
from tests.fixtures.unrelated_model import TRAITS, register_with_unrelated_model


def test_a_model_cannot_change_an_unrelated_models_class(
    model, state_location, tmp_path, image_bytes
):
    other_model = register_with_unrelated_model(model, tmp_path / "other", state_location, "Crane")
    with (
        Recognizer.load(model, state=state_location) as recognizer,
        Recognizer.load(other_model, state=state_location) as owner,
    ):
        example_ids = owner.examples.add("Crane", [image_bytes])
        for write in (
            lambda: recognizer.add_class("crane", traits=["tail color: red"]),
            lambda: recognizer.add_class("crane", traits=["tail color: red"], replace=True),
            lambda: recognizer.examples.add("crane", [image_bytes]),
        ):
            with pytest.raises(GemzslError) as error:
                write()
            assert error.value.code == "class_of_other_model"
        assert owner.classes.get("Crane").traits == TRAITS
        assert owner.examples.ids("Crane") == example_ids

        recognizer.classes.remove("Crane")
        recognizer.add_class("Crane", traits=["tail color: red"])
        assert recognizer.examples.ids("Crane") == []


def test_rest_omits_an_unrelated_models_class_only_on_request(model, tmp_path):
    register_with_unrelated_model(model, tmp_path / "other", tmp_path / "state", "Crane")
    description = {"traits": ["tail color: red"]}
    with run_server("--model", model, "--state", tmp_path / "state") as client:
        assert_error(client.put("/classes/Crane", json=description), 409, "class_of_other_model")
        client.put("/classes/Tit", json=description).raise_for_status()
        assert_error(
            client.get("/classes?format=csv"), 409, "class_inactive", "Crane", "skip_inactive"
        )
        lines = client.get("/classes?format=csv&skip_inactive=true").text.splitlines()
    assert [line.split(",")[0] for line in lines[1:]] == ["Tit"]
