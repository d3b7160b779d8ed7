"""Tests of the endpoints and `Describer` methods behind the page's editor and previews."""

import io

import pytest
from PIL import ExifTags, Image

from gemzsl.describing import Describer
from gemzsl.descriptions.description import Description
from tests.fixtures import toy
from tests.fixtures.support import assert_error, encode_image


def test_traits_suggested_for_image_beat_chance(recognizer):
    is_correct = []
    for species in toy.UNSEEN:
        attributes = Describer(recognizer).from_photo(toy.draw_bird(species, 100)[0])
        for part, color in zip(toy.PARTS, species, strict=True):
            is_correct.append(f"has_{part}_color::{color}" in attributes)
    assert sum(is_correct) > len(is_correct) / 2


@pytest.mark.parametrize(
    "fields",
    [
        {"attributes": toy.get_vector(toy.UNSEEN[0])},
        {"traits": ["Crown colour: blue, red"], "attributes": {"tail color: red": 0.3}},
    ],
)
def test_describe_response_round_trips_unchanged(client, fields):
    client.post("/classes", json={"name": "Tit"} | fields)
    description = client.get("/describe", params={"class": "tit"}).json()
    assert client.put("/classes/Tit", json=description).json()["status"] == "unchanged"


def test_lookalikes_match_registration_response_and_store_nothing(client):
    fields = {"name": "Tit", "traits": ["crown color: blue"]}
    lookalikes = client.post("/lookalikes", json=fields).json()
    assert_error(client.get("/describe", params={"class": "Tit"}), 422, "unknown_class")
    registered = client.post("/classes", json=fields).json()
    assert lookalikes.items() <= registered.items()
    assert client.post("/lookalikes", json=fields).json() == lookalikes
    response = client.post("/lookalikes", json={"traits": fields["traits"]})
    nearest = response.json()["confused_with"][0]
    assert (nearest["name"], nearest["similarity"]) == ("Tit", pytest.approx(1, abs=1e-3))
    assert_error(client.post("/lookalikes", json=[]), 422, "invalid_description")


def test_preview_is_rotated_downscaled_and_stripped_of_exif(client):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation], exif[ExifTags.Base.Make] = 6, "A camera"
    rotated = encode_image(Image.new("RGB", (3200, 800)), "JPEG", exif=exif)
    with Image.open(io.BytesIO(client.post("/preview", content=rotated).content)) as preview:
        assert (preview.format, preview.size, dict(preview.getexif())) == ("JPEG", (400, 1600), {})
    assert_error(client.post("/preview", content=b"text"), 422, "not_an_image")


def test_override_in_percent_does_not_rescale_other_fractions(recognizer):
    attributes = {"has_crown_color::red": 0.9, "has_tail_color::blue": 0.8}
    actual = Describer(recognizer).apply_overrides(
        attributes, Description("Tit", {"tail color: red": 50})
    )
    assert actual == {"has_crown_color::red": 0.9, "has_tail_color::red": 0.5}
