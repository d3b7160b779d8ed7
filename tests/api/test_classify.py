"""The `/classify` routes."""

import base64
import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from tests.fixtures import toy
from tests.fixtures.fake_model import compute_expected_score
from tests.fixtures.support import assert_error, encode_image

UNSEEN_SPECIES = toy.UNSEEN[0]


def classify_image(client, image, **query):
    return client.post("/classify", params=query, content=image).raise_for_status().json()


def test_registered_class_is_predicted_immediately(fake_model_client):
    client = fake_model_client
    assert_error(
        client.post("/classify?mode=zsl", content=b"x"), 409, "no_unseen_classes", "POST /classes"
    )
    for species in toy.UNSEEN:
        body = {"name": toy.get_name(species), "attributes": toy.get_vector(species)}
        assert client.post("/classes", json=body).status_code == 201
    for mode, candidates in (("zsl", toy.UNSEEN), ("gzsl", toy.SPECIES)):
        for seed, species in enumerate(candidates):
            image = encode_image(toy.draw_bird(species, seed)[0])
            predictions = classify_image(client, image, mode=mode, top_k=1000)["predictions"]
            assert predictions[0]["name"] == toy.get_name(species)
            actual_scores = {prediction["name"]: prediction["score"] for prediction in predictions}
            expected_scores = {
                toy.get_name(candidate): compute_expected_score(species, candidate, mode)
                for candidate in candidates
            }
            assert actual_scores == pytest.approx(expected_scores, abs=1e-4)


def test_probabilities_are_softmax_of_scores(client, image_bytes):
    result = classify_image(client, image_bytes, top_k=1000)
    scores = np.array([prediction["score"] for prediction in result["predictions"]])
    assert len(scores) == len(toy.SEEN)
    assert list(scores) == sorted(scores, reverse=True)
    expected = np.exp(scores) / np.exp(scores).sum()
    assert [prediction["probability"] for prediction in result["predictions"]] == pytest.approx(
        expected, rel=1e-4
    )
    assert (result["model"], result["mode"], result["width"], result["height"]) == (
        "toy",
        "gzsl",
        128,
        96,
    )
    assert result.keys() == {
        "image_id",
        "model",
        "model_version",
        "mode",
        "width",
        "height",
        "predictions",
        "unknown",
    }


def test_all_upload_formats_give_equal_predictions(client, image_bytes):
    base64_text = base64.encodebytes(image_bytes).decode()
    upload_formats = [
        {"files": {"image": ("wrong.txt", image_bytes, "text/plain")}},
        {"content": image_bytes, "headers": {"content-type": "application/x-www-form-urlencoded"}},
        {"content": image_bytes, "headers": {"content-type": "application/json"}},
        {"content": iter([image_bytes[:50], image_bytes[50:]])},
        {"json": {"image": base64_text}},
        {"json": {"image": f"data:image/png;base64,{base64_text}"}},
        {"json": {"image": base64.urlsafe_b64encode(image_bytes).decode().rstrip("=")}},
    ]
    expected = classify_image(client, image_bytes)["predictions"]
    for request_arguments in upload_formats:
        assert client.post("/classify", **request_arguments).json()["predictions"] == expected


@pytest.mark.parametrize(
    ("request_arguments", "code"),
    [
        ({"content": b""}, "empty_image"),
        ({"content": b"%PDF-1.4"}, "not_an_image"),
        ({"content": b"{"}, "invalid_json"),
        ({"json": {"image": "http://127.0.0.1/bird.jpg"}}, "invalid_base64"),
        ({"json": {"image": 3}}, "invalid_base64"),
        ({"json": {"image": "", "top_k": 3}}, "invalid_option"),
        ({"files": {"photo": b"x"}}, "missing_file"),
        ({"files": {"image": (None, "bird.jpg")}}, "missing_file"),
        ({"files": [("image", b"x"), ("image", b"y")]}, "too_many_files"),
        ({"content": b"x", "headers": {"content-type": "multipart/form-data"}}, "invalid_form"),
    ],
)
def test_invalid_body_gets_422(client, request_arguments, code):
    assert_error(client.post("/classify", **request_arguments), 422, code)


@pytest.mark.parametrize(
    ("query", "status", "code"),
    [
        ("top_k=0", 422, "invalid_option"),
        ("mode=x", 422, "invalid_option"),
        ("topk=3", 422, "invalid_option"),
        ("explain=true&top_k=21", 422, "invalid_option"),
        ("classes=Dodo", 422, "unknown_class"),
        ("list=Mars", 404, "list_not_found"),
        *[
            (f"box={box}", 422, "invalid_box")
            for box in ("1,2,3", "a,b,c,d", "nan,0,9,9", "9,9,1,1", "200,0,300,9")
        ],
    ],
)
def test_invalid_option_is_rejected(client, image_bytes, query, status, code):
    assert_error(client.post(f"/classify?{query}", content=image_bytes), status, code)


def test_sequential_concurrent_and_batch_results_are_equal(client):
    images = [encode_image(toy.draw_bird(species, 50)[0]) for species in toy.SPECIES[:16]]
    sequential = [classify_image(client, image)["predictions"] for image in images]
    with ThreadPoolExecutor(16) as pool:
        concurrent = list(
            pool.map(lambda image: classify_image(client, image)["predictions"], images)
        )
    files = [("image", image) for image in [b"junk", *images]]
    failure, *batch = client.post("/classify/batch", files=files).json()["results"]
    assert failure["error"]["code"] == "not_an_image"
    assert batch[0]["image_id"] is None
    for predictions_per_image in (concurrent, [result["predictions"] for result in batch]):
        for actual, expected in zip(predictions_per_image, sequential, strict=True):
            assert actual == [pytest.approx(prediction, abs=1e-4) for prediction in expected]


def test_invalid_option_fails_entire_batch(client, image_bytes):
    assert_error(
        client.post("/classify/batch?classes=Dodo", files={"image": image_bytes}),
        422,
        "unknown_class",
    )
    assert_error(
        client.post("/classify/batch", files=[("image", b"x")] * 257), 413, "too_many_photos"
    )


def test_box_gives_same_predictions_as_cropped_image(client, image_bytes):
    full_image = Image.new("RGB", (2000, 1500), "green")
    full_image.paste(Image.open(io.BytesIO(image_bytes)), (1500, 300))
    result = classify_image(client, encode_image(full_image), box="1500,300,1628,396")
    assert result["predictions"] == classify_image(client, image_bytes)["predictions"]
    assert (result["width"], result["height"]) == full_image.size
    for query in ({}, {"attribute": "tail color: red"}):
        gaze = client.get(
            "/gaze", params={"image_id": result["image_id"], "format": "json", **query}
        ).json()
        assert 1500 <= gaze["peak"]["x"] < 1628
        assert 300 <= gaze["peak"]["y"] < 396


def test_candidates_are_restricted_by_names_or_list(client, image_bytes):
    names = [toy.get_name(species) for species in toy.SEEN[:2]] + ["New"]
    client.post("/classes", json={"name": "New", "traits": toy.get_traits(UNSEEN_SPECIES)})
    assert (
        client.put("/lists/Garden", json={"classes": [name.upper() for name in names]}).status_code
        == 201
    )
    assert client.get("/lists/garden").json() == {"name": "Garden", "classes": names}
    list_predictions = classify_image(client, image_bytes, list="garden")["predictions"]
    assert list_predictions == classify_image(client, image_bytes, classes=names)["predictions"]
    assert sorted(prediction["name"] for prediction in list_predictions) == sorted(names)
    assert sum(prediction["probability"] for prediction in list_predictions) == pytest.approx(1)
    assert_error(
        client.put("/lists/Garden", json={"classes": ["Nwe"]}), 422, "unknown_class", "'New'"
    )
    client.delete("/classes/New")
    assert len(classify_image(client, image_bytes, list="garden")["predictions"]) == 2
    assert client.delete("/lists/Garden").status_code == 204
    assert client.get("/lists").json() == {"lists": []}


def test_evidence_weight_is_score_difference_without_group(client, image_bytes):
    traits = toy.get_traits(UNSEEN_SPECIES)
    variants = [
        {"name": f"has_{part}_color", "traits": [trait for trait in traits if part not in trait]}
        for part in toy.PARTS
    ]
    client.post("/classes", json=[{"name": "All", "traits": traits}, *variants])
    predictions = {
        prediction["name"]: prediction
        for prediction in classify_image(client, image_bytes, mode="zsl", explain=True)[
            "predictions"
        ]
    }
    explanation = predictions["All"]["explanation"]
    assert len(explanation["for"] + explanation["against"]) == 3
    for evidence in explanation["for"] + explanation["against"]:
        assert evidence["weight"] == pytest.approx(
            predictions["All"]["score"] - predictions[evidence["group"]]["score"], abs=1e-3
        )
        assert (evidence in explanation["for"]) == (evidence["weight"] >= 0)
        assert 0 <= evidence["x"] < 128


def test_embedding_size_and_unknown_flag(client, image_bytes):
    embedding = classify_image(client, image_bytes, embedding=True)["embedding"]
    assert len(embedding) == 24 + 2 * len(toy.ATTRIBUTES)
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 255, (6, 8, 3), np.uint8))
    assert classify_image(client, encode_image(noise.resize((128, 96))))["unknown"]
    bird_image = encode_image(toy.draw_bird(toy.SEEN[0], 0)[0], "JPEG", quality=95)
    assert not classify_image(client, bird_image)["unknown"]
