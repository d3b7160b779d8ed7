"""Example images, whose mean embedding refines a registered class's prototype."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from PIL import Image

from gemzsl._internal.types import FloatArray
from gemzsl.artifacts.manifest import Manifest
from gemzsl.config import MAX_EXAMPLES
from gemzsl.descriptions.normalization import KeyResolver, normalize_class_name
from gemzsl.errors import (
    ConflictError,
    ErrorCode,
    GemzslError,
    NotFoundError,
    TooLargeError,
    truncate_repr,
)
from gemzsl.images.decode import ImageSource, decode_image
from gemzsl.images.encode import encode_jpeg
from gemzsl.inference.engine import InferenceEngine
from gemzsl.registry.seen_classes import SeenClasses
from gemzsl.storage.class_repository import ClassRepository, ClassStore

# For C classes: the mean example embedding [C, D] and the example count [C].
type ExampleSummary = tuple[FloatArray, FloatArray]

_JPEG_QUALITY = 95


class ExampleImages:
    """Manages example images. A downscaled JPEG is stored, so another model can re-embed it.

    Methods that take a class `name` raise `NotFoundError` if the class or the example does not
    exist, and `ConflictError` for a seen class.
    """

    def __init__(self, store: ClassStore, engine: InferenceEngine, manifest: Manifest) -> None:
        self._store = store
        self._engine = engine
        self._manifest = manifest
        self._seen = SeenClasses(manifest)
        # This model's embeddings of the examples that another model stored, by example id.
        self._recomputed: dict[str, FloatArray] = {}

    def add(self, name: str, photos: Sequence[ImageSource]) -> list[str]:
        """Add `photos` to a class atomically, skipping duplicates. Return all its example ids.

        Raises `InvalidInputError` for an invalid image, and `TooLargeError` if the class would
        have more than `MAX_EXAMPLES` examples.
        """
        _validate_example_count(len(photos))
        self.ids(name)  # Reject an unknown class before running the model.
        examples = {}
        for number, image in enumerate(photos, 1):
            try:
                jpeg = encode_jpeg(self._decode_image(image), _JPEG_QUALITY)
            except GemzslError as error:
                raise error.with_context(f"Image {number}: ") from error
            examples[hashlib.sha256(jpeg).hexdigest()[:16]] = jpeg, self._embed_image(jpeg).copy()
        with self._store.begin_write() as repository:
            key = self._resolve_key(repository, name)
            repository.reject_unrelated_classes([key])
            stored_ids = set(repository.examples.list_ids(key))
            _validate_example_count(len(stored_ids | examples.keys()))
            repository.touch_class(key)
            version = self._manifest.version
            for example_id, (jpeg, embedding) in examples.items():
                if example_id not in stored_ids:
                    repository.examples.insert_example(key, example_id, jpeg, embedding, version)
            return repository.examples.list_ids(key)

    def ids(self, name: str) -> list[str]:
        """Return the sorted example ids of a registered class."""
        with self._store.begin_read() as repository:
            return repository.examples.list_ids(self._resolve_key(repository, name))

    def get_image(self, name: str, example_id: str) -> bytes:
        """Return the JPEG of one example."""
        with self._store.begin_read() as repository:
            key = self._resolve_key(repository, name)
            _validate_example_id(example_id, repository.examples.list_ids(key), name)
            return _read_image(repository, key, example_id)

    def remove(self, name: str, example_id: str | None = None) -> None:
        """Delete one example of a class, or all of them if `example_id` is None."""
        with self._store.begin_write() as repository:
            key = self._resolve_key(repository, name, strict=True)
            if example_id is not None:
                _validate_example_id(example_id, repository.examples.list_ids(key), name)
            repository.examples.remove_examples(key, example_id)
            repository.touch_class(key)
        self._store.database.purge_deleted_data()

    def create_empty_summary(self, class_count: int) -> ExampleSummary:
        """Return the all-zero summary of `class_count` classes without examples."""
        means = np.zeros((class_count, self._engine.embedding_size), np.float32)
        return means, np.zeros(class_count, np.float32)

    def compute_mean_embeddings(
        self, repository: ClassRepository, keys: Sequence[str]
    ) -> ExampleSummary:
        """Summarize the examples of `keys`, re-embedding those from another model version."""
        embeddings = defaultdict(list)
        for key, example_id, version, embedding in repository.examples.iter_embeddings(keys):
            if version != self._manifest.version:
                if example_id not in self._recomputed:
                    jpeg = _read_image(repository, key, example_id)
                    self._recomputed[example_id] = self._embed_image(jpeg).copy()
                embedding = self._recomputed[example_id]
            embeddings[key].append(embedding)
        means, counts = self.create_empty_summary(len(keys))
        for index, key in enumerate(keys):
            if key in embeddings:
                means[index], counts[index] = np.mean(embeddings[key], axis=0), len(embeddings[key])
        return means, counts

    def _embed_image(self, jpeg: bytes) -> FloatArray:
        return self._engine.encode_image(self._decode_image(jpeg)).embedding

    def _decode_image(self, image: ImageSource) -> Image.Image:
        with self._engine.batcher.acquire_decode_slot():
            return decode_image(image, self._manifest.input_side).image

    def _resolve_key(self, repository: ClassRepository, name: str, *, strict: bool = False) -> str:
        """Return a registered class's key. With `strict`, only CUB's numbers are optional."""
        key = repository.resolve_cub_key(normalize_class_name(name))
        if dict(repository.find_classes([key])):
            return key
        self._seen.reject_name(name)
        if not strict:
            registered_keys = repository.list_keys()
            key = KeyResolver(registered_keys, self._seen.keys).resolve_key(key)
            if key in registered_keys:
                return key
        detail = f"There is no registered class {truncate_repr(name)}. Register it first."
        raise NotFoundError(ErrorCode.CLASS_NOT_FOUND, detail)


def _read_image(repository: ClassRepository, key: str, example_id: str) -> bytes:
    """Return the JPEG of an example that was just listed."""
    if (jpeg := repository.examples.find_image(key, example_id)) is None:
        detail = f"The example {example_id!r} was removed concurrently. Retry the call."
        raise ConflictError(ErrorCode.CLASS_REMOVED, detail)
    return jpeg


def _validate_example_id(example_id: str, example_ids: list[str], name: str) -> None:
    if example_id not in example_ids:
        detail = f"The class {truncate_repr(name)} has no example {truncate_repr(example_id)}."
        raise NotFoundError(ErrorCode.EXAMPLE_NOT_FOUND, detail)


def _validate_example_count(count: int) -> None:
    if count > MAX_EXAMPLES:
        detail = f"A class holds at most {MAX_EXAMPLES} example images, got {count}. Remove some."
        raise TooLargeError(ErrorCode.TOO_MANY_EXAMPLES, detail)
