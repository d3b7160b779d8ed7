"""Descriptions and class tables through the Python API, the REST API and the CLI."""

import csv
import io
import json
from urllib.parse import quote

import numpy as np
import pytest

from gemzsl import GemzslError, Recognizer
from gemzsl.descriptions.class_table import write_table
from tests.descriptions.helpers import create_workbook
from tests.fixtures import toy

VECTOR = [round(value, 1) for value in toy.get_vector(toy.UNSEEN[0])]
HEADER, ROW = ["name", *toy.ATTRIBUTES], ["Mésange", *VECTOR]


class PythonInterface:
    def __init__(self, recognizer, directory, _request):
        self.recognizer, self.table_path = recognizer, directory / "classes.csv"

    def add_table(self, data):
        self.table_path.write_bytes(data)
        self.recognizer.import_classes(self.table_path)

    def add_class(self, name, attributes):
        self.recognizer.add_class(name, attributes)

    def remove_class(self, name):
        self.recognizer.classes.remove(name)

    def export_table(self):
        classes = self.recognizer.classes
        return "".join(write_table(classes.iter_descriptions(), classes.vocabulary)).encode()

    def get_unseen_scores(self, image):
        result = self.recognizer.classify(image, top_k=1000)
        return {
            prediction.name: prediction.score
            for prediction in result.predictions
            if not prediction.seen
        }


class CliInterface(PythonInterface):
    """Modifies the classes through the CLI, and classifies through the Python API."""

    def __init__(self, recognizer, directory, request):
        super().__init__(recognizer, directory, request)
        run_in_process = request.getfixturevalue("run_in_process")
        self.run_command = lambda *argv: run_in_process("classes", *argv, "--state", directory)

    def add_table(self, data):
        self.table_path.write_bytes(data)
        self.run_command("import", self.table_path)

    def add_class(self, name, attributes):
        is_map = isinstance(attributes, dict)
        columns = attributes.keys() if is_map else toy.ATTRIBUTES
        cells = attributes.values() if is_map else attributes
        self.add_table(create_csv([["name", *columns], [name, *cells]]))

    def remove_class(self, name):
        self.run_command("remove", name)

    def export_table(self):
        self.run_command("export", self.table_path, "--overwrite")
        return self.table_path.read_bytes()


class RestInterface:
    def __init__(self, _recognizer, _directory, request):
        self.client = request.getfixturevalue("client")

    def send_request(self, method, path, content=None):
        response = self.client.request(method, path, content=content)
        if response.is_error:
            error = GemzslError(**response.json())
            error.status = response.status_code
            raise error
        return response

    def add_table(self, data):
        self.send_request("POST", "/classes", data)

    def add_class(self, name, attributes):
        self.send_request("POST", "/classes", json.dumps({"name": name, "attributes": attributes}))

    def remove_class(self, name):
        self.send_request("DELETE", f"/classes/{quote(name, safe='')}")

    def export_table(self):
        return self.send_request("GET", "/classes?format=csv").content

    def get_unseen_scores(self, image):
        result = self.send_request("POST", "/classify?top_k=1000", image).json()
        return {
            prediction["name"]: prediction["score"]
            for prediction in result["predictions"]
            if not prediction["seen"]
        }


@pytest.fixture(params=[PythonInterface, CliInterface, RestInterface])
def interface(request, model, tmp_path):
    with Recognizer.load(model, state=tmp_path) as recognizer:
        yield request.param(recognizer, tmp_path, request)


def create_csv(rows, delimiter=",", line_terminator="\n", encoding="utf-8"):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=line_terminator).writerows(rows)
    return text.getvalue().encode(encoding)


def get_error_detail(function, *arguments, status=422):
    """Assert that the call raises an error with `status`, and return its message."""
    with pytest.raises(GemzslError) as error:
        function(*arguments)
    assert error.value.status == status
    return error.value.detail


def test_an_invalid_vector_error_names_the_class_the_attribute_and_the_cause(
    interface, image_bytes
):
    for invalid_value in (float("nan"), float("inf"), 1e39, "seven"):
        detail = get_error_detail(interface.add_class, "Tit", [*VECTOR[:-1], invalid_value])
        assert all(substring in detail for substring in ("Tit", toy.ATTRIBUTES[-1], "number"))
    assert "Tit" in get_error_detail(interface.add_class, "Tit", [0] * 12)
    for invalid_value in (VECTOR[:-1], [*VECTOR, 1]):
        assert any(
            substring in get_error_detail(interface.add_class, "Tit", invalid_value)
            for substring in ("12 attributes", "header")
        )
    assert "has_crown_color::red" in get_error_detail(
        interface.add_class, "Tit", {"crwon color: red": 90}
    )
    assert not interface.get_unseen_scores(image_bytes)


def test_scores_are_invariant_to_the_scale(interface, image_bytes):
    for name, divisor in (("Percent", 1), ("Fractions", 100), ("Unit", np.linalg.norm(VECTOR))):
        interface.add_class(name, (np.array(VECTOR) / divisor).tolist())
    scores = interface.get_unseen_scores(image_bytes)
    assert list(scores.values()) == pytest.approx([scores["Percent"]] * 3, abs=1e-3)


def test_names_round_trip_unchanged_and_are_escaped_in_exports(interface, image_bytes):
    names = {"Mésange", "シジュウカラ", "a/b", 'It\'s "x"', "🐦", "<script>", "=SUM(A1)"}
    for name in names:
        interface.add_class(name, VECTOR)
    assert "Mésange" in get_error_detail(
        interface.add_class, " MÉSANGE  ", VECTOR[::-1], status=409
    )
    exported = interface.export_table()
    assert not any(row[0].startswith("=") for row in csv.reader(io.StringIO(exported.decode())))
    for name in names:
        interface.remove_class(name)
    assert not interface.get_unseen_scores(image_bytes)
    interface.add_table(exported)
    assert interface.get_unseen_scores(image_bytes).keys() == names


def test_table_format_variants_give_the_same_scores(interface, image_bytes):
    interface.add_table(create_csv([HEADER, ROW]))
    expected = interface.get_unseen_scores(image_bytes)
    for data in (
        create_csv([HEADER, [str(cell).replace(".", ",") for cell in ROW]], delimiter=";"),
        create_csv([HEADER, ROW], delimiter="\t"),
        create_csv([HEADER, ROW], line_terminator="\r\n", encoding="utf-8-sig"),
        create_csv([HEADER, [ROW[0], *(f"{cell}%" for cell in VECTOR)]]),
        create_csv([[f" {cell.upper()} " for cell in HEADER], ROW]),
        create_csv([HEADER[::-1], ROW[::-1]]),
        create_csv([["Birds of my garden"], [], HEADER, [""] * 13, ROW, []]),
        create_workbook([["Birds of my garden"], HEADER, ROW]),
    ):
        interface.remove_class(ROW[0])
        interface.add_table(data)
        assert interface.get_unseen_scores(image_bytes) == pytest.approx(expected, abs=1e-3)


def test_an_invalid_table_registers_nothing(interface, image_bytes):
    for encoding in ("cp1252", "utf-16"):
        assert "UTF-8" in get_error_detail(
            interface.add_table, create_csv([HEADER, ROW], encoding=encoding)
        )
    rows = [[f"Bird {index}", *VECTOR] for index in range(1000)]
    rows[700][3] = "9O"
    detail = get_error_detail(interface.add_table, create_csv([HEADER, *rows]))
    assert "Row 702" in detail
    assert HEADER[3] in detail
    assert not interface.get_unseen_scores(image_bytes)
