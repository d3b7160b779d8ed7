"""The `/classes` routes, including example images."""

from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import pytest

from tests.fixtures import toy
from tests.fixtures.support import assert_error, encode_image

DESCRIPTION_A, DESCRIPTION_B = (
    {"attributes": toy.get_vector(species)} for species in toy.UNSEEN[:2]
)
SEEN_NAME = toy.get_name(toy.SEEN[0])


def get_registered_names(client):
    return [
        entry["name"] for entry in client.get("/classes").json()["classes"] if not entry["seen"]
    ]


@pytest.mark.parametrize(
    "name",
    [
        "Mésange",
        "シジュウカラ",
        "a/b",
        "a/examples",
        "a/examples/b",
        'It\'s "x"',
        "🐦",
        "<script>",
        "=SUM(A1)",
        "50% ?#",
    ],
)
def test_special_characters_in_name_are_preserved(client, name):
    url = f"/classes/{quote(name, safe='')}"
    assert client.post("/classes", json={"name": name, **DESCRIPTION_A}).status_code == 201
    assert client.get(url).json().items() >= {"name": name, "seen": False, **DESCRIPTION_A}.items()
    assert client.get(f"{url}/examples").json() == {"examples": []}
    table = client.get("/classes?format=csv").content
    assert client.delete(url).status_code == 204
    assert_error(client.get(url), 404, "class_not_found")
    assert client.post("/classes", files={"file": table}).status_code == 201
    assert get_registered_names(client) == [name]


def test_existing_name_conflicts_unless_replaced(client):
    assert (
        client.post("/classes", json={"name": "Blue Tit", **DESCRIPTION_A}).json()["status"]
        == "created"
    )
    assert (
        client.post("/classes", json={"name": "Blue Tit", **DESCRIPTION_A}).json()["status"]
        == "unchanged"
    )
    assert_error(
        client.post("/classes", json={"name": " blue  TIT", **DESCRIPTION_B}),
        409,
        "class_exists",
        "Blue Tit",
    )
    assert (
        client.post("/classes?replace=true", json={"name": "Blue Tit", **DESCRIPTION_B}).status_code
        == 201
    )
    assert client.get("/classes/blue_tit").json()["attributes"] == DESCRIPTION_B["attributes"]


def test_put_creates_replaces_and_accepts_get_response(client):
    assert client.put("/classes/Tit", json=DESCRIPTION_A).status_code == 201
    assert (
        client.put(
            "/classes/Tit", json=client.get("/classes/Tit").json() | DESCRIPTION_B
        ).status_code
        == 200
    )
    assert client.get("/classes/Tit").json()["attributes"] == DESCRIPTION_B["attributes"]
    assert_error(
        client.put("/classes/Tit", json={"name": "Owl", **DESCRIPTION_A}),
        422,
        "invalid_description",
        "URL",
    )


def test_seen_classes_are_read_only(client, image_bytes):
    url = f"/classes/{SEEN_NAME}"
    assert client.get(url).json().items() >= {"seen": True, "predicted": True}.items()
    for response in (
        client.post("/classes?replace=true", json={"name": SEEN_NAME, **DESCRIPTION_A}),
        client.put(url, json=DESCRIPTION_A),
        client.delete(url),
        client.post(f"{url}/examples", files={"image": image_bytes}),
    ):
        assert_error(response, 409, "seen_class")


def test_bulk_registration_is_atomic(client):
    client.post("/classes", json={"name": "Old", **DESCRIPTION_A})
    valid_classes = [{"name": f"Bird {index}", **DESCRIPTION_A} for index in range(999)]
    assert_error(
        client.post("/classes", json=[*valid_classes, {"name": "Bad", "attributes": [1]}]),
        422,
        "invalid_description",
        "Item 1000",
        "Bad",
    )
    assert_error(
        client.post("/classes", json=[*valid_classes, {"name": "Old", **DESCRIPTION_B}]),
        409,
        "class_exists",
    )
    assert_error(
        client.post("/classes", json=[*valid_classes, {"name": "bird 5", **DESCRIPTION_B}]),
        409,
        "duplicate_class",
    )
    rows = "".join(f"Bird {index},{'x5' if index == 700 else 5}\n" for index in range(1000))
    response = client.post(
        "/classes", content=f"name,tail color: red\n{rows}", headers={"content-type": "text/csv"}
    )
    assert_error(response, 422, "invalid_description", "Row 702", "has_tail_color::red")
    assert get_registered_names(client) == ["Old"]
    assert len(client.post("/classes", json=valid_classes).json()["classes"]) == 999
    with ThreadPoolExecutor(4) as pool:
        assert set(
            pool.map(
                lambda body: client.delete(f"/classes/{body['name']}").status_code, valid_classes
            )
        ) == {204}


@pytest.mark.parametrize("number", ["NaN", "1e999", "1e39", "-Infinity", '"7"'])
def test_invalid_number_error_names_class_and_index(client, number):
    body = f'{{"name": "Tit", "attributes": [{"1," * 11}{number}]}}'
    assert_error(
        client.post("/classes", content=body), 422, "invalid_description", "Tit", "attributes[11]"
    )


def test_invalid_class_body_is_rejected(client, image_bytes):
    assert_error(client.post("/classes", content=image_bytes), 422, "not_utf8")
    assert_error(client.post("/classes", content="[" * 5000), 413, "json_too_deep")
    assert_error(client.post("/classes", json=[]), 422, "invalid_description")
    assert_error(client.post("/classes", json=[3]), 422, "invalid_description")


def test_concurrent_registration_of_one_name_succeeds_once(client):
    with ThreadPoolExecutor(2) as pool:
        for attempt in range(10):
            bodies = [
                {"name": f"Race {attempt}", **description}
                for description in (DESCRIPTION_A, DESCRIPTION_B)
            ]
            statuses = pool.map(lambda body: client.post("/classes", json=body).status_code, bodies)
            assert sorted(statuses) == [201, 409]


def test_registration_returns_similar_classes_and_helpful_groups(client):
    duplicate = client.post(
        "/classes", json={"name": "Twin", "attributes": toy.get_vector(toy.SEEN[0])}
    ).json()
    assert duplicate["confused_with"][0].items() >= {"name": SEEN_NAME, "seen": True}.items()
    assert duplicate["helpful_groups"] == []
    partial_description = client.post(
        "/classes", json={"name": "Brief", "traits": ["crown color: red"]}
    ).json()
    assert sorted(partial_description["helpful_groups"]) == ["has_breast_color", "has_tail_color"]


def test_example_images_are_added_read_and_deleted(client):
    url = "/classes/Tit/examples"
    files = [("image", encode_image(toy.draw_bird(toy.UNSEEN[0], seed)[0])) for seed in range(3)]
    assert_error(client.post(url, files=files), 404, "class_not_found")
    client.put("/classes/Tit", json=DESCRIPTION_A)
    assert_error(
        client.post(url, files=[*files, ("image", b"junk")]), 422, "not_an_image", "Image 4"
    )
    assert client.get(url).json() == {"examples": []}
    example_ids = client.post(url, files=files + files).json()["examples"]
    assert len(example_ids) == 3
    assert client.get(f"{url}/{example_ids[0]}").content.startswith(b"\xff\xd8")
    assert client.delete(f"{url}/{example_ids[0]}").status_code == 204
    assert_error(client.get(f"{url}/{example_ids[0]}"), 404, "example_not_found")
    client.put("/classes/Tit", json=DESCRIPTION_B)
    assert client.get("/classes/Tit").json()["examples"] == 2
    client.delete("/classes/Tit")
    client.put("/classes/Tit", json=DESCRIPTION_A)
    assert client.get(url).json() == {"examples": []}
