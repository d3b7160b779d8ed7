"""Request IDs, `Server-Timing`, the access log and the metrics."""

import base64
import json
import logging

import pytest
from prometheus_client.parser import text_string_to_metric_families
from starlette.testclient import TestClient

from gemzsl.api.app import create_app
from gemzsl.api.dependencies import AppState
from gemzsl.config import ServerSettings
from gemzsl.errors import UnavailableError
from tests.fixtures import toy
from tests.fixtures.support import assert_error, run_server, wait_until

STAGES = ["read", "queue", "classes", "decode", "model", "score", "keep"]


def wait_for_log_record(client, response):
    def find_records():
        records = map(json.loads, client.read_log().split("\n")[:-1])
        return [
            record
            for record in records
            if record.get("request_id") == response.headers["X-Request-ID"]
        ]

    (record,) = wait_until(find_records)
    return record


def get_metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return {(sample.name, *sample.labels.values()): sample.value for sample in samples}


def test_response_and_log_share_request_id_and_stage_timings(client, image_bytes):
    response = client.post("/classify", content=image_bytes)
    parts = (part.split(";dur=") for part in response.headers["Server-Timing"].split(", "))
    stage_ms = {name: float(ms) for name, ms in parts}
    assert list(stage_ms) == [*STAGES, "total"]
    assert stage_ms.pop("total") >= sum(stage_ms.values()) - 0.1 > 0
    expected = {"level": "info", "method": "POST", "route": "/classify", "status": 200}
    assert (
        wait_for_log_record(client, response).items() >= (expected | {"stages": stage_ms}).items()
    )


@pytest.mark.parametrize(
    ("request_id", "is_reused"), [("proxy-1.a_b", True), ('a"b', False), ("x" * 65, False)]
)
def test_only_valid_request_id_is_reused(client, request_id, is_reused):
    response = client.get("/classes/Dodo", headers={"X-Request-ID": request_id})
    assert (response.headers["X-Request-ID"] == request_id) == is_reused
    expected = {"route": "/classes/{name}", "status": 404, "code": "class_not_found"}
    assert wait_for_log_record(client, response).items() >= expected.items()


def test_metrics_count_requests_errors_and_results(client, image_bytes):
    before = get_metrics(client)
    client.put("/classes/Secret", json={"attributes": toy.get_vector(toy.UNSEEN[0])})
    result = client.post("/classify?mode=zsl", content=image_bytes).json()
    client.post("/classify", content=b"junk")
    after = get_metrics(client)
    increase = {key: value - before.get(key, 0) for key, value in after.items()}
    assert increase["gemzsl_requests_total", "PUT", "/classes/{name}", "201"] == 1
    assert increase["gemzsl_errors_total", "not_an_image"] == 1
    assert increase["gemzsl_answers_total", "unknown" if result["unknown"] else "unseen"] == 1
    assert (
        increase["gemzsl_batch_size_count",] == increase["gemzsl_stage_seconds_count", "model"] == 1
    )
    assert (after["gemzsl_registered_classes",], after["gemzsl_queue_depth",]) == (1, 0)
    assert "Secret" not in str(after)


def test_log_omits_images_keys_names_and_image_ids(model, state_location, image_bytes):
    base64_text, marker = base64.b64encode(image_bytes).decode(), b"private" * 20
    with run_server(
        "--model", model, "--state", state_location, GEMZSL_API_KEY="private-key"
    ) as client:
        client.get("/model?key=private", headers={"Authorization": "Bearer private-typo"})
        client.headers["Authorization"] = "Bearer private-key"
        image_id = client.post("/classify", json={"image": base64_text}).json()["image_id"]
        client.get("/gaze", params={"image_id": image_id}).raise_for_status()
        client.get("/gaze", params={"image_id": image_id, "format": "private"})
        client.get(f"/gaze/{image_id}")
        client.put("/classes/private", json={"traits": ["private"]})
        client.post("/classify", files={"image": ("private.png", image_bytes[:60] + marker)})
        form_headers = {"Content-Type": "multipart/form-data; boundary=b"}
        last_response = client.post("/classify", content=marker, headers=form_headers)
        wait_for_log_record(client, last_response)
        log = client.read_log()
    assert len(log.splitlines()) == 9
    assert not any(secret in log for secret in ("private", image_id, base64_text[:30], "PNG"))


def test_model_failure_aborts_batch_and_is_counted(recognizer, image_bytes, monkeypatch):
    batch_sizes = []

    def raise_error(inputs, *_):
        batch_sizes.append(len(inputs[0]))
        raise RuntimeError

    recognizer._engine.concurrency = 1
    app = create_app(AppState(recognizer, 8), ServerSettings())
    images = [b"junk", *[image_bytes] * 20]
    with TestClient(app, "http://localhost") as client:
        client.get("/health/ready").raise_for_status()
        monkeypatch.setattr(recognizer._engine.runtime, "run_image", raise_error)
        response = client.post("/classify/batch", files=[("image", image) for image in images])
        assert_error(response, 503, "inference_failed")
        assert get_metrics(client)["gemzsl_errors_total", "inference_failed"] == 1
    assert len(batch_sizes) < 20
    results = recognizer.classify_many(images)
    assert next(results).code == "not_an_image"
    with pytest.raises(UnavailableError, match="The model failed"):
        next(results)


def test_unexpected_error_is_logged_without_its_message(recognizer, image_bytes, caplog):
    def raise_error(data, *_):
        raise ValueError(data)

    recognizer.classify_with_options = raise_error
    with TestClient(
        create_app(AppState(recognizer, 8), ServerSettings()), "http://localhost"
    ) as client:
        response = client.post("/classify", content=image_bytes)
    assert_error(response, 500, "internal_error")
    assert response.headers["X-Request-ID"]
    (record,) = (record for record in caplog.records if record.levelno == logging.ERROR)
    assert record.getMessage() == "Unexpected ValueError."
    assert "in raise_error" in record.fields["traceback"]
    assert "PNG" not in str(vars(record))
