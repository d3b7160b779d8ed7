import time

import pytest
from PIL import Image
from sqlalchemy import select, update

from gemzsl import GemzslError, Recognizer
from gemzsl.config import ImageCacheSettings
from gemzsl.storage.tables import photos
from tests.fixtures import toy
from tests.fixtures.support import assert_error, encode_image, run_server, wait_until


@pytest.fixture
def read_state_bytes(state_location, request):
    """Return a function that reads all files of the state, including the write-ahead log."""

    def read_files():
        if not isinstance(state_location, str):
            return b"".join(path.read_bytes() for path in state_location.iterdir())
        cluster = request.getfixturevalue("postgres")
        cluster.stop()  # Only a shutdown flushes an unlogged table.
        cluster.start()
        files = [path for path in cluster.directory.rglob("*") if path.is_file()]
        return b"".join(path.read_bytes() for path in files if path.stat().st_mtime >= start_time)

    start_time = time.time() - 1
    return read_files


def test_cached_image_is_stripped_encrypted_and_purged(model, state_location, read_state_bytes):
    exif = Image.Exif()
    exif[0x010E] = "nest at 52.1N 4.3E"
    data = encode_image(
        toy.draw_bird(toy.SEEN[0], 0)[0], "JPEG", exif=exif, comment=b"nest", xmp=b"<nest/>"
    )
    with Recognizer.load(model, state=state_location) as recognizer:
        cache, database = recognizer._heatmaps.image_cache, recognizer._storage.image_database
        image_id = recognizer.classify(data, keep=True).image_id
        cached_jpeg = cache.get_image(image_id).full_image
        with database.connect() as connection:
            ciphertext_sample = connection.scalar(select(photos.c.record))[100:130]
        assert b"nest" not in cached_jpeg
        state_bytes = read_state_bytes()
        assert ciphertext_sample in state_bytes
        assert cached_jpeg[-40:-10] not in state_bytes
        assert image_id.encode() not in state_bytes
        with database.begin_write() as connection:
            connection.execute(update(photos).values(expires=photos.c.expires - 901))
        with pytest.raises(GemzslError, match="15 minutes"):
            recognizer.gaze(image_id=image_id)
        cache.delete_expired()
        assert ciphertext_sample not in read_state_bytes()


def test_oldest_images_are_evicted_above_the_size_limit(model, state_location, image_bytes):
    with Recognizer.load(
        model, state=state_location, image_cache=ImageCacheSettings(megabytes=0.05)
    ) as recognizer:
        image_ids = [recognizer.classify(image_bytes, keep=True).image_id for _ in range(20)]
        assert recognizer.gaze(image_id=image_ids[-1]).width == 128
        with pytest.raises(GemzslError, match=r"exceeds 0\.05 MB"):
            recognizer.gaze(image_id=image_ids[0])


def test_replica_clock_skew_does_not_expire_images(model, postgres, image_bytes, monkeypatch):
    with Recognizer.load(model, state=postgres.create_database()) as recognizer:
        image_id = recognizer.classify(image_bytes, keep=True).image_id
        tomorrow = time.time() + 86_400
        monkeypatch.setattr(time, "time", lambda: tomorrow)
        recognizer.delete_expired_images()
        assert recognizer.gaze(image_id=image_id).width == 128


def test_idle_server_purges_expired_images(model, tmp_path, image_bytes):
    def get_log_size():
        return sum(len(path.read_bytes().strip(b"\0")) for path in tmp_path.glob("photos*wal"))

    with run_server("--model", model, "--state", tmp_path, "--keep-seconds", 0.5) as client:
        image_id = client.post("/classify", content=image_bytes).json()["image_id"]
        assert get_log_size()
        wait_until(lambda: not get_log_size())
        assert_error(client.get(f"/gaze?image_id={image_id}"), 404, "image_not_found")
