"""Queries on registered classes, and the transactions in which they run."""

import secrets
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any, NamedTuple, Self

from pydantic_core import from_json, to_json
from sqlalchemy import Connection, delete, func, insert, select, update

from gemzsl.descriptions.description import Description
from gemzsl.descriptions.normalization import normalize_attribute_name, remove_key_number
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.errors import ConflictError, ErrorCode, truncate_repr
from gemzsl.storage.database import KEY_BATCH_SIZE, Database
from gemzsl.storage.example_repository import ExampleRepository
from gemzsl.storage.list_repository import ListRepository
from gemzsl.storage.tables import classes, revisions, vocabularies

_LATEST_REVISION_QUERY = select(revisions).where(
    revisions.c.number == select(func.max(revisions.c.number)).scalar_subquery()
)
# A process that lags by more revisions than this reloads all classes.
_REVISION_HISTORY_LENGTH = 10_000


class Revision(NamedTuple):
    """One committed write: its sequence number, and a random nonce. The fields are column names."""

    number: int
    stamp: int


class SerializedClass(NamedTuple):
    """A class with its description as JSON, which needs less memory. The fields are columns."""

    name: str
    description: str

    @classmethod
    def from_description(cls, description: Description) -> Self:
        """Serialize a description."""
        fields: dict[str, Any] = {
            "attributes": description.attributes,
            "traits": description.traits,
        }
        if description.text:
            fields["text"] = description.text
        return cls(description.name, to_json(fields).decode())

    def to_description(self) -> Description:
        """Deserialize the description."""
        return Description(self.name, **from_json(self.description))


class ClassRepository:
    """Reads and writes classes on one connection, for a model with the attributes `vocabulary`."""

    def __init__(self, connection: Connection, vocabulary: Vocabulary) -> None:
        self.examples, self.lists = ExampleRepository(connection), ListRepository(connection)
        self._connection = connection
        self._vocabulary = vocabulary

    def get_revision(self) -> Revision:
        """Return the latest revision."""
        return Revision(*self._connection.execute(_LATEST_REVISION_QUERY).one())

    def contains_revision(self, revision: Revision) -> bool:
        """Return False if `revision` was undone by restoring a backup, or is too old to tell."""
        query = select(revisions).filter_by(**revision._asdict())
        return self._connection.execute(query).first() is not None

    def count_classes(self) -> int:
        """Return the number of registered classes."""
        return self._connection.execute(select(func.count()).select_from(classes)).scalar_one()

    def list_keys(self) -> set[str]:
        """Return the keys of all registered classes."""
        return set(self._connection.scalars(select(classes.c.key)))

    def list_keys_changed_since(self, revision: Revision) -> list[str]:
        """Return the sorted keys of the classes written after `revision`."""
        query = select(classes.c.key).where(classes.c.revision > revision.number)
        return sorted(self._connection.scalars(query))

    def find_classes(self, keys: Iterable[str]) -> Iterator[tuple[str, Description]]:
        """Yield the key and description of each class in `keys` that exists, in any order.

        A vector stored for another vocabulary is converted to a mapping by attribute name, because
        its order is meaningless for this model.
        """
        attribute_names: dict[str, Any] = {}
        for batch in batched(keys, KEY_BATCH_SIZE, strict=False):
            query = select(classes).where(classes.c.key.in_(batch))
            for row in self._connection.execute(query).all():
                description = SerializedClass(row.name, row.description).to_description()
                vector, fingerprint = description.attributes, row.vocabulary
                if isinstance(vector, list) and fingerprint != self._vocabulary.fingerprint:
                    if fingerprint not in attribute_names:
                        attribute_names[fingerprint] = self._find_attribute_names(fingerprint)
                    attributes = dict(zip(attribute_names[fingerprint], vector, strict=True))
                    description = replace(description, attributes=attributes)
                yield row.key, description

    def find_cub_keys(self, keys: Iterable[str]) -> dict[str, str]:
        """Map each key that is an imported CUB class's directory name to that class's key.

        A key under which a class is stored is not mapped.
        """
        base_keys = {key: base for key in keys if (base := remove_key_number(key)) != key}
        is_cub: dict[str, bool] = {}
        for batch in batched([*base_keys, *base_keys.values()], KEY_BATCH_SIZE, strict=False):
            query = select(classes.c.key, classes.c.is_cub).where(classes.c.key.in_(batch))
            is_cub |= {row.key: row.is_cub for row in self._connection.execute(query)}
        unstored = (key for key in base_keys if key not in is_cub)
        return {key: base_keys[key] for key in unstored if is_cub.get(base_keys[key])}

    def resolve_cub_key(self, key: str) -> str:
        """Return the key that `find_cub_keys` maps `key` to, or else `key`."""
        return self.find_cub_keys([key]).get(key, key)

    def mark_cub_classes(self, keys: Iterable[str]) -> None:
        """Record that these classes were imported from CUB."""
        for batch in batched(keys, KEY_BATCH_SIZE, strict=False):
            statement = update(classes).where(classes.c.key.in_(batch)).values(is_cub=True)
            self._connection.execute(statement)

    def reject_unrelated_classes(self, keys: Collection[str]) -> None:
        """Raise `ConflictError` if one of these classes was registered with an unrelated model.

        Two models are related if they share more than half of the attributes of the smaller one.
        """
        is_other = vocabularies.c.fingerprint != self._vocabulary.fingerprint
        other_vocabularies = self._connection.execute(select(vocabularies).where(is_other)).all()
        for fingerprint, names in other_vocabularies:
            stored_names = set(map(normalize_attribute_name, from_json(names)))
            model_names = set(map(normalize_attribute_name, self._vocabulary.names))
            if 2 * len(stored_names & model_names) > min(len(stored_names), len(model_names)):
                continue
            query = select(classes.c.name).filter_by(vocabulary=fingerprint)
            for batch in batched(keys, KEY_BATCH_SIZE, strict=False):
                if name := self._connection.scalar(query.where(classes.c.key.in_(batch))):
                    detail = (
                        f"The class {truncate_repr(name)} was registered with a model that has "
                        "other attributes, so this model cannot change it. Use another name, use "
                        "a separate state for each model, or remove the class first."
                    )
                    raise ConflictError(ErrorCode.CLASS_OF_OTHER_MODEL, detail)

    def put_classes(self, classes_by_key: Mapping[str, SerializedClass]) -> None:
        """Create or replace classes. A replaced class keeps its examples and its `is_cub` flag."""
        fingerprint = self._vocabulary.fingerprint
        if self._find_attribute_names(fingerprint) is None:
            row = {"fingerprint": fingerprint, "names": to_json(self._vocabulary.names).decode()}
            self._connection.execute(insert(vocabularies), row)
        shared_columns = {"vocabulary": fingerprint, "revision": self.get_revision().number}
        for batch in batched(classes_by_key, KEY_BATCH_SIZE, strict=False):
            in_batch = classes.c.key.in_(batch)
            cub_query = select(classes.c.key).where(in_batch, classes.c.is_cub)
            cub_keys = self._connection.scalars(cub_query).all()
            self._connection.execute(delete(classes).where(in_batch))
            rows = [shared_columns | {"key": key} | classes_by_key[key]._asdict() for key in batch]
            self._connection.execute(insert(classes), rows)
            self.mark_cub_classes(cub_keys)

    def touch_class(self, key: str) -> None:
        """Set a class's revision to the latest, so that every process reloads the class."""
        statement = update(classes).filter_by(key=key).values(revision=self.get_revision().number)
        self._connection.execute(statement)

    def remove_class(self, key: str) -> bool:
        """Delete a class and its examples. Return True if it existed."""
        self.examples.remove_examples(key)
        return self._connection.execute(delete(classes).filter_by(key=key)).rowcount > 0

    def _find_attribute_names(self, fingerprint: str) -> Any:
        """Return the attribute names of a stored vocabulary, or None if it is not stored."""
        query = select(vocabularies.c.names).filter_by(fingerprint=fingerprint)
        names = self._connection.scalar(query)
        return None if names is None else from_json(names)


@dataclass(frozen=True)
class ClassStore:
    """Opens a `ClassRepository` for reading or for one write transaction."""

    database: Database
    vocabulary: Vocabulary

    @contextmanager
    def begin_read(self, *, snapshot: bool = False) -> Iterator[ClassRepository]:
        """Open a repository for queries. With `snapshot`, they run under snapshot isolation."""
        with self.database.connect(snapshot=snapshot) as connection:
            yield ClassRepository(connection, self.vocabulary)

    @contextmanager
    def begin_write(self) -> Iterator[ClassRepository]:
        """Open a repository in a transaction with a new revision. An exception rolls it back."""
        with self.database.begin_write() as connection:
            repository = ClassRepository(connection, self.vocabulary)
            revision = Revision(repository.get_revision().number + 1, secrets.randbits(63))
            connection.execute(insert(revisions), revision._asdict())
            is_expired = revisions.c.number < revision.number - _REVISION_HISTORY_LENGTH
            connection.execute(delete(revisions).where(is_expired))
            yield repository

    def iter_descriptions(self, keys: Iterable[str]) -> Iterator[Description]:
        """Yield the classes in `keys` that exist, sorted by key. No connection stays open."""
        for batch in batched(sorted(keys), KEY_BATCH_SIZE, strict=False):
            with self.begin_read() as repository:
                descriptions = dict(repository.find_classes(batch))
            yield from (descriptions[key] for key in sorted(descriptions))
