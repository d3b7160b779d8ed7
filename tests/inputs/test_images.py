"""Valid and invalid image files through the Python API, the REST API and the CLI."""

import base64
import csv
import io

import numpy as np
import pytest
from PIL import Image

from gemzsl import GemzslError
from gemzsl.images.decode import Box
from tests.fixtures.support import assert_error, encode_image
from tests.inputs.sample_images import (
    BIRD,
    INVALID_IMAGES,
    create_50_megapixel_jpeg,
    create_valid_images,
)

VALID_IMAGES = create_valid_images()


def iter_request_bodies(data):
    """Yield the `client.post` arguments that send `data` as a form, a raw body and JSON."""
    data_url = f"data:image/jpeg;base64,{base64.encodebytes(data).decode()}"
    yield {"files": {"image": ("wrong.txt", data, "text/plain")}}
    yield {"content": data, "headers": {"content-type": "application/x-www-form-urlencoded"}}
    yield {"json": {"image": data_url}}


def read_pixels(source):
    with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
        return np.asarray(image, int)


def assert_same_result(actual, expected):
    """Assert that the JSON object `actual` matches the `Classification` `expected`."""
    assert (actual["width"], actual["height"]) == (expected.width, expected.height)
    assert actual["predictions"] == [
        pytest.approx(prediction.model_dump(), abs=1e-3) for prediction in expected.predictions
    ]


def compute_mean_error(actual, expected):
    return np.abs(np.asarray(actual, int) - np.asarray(expected, int)).mean()


@pytest.mark.parametrize("name", VALID_IMAGES)
def test_python_results_match_the_reference_image(shared_recognizer, name):
    data, reference = VALID_IMAGES[name]
    decode, gaze = shared_recognizer.decode_image, shared_recognizer.gaze
    decoding_error = compute_mean_error(decode(data).image, decode(reference).image)
    assert decoding_error < 4
    actual, expected = shared_recognizer.classify(data), shared_recognizer.classify(reference)
    assert (actual.width, actual.height) == reference.size
    assert compute_mean_error(gaze(data).overlay(), gaze(reference).overlay()) < 6
    if not decoding_error:  # The tiny model's scores are sensitive to compression noise.
        assert_same_result(actual.model_dump(), expected)


@pytest.mark.parametrize("name", VALID_IMAGES)
def test_rest_results_match_python(client, shared_recognizer, name):
    data = VALID_IMAGES[name][0]
    expected = shared_recognizer.classify(data)
    overlay = np.asarray(shared_recognizer.gaze(data).overlay(), int)
    for body in iter_request_bodies(data):
        result = client.post("/classify", **body).json()
        assert_same_result(result, expected)
    cached_response = client.get("/gaze", params={"image_id": result["image_id"]})
    assert compute_mean_error(read_pixels(cached_response.content), overlay) < 6
    assert np.abs(read_pixels(client.post("/gaze", content=data).content) - overlay).max() <= 2
    client.put("/classes/Tit", json={"traits": ["tail color: red"]})
    (example_id,) = client.post("/classes/Tit/examples", content=data).json()["examples"]
    stored_pixels = read_pixels(client.get(f"/classes/Tit/examples/{example_id}").content)
    assert compute_mean_error(stored_pixels, shared_recognizer.decode_image(data).image) < 4


@pytest.mark.parametrize("name", INVALID_IMAGES)
def test_an_invalid_image_error_names_the_cause_in_every_interface(
    client, shared_recognizer, run_in_process, image_bytes, tmp_path, name
):
    data, status, code, message = INVALID_IMAGES[name]
    client.put("/classes/Tit", json={"traits": ["tail color: red"]})
    for path in ("/classify", "/gaze", "/classes/Tit/examples"):
        for body in iter_request_bodies(data):
            assert_error(client.post(path, **body), status, code, message)
    assert client.post("/classify", content=image_bytes).is_success
    (image_path := tmp_path / name).write_bytes(data)
    for process_image in (
        shared_recognizer.classify,
        shared_recognizer.gaze,
        lambda path: run_in_process("gaze", path, "-o", tmp_path / "gaze.png"),
    ):
        with pytest.raises(GemzslError, match=message):
            process_image(image_path)


def test_only_invalid_images_fail_in_a_batch_or_a_directory(
    client, shared_recognizer, run_in_process, tmp_path
):
    files = {name: sample[0] for name, sample in sorted((VALID_IMAGES | INVALID_IMAGES).items())}
    system_files = dict.fromkeys([".DS_Store", "._a.jpg", "Thumbs.db"], b"\0")
    for name, data in (files | system_files).items():
        (tmp_path / "images" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "images" / name).write_bytes(data)
    run_in_process("classify", tmp_path / "images", "--top-k", 1, "--output", tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as table:
        rows = list(csv.DictReader(table))
    assert sorted(row["path"].split("/images/")[-1] for row in rows) == list(files)
    rows.sort(key=lambda row: row["path"])
    response = client.post("/classify/batch", files=[("image", data) for data in files.values()])
    rest_results = response.json()["results"]
    results = shared_recognizer.classify_many(files.values())
    for name, row, rest_result, result in zip(files, rows, rest_results, results, strict=True):
        if name in INVALID_IMAGES:
            assert rest_result["error"]["code"] == result.code == INVALID_IMAGES[name].code
            assert INVALID_IMAGES[name].message in row["error"]
        else:
            assert_same_result(rest_result, result)
            expected_probability = result.predictions[0].probability
            assert float(row["probability"]) == pytest.approx(expected_probability, abs=1e-3)


@pytest.mark.parametrize("name", ["orientation 6.jpg", "a.heic", "cut-out.png", "1 x 4000.png"])
def test_the_gaze_command_matches_python(shared_recognizer, run_in_process, tmp_path, name):
    (tmp_path / name).write_bytes(data := VALID_IMAGES[name][0])
    run_in_process("gaze", tmp_path / name, "--output", tmp_path / "gaze.png")
    expected = np.asarray(shared_recognizer.gaze(data).overlay(), int)
    assert np.abs(read_pixels(tmp_path / "gaze.png") - expected).max() <= 2


def test_a_50_megapixel_jpeg_is_accepted(client, shared_recognizer, run_in_process, tmp_path):
    (image_path := tmp_path / "large.jpg").write_bytes(data := create_50_megapixel_jpeg())
    assert len(data) > 30e6
    result = shared_recognizer.classify(image_path)
    decoded_image = shared_recognizer.decode_image(image_path).image
    assert compute_mean_error(decoded_image.resize(BIRD.size), BIRD) < 15
    for body in iter_request_bodies(data):
        assert_same_result(client.post("/classify", **body).json(), result)
    run_in_process("classify", image_path, "--output", tmp_path / "out.csv")
    assert result.predictions[0].name in (tmp_path / "out.csv").read_text()


def test_a_box_selects_a_small_subject_in_a_12_megapixel_image(client, shared_recognizer):
    image, box = Image.new("RGB", (4032, 3024), "green"), (3008, 512, 3136, 608)
    image.paste(BIRD, box)
    data = encode_image(image, "JPEG", quality=98, subsampling=0)
    result = shared_recognizer.classify(data, box=box)
    assert compute_mean_error(shared_recognizer.decode_image(data, Box(*box)).image, BIRD) < 2
    query = {"box": ",".join(map(str, box))}
    assert_same_result(client.post("/classify", params=query, content=data).json(), result)
    peak = client.post("/gaze", params=query | {"format": "json"}, content=data).json()["peak"]
    assert box[0] <= peak["x"] < box[2]
    assert box[1] <= peak["y"] < box[3]
