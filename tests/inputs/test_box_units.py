"""A fractional box selects the same region as its pixel box in every interface."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from gemzsl.describing import Describer
from gemzsl.images.decode import Box, decode_image
from tests.fixtures.support import encode_image, run_gemzsl

FRACTIONS, PIXELS = (0.125, 0.25, 0.75, 1.01), (16, 24, 96, 96)


def format_box(box):
    return ",".join(map(str, box))


@given(st.integers(0, 19), st.integers(0, 9), st.integers(1, 8))
def test_fractions_refer_to_the_upright_image(x0, y0, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    data = encode_image(
        Image.new("RGB", (20, 40) if orientation > 4 else (40, 20)), "JPEG", exif=exif
    )
    assert decode_image(data, 64, Box(x0 / 40, y0 / 20, 0.5, 0.5)).box == (x0, y0, 20, 10)


def test_fractions_match_pixels_in_python(recognizer, image_bytes):
    expected = recognizer.classify(image_bytes, box=PIXELS)
    assert recognizer.classify(image_bytes, box=FRACTIONS) == expected
    assert recognizer.gaze(image_bytes, box=FRACTIONS).box == PIXELS
    describer = Describer(recognizer)
    assert describer.from_photo(image_bytes, FRACTIONS) == describer.from_photo(image_bytes, PIXELS)


def test_fractions_match_pixels_in_rest(client, image_bytes):
    for path in ("/classify?keep=false&", "/gaze?format=json&", "/describe?"):
        actual, expected = (
            client.post(f"{path}box={format_box(box)}", content=image_bytes)
            .raise_for_status()
            .json()
            for box in (FRACTIONS, PIXELS)
        )
        assert actual == expected


def test_fractions_match_pixels_in_the_gaze_command(model, recognizer, image_bytes, tmp_path):
    (image_path := tmp_path / "image.png").write_bytes(image_bytes)
    options = "--box", format_box(FRACTIONS), "--model", model, "--output", tmp_path / "gaze.png"
    result = run_gemzsl("gaze", image_path, *options)
    assert result.returncode == 0, result.stderr
    expected = np.asarray(recognizer.gaze(image_bytes, box=PIXELS).overlay(), int)
    with Image.open(tmp_path / "gaze.png") as actual:
        assert np.abs(np.asarray(actual) - expected).max() <= 2
