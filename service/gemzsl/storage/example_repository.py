"""Queries on the `examples` table."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import batched

import numpy as np
from sqlalchemy import Connection, delete, insert, select

from gemzsl._internal.types import FloatArray
from gemzsl.storage.database import KEY_BATCH_SIZE
from gemzsl.storage.tables import examples

_EMBEDDING_DTYPE = "<f4"


@dataclass(frozen=True)
class ExampleRepository:
    """Reads and writes example images on one connection. `key` is the key of their class."""

    connection: Connection

    def list_ids(self, key: str) -> list[str]:
        """Return the sorted example ids of a class."""
        return sorted(self.connection.scalars(select(examples.c.id).filter_by(class_key=key)))

    def find_image(self, key: str, example_id: str) -> bytes | None:
        """Return the JPEG of an example, or None if it does not exist."""
        query = select(examples.c.photo).filter_by(class_key=key, id=example_id)
        return self.connection.execute(query).scalar_one_or_none()

    def iter_embeddings(self, keys: Iterable[str]) -> Iterator[tuple[str, str, str, FloatArray]]:
        """Yield each example's class key, id, model version and embedding [D], in id order."""
        columns = examples.c
        query = select(columns.class_key, columns.id, columns.model_version, columns.embedding)
        for batch in batched(keys, KEY_BATCH_SIZE, strict=False):
            batch_query = query.where(columns.class_key.in_(batch)).order_by("class_key", "id")
            for key, example_id, version, data in self.connection.execute(batch_query).all():
                yield key, example_id, version, np.frombuffer(data, _EMBEDDING_DTYPE)

    def insert_example(
        self, key: str, example_id: str, jpeg: bytes, embedding: FloatArray, version: str
    ) -> None:
        """Store an example with its embedding [D] and the version of the model that computed it."""
        row = {"class_key": key, "id": example_id, "model_version": version, "photo": jpeg}
        data = embedding.astype(_EMBEDDING_DTYPE).tobytes()
        self.connection.execute(insert(examples), row | {"embedding": data})

    def remove_examples(self, key: str, example_id: str | None = None) -> None:
        """Delete one example of a class, or all of them if `example_id` is None."""
        id_filter = {} if example_id is None else {"id": example_id}
        self.connection.execute(delete(examples).filter_by(class_key=key, **id_filter))
