"""Two real servers that share one PostgreSQL database."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest

from tests.fixtures import toy
from tests.fixtures.support import assert_error, run_server, wait_until

FIRST_DESCRIPTION, SECOND_DESCRIPTION = (
    {"attributes": toy.get_vector(species)} for species in toy.UNSEEN[:2]
)


@pytest.fixture(scope="module")
def replicas(model, postgres):
    """Clients of two servers that start concurrently on an empty database."""
    options = "--model", model, "--state", postgres.create_database()
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        yield list(pool.map(stack.enter_context, [run_server(*options), run_server(*options)]))


def get_scores(client, image, **query):
    response = client.post("/classify", params={"top_k": 1000, **query}, content=image)
    predictions = response.raise_for_status().json()["predictions"]
    return {prediction["name"]: prediction["score"] for prediction in predictions}


def test_write_is_visible_to_the_next_request_on_another_replica(replicas, image_bytes):
    for writer, reader in (replicas, replicas[::-1]) * 3:
        assert writer.put("/classes/Tit", json=FIRST_DESCRIPTION).status_code == 201
        first = get_scores(reader, image_bytes)["Tit"]
        writer.put("/classes/Tit", json=SECOND_DESCRIPTION)
        second = get_scores(reader, image_bytes)["Tit"]
        writer.post("/classes/Tit/examples", content=image_bytes)
        assert len({first, second, get_scores(reader, image_bytes)["Tit"]}) == 3
        writer.put("/lists/Garden", json={"classes": ["Tit"]})
        assert list(get_scores(reader, image_bytes, list="Garden")) == ["Tit"]
        writer.delete("/classes/Tit")
        assert "Tit" not in get_scores(reader, image_bytes)


def test_image_id_works_on_every_replica(replicas, image_bytes):
    image_id = replicas[0].post("/classify", content=image_bytes).json()["image_id"]
    first, second = (client.get("/gaze", params={"image_id": image_id}) for client in replicas)
    assert second.raise_for_status().content == first.content


def test_exactly_one_concurrent_registration_of_a_name_succeeds(replicas):
    def register_class(client, name, description):
        return client.post("/classes", json={"name": name, **description}).status_code

    with ThreadPoolExecutor(2) as pool:
        for round_index in range(15):
            statuses = pool.map(
                register_class,
                replicas,
                [f"Race {round_index}"] * 2,
                [FIRST_DESCRIPTION, SECOND_DESCRIPTION],
            )
            assert sorted(statuses) == [201, 409]


@pytest.mark.parametrize("mode", ["fast", "immediate"])
def test_readiness_fails_and_recovers_with_postgresql(replicas, postgres, image_bytes, mode):
    writer, reader = replicas
    writer.put(f"/classes/{mode}", json=FIRST_DESCRIPTION).raise_for_status()
    postgres.stop(mode)
    try:
        wait_until(lambda: writer.get("/health/ready").status_code == 503)
        assert_error(writer.post("/classify", content=image_bytes), 503, "state_unavailable")
        assert writer.get("/health/live").is_success
        assert "gemzsl_ready 0.0" in writer.get("/metrics").text
    finally:
        postgres.start()
    assert mode in get_scores(reader, image_bytes)
    wait_until(lambda: writer.get("/health/ready").is_success)
    assert mode in get_scores(writer, image_bytes)
    assert postgres.password not in writer.read_log()
    assert "Traceback" not in writer.read_log()


def test_a_database_that_hangs_fails_readiness_without_hanging_the_probe(replicas, postgres):
    postmaster = psutil.Process(
        int((postgres.directory / "data/postmaster.pid").read_text().split()[0])
    )
    processes = [postmaster, *postmaster.children()]
    try:
        for process in processes:
            process.suspend()
        wait_until(lambda: replicas[0].get("/health/ready", timeout=5).status_code == 503)
    finally:
        for process in processes:
            process.resume()
    wait_until(lambda: replicas[0].get("/health/ready").is_success)
