"""The `/gaze` routes."""

import io
import math

import numpy as np
import pytest
from PIL import Image

from tests.fixtures import toy
from tests.fixtures.support import assert_error, encode_image

IMAGE, PART_CENTERS = toy.draw_bird(toy.SEEN[0], 100)


@pytest.fixture
def image_id(client):
    return client.post("/classify", content=encode_image(IMAGE)).json()["image_id"]


@pytest.mark.parametrize(
    ("query", "expected_points"),
    [
        ({}, PART_CENTERS[:1]),
        ({"attribute": toy.get_traits(toy.SEEN[0])[0]}, PART_CENTERS),
        ({"attribute": toy.get_traits(toy.SEEN[0])[2]}, PART_CENTERS),
        ({"class": toy.get_name(toy.SEEN[0])}, PART_CENTERS),
    ],
)
def test_heatmap_peak_is_on_the_bird_in_every_format(client, image_id, query, expected_points):
    def request_with_get_and_post(output_format):
        params = {**query, "format": output_format}
        yield client.get("/gaze", params={**params, "image_id": image_id}).raise_for_status()
        yield client.post("/gaze", params=params, content=encode_image(IMAGE)).raise_for_status()

    def is_near_expected_point(x, y):
        return min(math.dist((x, y), point) for point in expected_points) < 20

    for response in request_with_get_and_post("json"):
        result = response.json()
        grid = np.array(result["heatmap"])
        row, column = np.unravel_index(grid.argmax(), grid.shape)
        assert grid.sum() == pytest.approx(1)
        assert (result["width"], result["height"]) == IMAGE.size
        assert is_near_expected_point(**result["peak"])
        assert is_near_expected_point(
            (column + 0.5) / grid.shape[1] * 128, (row + 0.5) / grid.shape[0] * 96
        )
    for response in request_with_get_and_post("mask"):
        mask = Image.open(io.BytesIO(response.content))
        assert (mask.format, mask.mode, mask.size) == ("PNG", "L", IMAGE.size)
        assert is_near_expected_point(*divmod(int(np.argmax(mask)), 128)[::-1])
    for response in request_with_get_and_post("overlay"):
        overlay = Image.open(io.BytesIO(response.content))
        assert (overlay.format, overlay.mode, overlay.size) == ("PNG", "RGB", IMAGE.size)


def test_invalid_heatmap_request_is_rejected(client, image_id):
    assert_error(client.get("/gaze?image_id=guess"), 404, "image_not_found", "15 minutes")
    assert_error(client.get("/gaze"), 422, "invalid_option", "image_id")
    url = f"/gaze?image_id={image_id}"
    assert_error(
        client.get(f"{url}&attribute=crown+colr:red"),
        422,
        "unknown_attribute",
        "has_crown_color::red",
    )
    assert_error(client.get(f"{url}&class=Dodo"), 422, "unknown_class")
    assert_error(client.get(f"{url}&class=a&attribute=b"), 422, "invalid_option", "not both")


def test_keep_false_returns_no_image_id(client, image_bytes):
    assert client.post("/classify?keep=false", content=image_bytes).json()["image_id"] is None
