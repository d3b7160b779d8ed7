"""Image decoding and discovery: formats, orientation, color, size limits and corrupt files."""

import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from gemzsl.errors import GemzslError
from gemzsl.images.decode import Box, decode_image
from gemzsl.images.discovery import find_images
from tests.fixtures.support import encode_image
from tests.inputs.sample_images import (
    STORED_TRANSPOSES,
    encode_with_orientation,
    encode_with_swapped_profile,
)

SEED_PIXELS = np.random.default_rng(0).integers(30, 225, (3, 4, 3), np.uint8)
SCENE = Image.fromarray(SEED_PIXELS).resize((160, 120), Image.Resampling.BILINEAR)


def compute_mean_error(image, expected):
    """Return the mean absolute compute_mean_error of an RGB `image` from `expected`."""
    assert image.mode == "RGB"
    assert image.size == expected.size
    return np.abs(np.asarray(image, int) - np.asarray(expected.convert("RGB"), int)).mean()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF", "WEBP", "HEIF", "AVIF"])
def test_every_orientation_is_decoded_upright(image_format, orientation):
    data = encode_with_orientation(SCENE, orientation, image_format)
    decoded = decode_image(data, 512)
    assert (decoded.width, decoded.height) == SCENE.size
    assert compute_mean_error(decoded.image, SCENE) < 3
    box = Box(10, 20, 70, 50)
    assert compute_mean_error(decode_image(data, 512, box).image, SCENE.crop(box)) < 3


def test_the_orientation_fixture_matches_pillow():
    for orientation in STORED_TRANSPOSES:
        stored = Image.open(io.BytesIO(encode_with_orientation(SCENE, orientation, "PNG")))
        assert compute_mean_error(ImageOps.exif_transpose(stored), SCENE) == 0


@pytest.mark.parametrize(
    ("image_format", "options"),
    [
        ("BMP", {}),
        ("JPEG", {"progressive": True, "quality": 95}),
        ("MPO", {"save_all": True, "append_images": [ImageOps.invert(SCENE)], "quality": 95}),
        ("WEBP", {"save_all": True, "append_images": [ImageOps.invert(SCENE)], "quality": 95}),
        ("GIF", {"save_all": True, "append_images": [ImageOps.invert(SCENE)]}),
    ],
)
def test_other_formats_decode_to_their_first_frame(image_format, options):
    assert (
        compute_mean_error(
            decode_image(encode_image(SCENE, image_format, **options), 512).image, SCENE
        )
        < 4
    )


def test_cmyk_is_converted_to_rgb():
    data = encode_image(SCENE.convert("CMYK"), "JPEG", quality=95)
    assert compute_mean_error(decode_image(data, 512).image, SCENE) < 3


def test_a_color_profile_is_applied():
    data = encode_with_swapped_profile(SCENE)
    assert compute_mean_error(decode_image(data, 512).image, SCENE) < 1.5
    data = encode_image(SCENE, icc_profile=b"damaged")
    assert compute_mean_error(decode_image(data, 512).image, SCENE) == 0


@pytest.mark.parametrize(("image_format", "factor"), [("PNG", 257), ("TIFF", 257), ("TIFF", 16)])
def test_high_bit_depth_grayscale_is_scaled(image_format, factor):
    gray_image = SCENE.convert("L")
    high_depth_image = Image.fromarray(np.asarray(gray_image, np.uint16) * factor)
    assert (
        compute_mean_error(
            decode_image(encode_image(high_depth_image, image_format), 512).image, gray_image
        )
        < 1
    )


@pytest.mark.parametrize("mode", ["L", "P", "1"])
def test_single_channel_modes_decode_exactly(mode):
    image = SCENE.convert(mode)
    assert compute_mean_error(decode_image(encode_image(image), 512).image, image) == 0


@pytest.mark.parametrize("max_size", [512, 40])
def test_transparent_pixels_have_no_effect(max_size):
    def decode_cutout(hidden_color):
        image = Image.new("RGBA", SCENE.size, (*hidden_color, 0))
        image.paste(SCENE.crop((41, 33, 120, 90)), (41, 33))
        return decode_image(encode_image(image), max_size).image

    assert compute_mean_error(decode_cutout((255, 0, 0)), decode_cutout((0, 255, 255))) == 0
    assert decode_cutout((255, 0, 0)).getpixel((0, 0)) == (128, 128, 128)


@pytest.mark.parametrize("size", [(1, 1), (3, 3), (1, 4000), (4000, 1)])
def test_extreme_sizes_are_classified(recognizer, size):
    result = recognizer.classify(encode_image(Image.new("RGB", size, "red"), "JPEG"), top_k=100)
    assert (result.width, result.height) == size
    assert sum(prediction.probability for prediction in result.predictions) == pytest.approx(1)
    heatmap = recognizer.gaze(Image.new("RGB", size), attribute="tail color: red")
    assert heatmap.overlay().mode == "RGB"


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_box_in_a_50_megapixel_image_keeps_its_resolution(orientation):
    frame = Image.new("RGB", (8160, 6120), "grey")
    frame.paste(SCENE, (5008, 1008))
    data = encode_with_orientation(frame, orientation, "JPEG")
    assert compute_mean_error(decode_image(data, 512, Box(5008, 1008, 5168, 1128)).image, SCENE) < 3
    assert decode_image(data, 512).image.size == (512, 384)


def test_a_50_megapixel_avif_is_decoded():
    data = encode_image(Image.new("L", (8160, 6120), 200), "AVIF", speed=10)
    assert compute_mean_error(decode_image(data, 512).image, Image.new("L", (512, 384), 200)) < 2


def test_only_a_baseline_jpeg_may_have_108_megapixels():
    frame = Image.new("L", (12_000, 9000))
    assert decode_image(encode_image(frame, "JPEG"), 512).width == 12_000
    with pytest.raises(GemzslError, match="65 megapixels"):
        decode_image(encode_image(frame, "JPEG", progressive=True), 512)


@given(
    st.sampled_from(["JPEG", "PNG", "GIF", "BMP", "WEBP"]),
    st.integers(0, 400),
    st.binary(min_size=1, max_size=4),
)
def test_a_corrupt_file_decodes_or_raises_a_client_error(image_format, offset, noise):
    data = encode_image(SCENE, image_format)
    corrupt_data = data[:offset] + noise + data[offset + len(noise) :]
    try:
        mode = decode_image(corrupt_data, 64).image.mode
    except GemzslError as error:
        mode = "RGB" if error.status in (413, 422) else None
    assert mode == "RGB"


def test_find_images_yields_each_image_once(tmp_path):
    image_names = ["A.JPG", "b, é.heic", "sub/high_depth_image/c.png"]
    for name in [*image_names, ".DS_Store", "._A.JPG", "Thumbs.db", "notes.txt", "__MACOSX/d.jpg"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub/loop").symlink_to(tmp_path)
    overlapping_paths = [tmp_path / "A.JPG", tmp_path, tmp_path / "sub", tmp_path / "b, é.heic"]
    assert list(find_images(overlapping_paths)) == [tmp_path / name for name in image_names]
