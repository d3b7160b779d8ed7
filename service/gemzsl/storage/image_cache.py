"""An encrypted, expiring cache of downscaled images, from which heatmaps are computed later."""

from dataclasses import dataclass

import numpy as np
from safetensors import numpy as safetensors
from sqlalchemy import delete, func, insert, select

from gemzsl._internal.types import FloatArray
from gemzsl.config import ImageCacheSettings
from gemzsl.errors import ErrorCode, NotFoundError
from gemzsl.images.decode import Box
from gemzsl.storage.database import Database
from gemzsl.storage.encryption import decrypt_record, derive_record_id, encrypt_record
from gemzsl.storage.tables import photos

# A process runs an eviction each time it has added this fraction of the size limit.
_EVICTION_INTERVAL_FRACTION = 1 / 16


@dataclass(frozen=True)
class CachedImage:
    """JPEGs of a full image and of its crop to `box`, with the original size and the gaze map.

    `crop` is empty if `box` covers the full image.
    """

    full_image: bytes
    crop: bytes
    width: int
    height: int
    box: Box
    gaze: FloatArray


class ImageCache:
    """Stores each image encrypted under its `image_id`, a random secret that is never stored."""

    def __init__(self, database: Database, settings: ImageCacheSettings) -> None:
        self._database = database
        self._settings = settings
        self._max_bytes = settings.megabytes * 2**20
        self._insert_statement = insert(photos).values(expires=database.now + settings.seconds)
        self._bytes_since_eviction = 0
        self._needs_purge = False

    def put_image(self, image: CachedImage) -> str:
        """Store an image and return its `image_id`."""
        tensors: dict[str, np.ndarray] = {  # These keys are part of the stored format.
            "whole": np.frombuffer(image.full_image, np.uint8),
            "part": np.frombuffer(image.crop, np.uint8),
            "frame": np.array([image.width, image.height, *image.box], np.int64),
            "gaze": image.gaze,
        }
        image_id, ciphertext = encrypt_record(safetensors.save(tensors))
        row = {"id": derive_record_id(image_id), "size": len(ciphertext), "record": ciphertext}
        self._database.insert_row(self._insert_statement, row)
        self._bytes_since_eviction += len(ciphertext)
        if self._bytes_since_eviction > self._max_bytes * _EVICTION_INTERVAL_FRACTION:
            self._evict_images()
        return image_id

    def get_image(self, image_id: str) -> CachedImage:
        """Decrypt and return a cached image. Raise `NotFoundError` if it expired or was evicted."""
        query = select(photos.c.record).filter_by(id=derive_record_id(image_id))
        with self._database.connect() as connection:
            ciphertext = connection.scalar(query.where(photos.c.expires > self._database.now))
        if ciphertext is None:
            detail = (  # `image_id` is the decryption key, so the message must not include it.
                f"image_id is not in the cache. Images expire after {self._settings.seconds / 60:g}"
                f" minutes, or are evicted when the cache exceeds {self._settings.megabytes:g} MB. "
                "Classify the image again, or send it to POST /gaze."
            )
            raise NotFoundError(ErrorCode.IMAGE_NOT_FOUND, detail)
        tensors = safetensors.load(decrypt_record(image_id, ciphertext))
        width, height, *box = tensors["frame"].tolist()
        full_image, crop = tensors["whole"].tobytes(), tensors["part"].tobytes()
        return CachedImage(full_image, crop, width, height, Box(*box), tensors["gaze"])

    def delete_expired(self) -> None:
        """Evict images, then purge the bytes of all evicted images from the disk."""
        self._evict_images()
        if self._needs_purge:
            self._needs_purge = False
            self._database.purge_deleted_data()

    def _evict_images(self) -> None:
        """Delete the expired images, and the oldest images that exceed the size limit."""
        self._bytes_since_eviction = 0
        cumulative_size = func.sum(photos.c.size).over(order_by=photos.c.expires.desc())
        sizes = select(photos.c.expires, cumulative_size.label("total")).subquery()
        cutoff_query = select(func.max(sizes.c.expires)).where(sizes.c.total > self._max_bytes)
        query = select(self._database.now, cutoff_query.scalar_subquery())
        with self._database.begin_write() as connection:
            now, size_cutoff = connection.execute(query).one()
            is_evicted = photos.c.expires <= max(size_cutoff or 0, now)
            deleted_count = connection.execute(delete(photos).where(is_evicted)).rowcount
        if deleted_count:
            self._needs_purge = True
