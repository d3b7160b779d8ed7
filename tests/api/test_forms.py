"""Options in form fields and in the query, and truncated forms, on every route."""

import json

import pytest

from tests.fixtures import toy
from tests.fixtures.support import assert_error

TRAITS = {"traits": ["tail color: red"]}
TABLE = b"name,traits\nTit,tail color: blue\n"
IMAGE_PATHS = [
    "/classify",
    "/classify/batch",
    "/gaze",
    "/describe",
    "/preview",
    "/classes/Tit/examples",
]
FILE_BODIES = {
    ("POST", "/classes"): json.dumps({"name": "Wren", **TRAITS}),
    ("PUT", "/classes/Wren"): json.dumps(TRAITS),
    ("POST", "/lookalikes"): json.dumps(TRAITS),
    ("PUT", "/lists/Forms"): json.dumps({"classes": ["Tit"]}),
}


@pytest.fixture(autouse=True)
def _registered_class(client):
    client.put("/classes/Tit", json=TRAITS).raise_for_status()


@pytest.fixture(params=[*(("POST", path) for path in IMAGE_PATHS), *FILE_BODIES], ids=" ".join)
def form_endpoint(request, image_bytes):
    """Return the method, path and valid files of each endpoint that accepts a form."""
    body = FILE_BODIES.get(request.param)
    return *request.param, {"file": body.encode()} if body else {"image": image_bytes}


def test_form_fields_are_equivalent_to_query_parameters(client, image_bytes):
    names = ["Tit", toy.get_name(toy.SEEN[0])]
    options = {"keep": "false", "top_k": "9", "classes": names, "box": "10,10,90,80"}
    for path, fields in (
        ("/classify", options),
        ("/classify", {"keep": "false", "mode": "zsl"}),
        ("/classify/batch", options),
        ("/gaze", {"format": "json", "class": "Tit"}),
        ("/describe", {"box": "0,0,20,20"}),
    ):
        expected = client.post(path, params=fields, files={"image": image_bytes}).raise_for_status()
        assert (
            client.post(path, data=fields, files={"image": image_bytes}).content == expected.content
        )
        assert client.post(path, files={"image": image_bytes}).content != expected.content
    response = client.post(
        "/classify?mode=zsl", data={"keep": "false"}, files={"image": image_bytes}
    )
    assert (response.json()["mode"], response.json()["image_id"]) == ("zsl", None)


def test_table_upload_accepts_replace_field(client):
    assert_error(client.post("/classes", files={"file": TABLE}), 409, "class_exists")
    response = client.post("/classes", data={"replace": "true"}, files={"file": TABLE})
    assert response.json()["classes"][0]["status"] == "replaced"


def test_unknown_fields_and_query_parameters_get_422(client, form_endpoint):
    method, path, files = form_endpoint
    for request in (
        {"files": files, "data": {"kep": "false"}},
        {"files": files, "params": {"kep": "false"}},
        {"files": files | {"kep": b"false"}},
    ):
        assert_error(client.request(method, path, **request), 422, "invalid_option", "'kep'")


def test_unknown_query_parameter_deletes_nothing(client, image_bytes):
    ids = client.post("/classes/Tit/examples", content=image_bytes).json()["examples"]
    response = client.delete("/classes/Tit/examples", params={"example_id": "other"})
    assert_error(response, 422, "invalid_option", "example_id")
    assert client.get("/classes/Tit/examples").json()["examples"] == ids
    assert client.get("/health/ready?probe=1").is_success


@pytest.mark.parametrize(
    ("query", "fields", "expected_substring"),
    [
        ("keep=true", {"keep": "false"}, "conflicts"),
        ("classes=Tit", {"classes": ["Tit", "Wren"]}, "'Wren'"),
        ("", {"keep": ["false", "true"]}, "one value"),
        ("keep=false&keep=true", {}, "one value"),
        ("", {"top_k": "0"}, "top_k"),
        ("", {"classes": [f"{number}" for number in range(1001)]}, "Too many fields"),
    ],
)
def test_conflicting_and_invalid_values_get_422(
    client, image_bytes, query, fields, expected_substring
):
    response = client.post(f"/classify?{query}", data=fields, files={"image": image_bytes})
    assert response.status_code == 422
    assert expected_substring in response.json()["detail"]


def test_equal_values_and_empty_fields_do_not_conflict(client, image_bytes):
    fields = {"keep": "false", "mode": "", "box": ""}
    response = client.post(
        "/classify?keep=false&mode=zsl", data=fields, files={"image": image_bytes}
    )
    assert (response.json()["mode"], response.json()["image_id"]) == ("zsl", None)


@pytest.mark.parametrize("path", ["/classify", "/classify/batch"])
def test_option_in_json_body_or_file_gets_422(client, image_bytes, path):
    assert_error(
        client.post(path, json={"image": "", "keep": False}), 422, "invalid_option", "keep"
    )
    files = {"image": image_bytes, "keep": b"false"}
    assert_error(client.post(path, files=files), 422, "invalid_option", "is a file")


def test_truncated_form_gets_422(client, form_endpoint):
    method, path, files = form_endpoint
    request = client.build_request(method, path, files=[*files.items()] * 3)
    body, headers = request.read(), {"Content-Type": request.headers["Content-Type"]}
    for length in (0, len(body) // 2, len(body) * 5 // 6, len(body) - len(b"--\r\n")):
        response = client.request(method, path, content=body[:length], headers=headers)
        assert_error(response, 422, "invalid_form", "truncated")
    assert client.get("/classes/Tit/examples").json()["examples"] == []


def test_openapi_lists_options_as_form_fields(client):
    paths = client.get("/openapi.json").json()["paths"]

    def get_field_names(path):
        content = paths[path]["post"]["requestBody"]["content"]
        return set(content["multipart/form-data"]["schema"]["properties"])

    options = {"mode", "top_k", "classes", "list", "box", "explain", "embedding", "keep"}
    assert get_field_names("/classify") == get_field_names("/classify/batch") == {"image", *options}
    assert get_field_names("/gaze") == {"image", "attribute", "class", "format", "box"}
    assert get_field_names("/classes") == {"file", "replace"}
    assert get_field_names("/preview") == {"image"}
