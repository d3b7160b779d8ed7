import json
from contextlib import closing

from alembic import command, config
from sqlalchemy import text

from gemzsl import Recognizer
from gemzsl.storage.postgres import open_postgres
from gemzsl.storage.sqlite import open_sqlite
from tests.fixtures import toy

TRAITS = {"attributes": None, "traits": ["tail color: red"]}
CUB_FIELDS = {"attributes": dict.fromkeys(toy.ATTRIBUTES, 50.0), "traits": None}
FORMAT_2_CLASSES = {
    "bolt": ("100.Bolt", TRAITS),
    "100.bolt": ("_100.Bolt", TRAITS),
    "hex nut": ("Hex Nut", TRAITS),
    "scarlet tanager": ("Scarlet Tanager", CUB_FIELDS),
}


def write_format_2_state(location, image):
    def insert_row(table, *values):
        parameters = {f"value_{index}": value for index, value in enumerate(values)}
        placeholders = ", ".join(f":{name}" for name in parameters)
        connection.execute(text(f"INSERT INTO {table} VALUES ({placeholders})"), parameters)

    class_database, image_database = (open_postgres if isinstance(location, str) else open_sqlite)(
        location
    )
    with (
        closing(class_database),
        closing(image_database),
        class_database.begin_write() as connection,
    ):
        alembic_config = config.Config(attributes={"connection": connection})
        alembic_config.set_main_option("script_location", "gemzsl.storage:migrations")
        command.upgrade(alembic_config, "2")
        insert_row("vocabularies", "fingerprint", json.dumps(toy.ATTRIBUTES))
        for key, (name, fields) in FORMAT_2_CLASSES.items():
            insert_row("classes", key, name, "fingerprint", 0, json.dumps(fields, separators=",:"))
        insert_row("examples", "bolt", "example", "another version", b"", image)
        insert_row(
            "lists", "parts", "001.Parts", json.dumps(["300.Bolt", "400.Hex_Nut", "Removed"])
        )


def test_a_format_2_state_keeps_its_classes_examples_and_lists(model, state_location, image_bytes):
    write_format_2_state(state_location, image_bytes)
    with Recognizer.load(model, state=state_location) as recognizer:
        for name, fields in FORMAT_2_CLASSES.values():
            detail = recognizer.classes.get(name)
            assert (detail.name, detail.active) == (name, True)
            assert {"attributes": detail.attributes, "traits": detail.traits} == fields
        assert recognizer.add_class("200.Bolt", traits=["tail color: blue"]).status == "created"
        assert recognizer.examples.get_image("100.Bolt", "example") == image_bytes
        assert recognizer.examples.ids("200.Bolt") == []

        recognizer.lists.put("002.Parts", ["200.Bolt"])
        assert recognizer.lists.get("001.Parts").classes == ["100.Bolt", "Hex Nut", "Removed"]
        predictions = recognizer.classify(image_bytes, class_list="001.Parts").predictions
        assert {prediction.name for prediction in predictions} == {"100.Bolt", "Hex Nut"}

        for name, expected in (("139.Scarlet_Tanager", "replaced"), ("400.Hex_Nut", "created")):
            assert (
                recognizer.add_class(name, toy.get_vector(toy.SEEN[0]), replace=True).status
                == expected
            )
