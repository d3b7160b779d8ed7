"""Registering classes by `text` through REST."""

from tests.fixtures.support import assert_error

TEXT = "A scarlet cap and a lemon chest; the tail is azure. It sings from green hedges."
TRAITS = ["crown color: red", "breast color: yellow", "tail color: blue"]


def test_text_is_registered_corrected_and_exported(fake_model_client):
    client = fake_model_client
    response = client.post("/classes", json={"name": "Tit", "text": TEXT})
    assert (response.status_code, response.json()["inferred_traits"]) == (201, TRAITS)
    detail = client.get("/classes/Tit").json()
    assert (detail["text"], detail["inferred_traits"]) == (TEXT, TRAITS)
    assert client.put("/classes/Tit", json=detail).json()["status"] == "unchanged"

    reworded = {"name": "Tit", "text": f"{TEXT} Common."}
    assert_error(client.post("/classes", json=reworded), 409, "class_exists")
    corrected = client.put("/classes/Tit", json={"text": TEXT, "traits": ["tail color: green"]})
    assert corrected.json()["inferred_traits"] == TRAITS[:2]
    stated = client.get("/describe", params={"class": "Tit", "include_text": False}).json()
    assert stated == {"attributes": {"has_tail_color::green": True}}

    expected = client.get("/classes/Tit").json()
    table = client.get("/classes?format=csv").content
    client.delete("/classes/Tit").raise_for_status()
    client.post("/classes", content=table).raise_for_status()
    assert client.get("/classes/Tit").json() == expected


def test_loose_traits_and_errors(fake_model_client):
    def register(name, **fields):
        return fake_model_client.post("/classes", json={"name": name, **fields})

    assert register("Loose", traits=["red crown"]).json()["inferred_traits"] == TRAITS[:1]
    assert "inferred_traits" not in register("Exact", traits=TRAITS).json()
    assert_error(register("Typo", traits=["red crwon"]), 422, "unknown_attribute")
    assert_error(register("Empty", text="Sings at dawn."), 422, "invalid_description", "`text`")
