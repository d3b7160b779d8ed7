"""Generated image files, valid and invalid, in the formats that cameras and editors write."""

from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps

from tests.fixtures import toy
from tests.fixtures.support import create_png_with_size, encode_image

BIRD = toy.draw_bird(toy.SEEN[0], 100)[0]
# For image EXIF orientation, the transpose from the upright image to the stored image.
STORED_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


class InvalidImage(NamedTuple):
    """A file's content, and the status, code and message substring of its expected error."""

    data: bytes
    status: int
    code: str
    message: str


def encode_with_orientation(image, orientation, image_format):
    """Encode `image` transposed, with the EXIF `orientation` that makes it upright again."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = image.transpose(STORED_TRANSPOSES[orientation]) if orientation > 1 else image
    options = {} if image_format == "TIFF" else {"quality": 95}
    return encode_image(stored, image_format, exif=exif.tobytes(), **options)


def encode_with_swapped_profile(image):
    """Encode `image` with red and blue swapped, and an ICC profile that swaps them back."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"TEMP").replace(b"bXYZ", b"rXYZ").replace(b"TEMP", b"bXYZ")
    return encode_image(Image.merge("RGB", image.split()[::-1]), icc_profile=swapped)


def create_cutout():
    """Return a PNG with noise in its transparent pixels, and the expected decoded image."""
    mask = np.abs(np.asarray(BIRD, int) - BIRD.getpixel((0, 0))).sum(-1, keepdims=True) > 0
    noise = np.random.default_rng(0).integers(0, 255, (96, 128, 3))
    stored = np.dstack([np.where(mask, BIRD, noise), 255 * mask]).astype(np.uint8)
    expected = Image.fromarray(np.where(mask, BIRD, np.uint8(128)))
    return encode_image(Image.fromarray(stored)), expected


def create_valid_images():
    """Map image file name to its content and to the reference image that it must decode to."""
    frames = {"save_all": True, "append_images": [ImageOps.invert(BIRD)]}
    high_quality, grayscale = {"quality": 98, "subsampling": 0}, BIRD.convert("L")
    bird_files = {
        f"orientation {orientation}.jpg": encode_with_orientation(BIRD, orientation, "JPEG")
        for orientation in range(1, 9)
    }
    bird_files |= {
        "a.heic": encode_image(BIRD, "HEIF", quality=95, chroma=444),
        "a.avif": encode_image(BIRD, "AVIF", quality=95, subsampling="4:4:4"),
        "a.webp": encode_image(BIRD, "WEBP", lossless=True),
        "a.png": encode_image(BIRD),
        "a.tiff": encode_image(BIRD, "TIFF"),
        "a.bmp": encode_image(BIRD, "BMP"),
        "progressive.JPG": encode_image(BIRD, "JPEG", progressive=True, **high_quality),
        "two pictures.jpg": encode_image(BIRD, "MPO", **frames, **high_quality),
        "cmyk.jpg": encode_image(BIRD.convert("CMYK"), "JPEG", **high_quality),
        "profile.png": encode_with_swapped_profile(BIRD),
        "palette.png": encode_image(BIRD.quantize()),
        "animated.gif": encode_image(BIRD, "GIF", **frames),
        "animated.webp": encode_image(BIRD, "WEBP", lossless=True, **frames),
        "sub/é, really a PNG.jpg": encode_image(BIRD),
    }
    extreme_images = [Image.new("RGB", size, "red") for size in ((1, 1), (3, 3), (1, 4000))]
    return {name: (data, BIRD) for name, data in bird_files.items()} | {
        "gray 8.png": (encode_image(grayscale), grayscale.convert("RGB")),
        "gray 16.png": (
            encode_image(Image.fromarray(np.asarray(grayscale, np.uint16) * 257)),
            grayscale.convert("RGB"),
        ),
        "cut-out.png": create_cutout(),
        **{
            f"{image.width} x {image.height}.png": (encode_image(image), image)
            for image in extreme_images
        },
    }


INVALID_IMAGES = {
    "cut off.jpg": InvalidImage(
        encode_image(BIRD, "JPEG", quality=95)[:2000], 422, "damaged_image", "cut off"
    ),
    "empty.jpg": InvalidImage(b"", 422, "empty_image", "empty"),
    "text.jpg": InvalidImage(b"a bird, I promise", 422, "not_an_image", "not a readable image"),
    "pdf.jpg": InvalidImage(b"%PDF-1.7", 422, "not_an_image", "PDF"),
    "svg.png": InvalidImage(
        b'<svg xmlns="http://www.w3.org/2000/svg"/>', 422, "not_an_image", "SVG"
    ),
    "gigapixel.png": InvalidImage(
        create_png_with_size(40_000, 40_000), 413, "too_many_pixels", "megapixels"
    ),
    "66 megapixels.png": InvalidImage(
        create_png_with_size(8100, 8100), 413, "too_many_pixels", "megapixels"
    ),
}


def create_50_megapixel_jpeg():
    """Return a 30 MB JPEG of `BIRD`, upscaled and with added noise."""
    pixels = np.array(BIRD.resize((8160, 6120), Image.Resampling.NEAREST))
    noise = np.random.default_rng(0).integers(0, 16, (120, 8160, 1), np.uint8)
    pixels ^= np.tile(noise, (51, 1, 1))
    return encode_image(Image.fromarray(pixels), "JPEG", quality=100)
