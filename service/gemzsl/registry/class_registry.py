"""`ClassRegistry`: the interface to a model's seen classes and a state's registered classes."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np

from gemzsl.artifacts.model_directory import ModelDirectory
from gemzsl.descriptions.description import Description, EncodedDescription
from gemzsl.descriptions.normalization import normalize_class_name
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.errors import ErrorCode, InvalidInputError, NotFoundError
from gemzsl.inference.engine import InferenceEngine
from gemzsl.inference.signatures import ClassEmbeddings, ClassInputs
from gemzsl.registry import export_checks
from gemzsl.registry.examples import ExampleImages
from gemzsl.registry.pending_classes import PendingClasses
from gemzsl.registry.seen_classes import SeenClasses
from gemzsl.registry.snapshot import ClassSnapshot
from gemzsl.registry.snapshot_loader import SnapshotLoader
from gemzsl.schemas import ClassDetail, ClassSummary, Registration
from gemzsl.storage.class_repository import ClassStore
from gemzsl.storage.database import Database


class ClassRegistry:
    """Registers, reads and removes classes. Several processes may share the database."""

    def __init__(self, model: ModelDirectory, engine: InferenceEngine, database: Database) -> None:
        manifest, codebook = model.manifest, model.read_codebook()
        self.vocabulary = Vocabulary(manifest.attributes, manifest.ignored_columns)
        self.store = ClassStore(database, self.vocabulary)
        self.seen = SeenClasses(manifest)
        self.examples = ExampleImages(self.store, engine, manifest)
        self.predicted_attributes = codebook["predicted_attributes"]  # [seen classes, K]
        self._engine = engine
        keys, names = self.seen.keys, manifest.seen_classes
        base = ClassSnapshot(keys, names, [codebook["prototype"]], codebook["bias"], len(keys))
        self._loader = SnapshotLoader(base, self.store, self.seen, self.examples, engine)

    @property
    def registered_class_count(self) -> int:
        """The number of registered classes in the latest snapshot. It runs no query."""
        return len(self._loader.latest.registered)

    def get_snapshot(self) -> ClassSnapshot:
        """Return all classes, including every change that any process has committed."""
        return self._loader.refresh_snapshot()

    def add(
        self,
        descriptions: Iterable[Description],
        *,
        replace: bool = False,
        skip_seen: bool = False,
        dry_run: bool = False,
    ) -> list[Registration]:
        """Register the classes in one durable transaction, or only validate them with `dry_run`.

        `Recognizer.add_classes` documents the other arguments, the result and the errors.
        """
        pending = PendingClasses(self.vocabulary, self.seen)
        for description in descriptions:
            pending.add_description(description, skip_seen=skip_seen)
        with self.store.begin_read() if dry_run else self.store.begin_write() as repository:
            pending.merge_cub_names(repository)
            changes = pending.resolve_changes(repository, replace=replace)
            if not dry_run:
                repository.put_classes(changes)
                repository.mark_cub_classes(pending.list_cub_keys())
        return list(pending.registrations.values())

    def remove(self, name: str) -> None:
        """Delete a registered class and its example images.

        Raises `NotFoundError` if it does not exist, and `ConflictError` for a seen class.
        """
        with self.store.begin_write() as repository:
            key = repository.resolve_cub_key(normalize_class_name(name))
            was_removed = repository.remove_class(key)
        if not was_removed:
            self.seen.reject_name(name)
            raise self._build_not_found_error(name)
        self.store.database.purge_deleted_data()

    def summaries(self) -> list[ClassSummary]:
        """Return the seen classes in model order, then the registered classes sorted by name."""
        registered = self.get_snapshot().registered
        seen = [ClassSummary(name=name, seen=True) for name in self._loader.base.names]
        return seen + [registered[key] for key in sorted(registered)]

    def get(self, name: str) -> ClassDetail:
        """Return a class with its description, or a seen class with its predicted attributes.

        Raises `NotFoundError` if it does not exist.
        """
        snapshot = self.get_snapshot()
        key = snapshot.resolve_key(name)
        with self.store.begin_read() as repository:
            description = dict(repository.find_classes([key])).get(key)
        if description and (summary := snapshot.registered.get(key)):
            detail = ClassDetail(
                **summary.model_dump(),
                attributes=description.attributes,
                traits=description.traits,
                text=description.text,
            )
            with suppress(InvalidInputError):  # An inactive class does not fit the vocabulary.
                detail.inferred_traits = description.interpret(self.vocabulary).inferred_traits
            return detail
        if (index := self._loader.base.index_by_key.get(key)) is None:
            raise self._build_not_found_error(name)
        values = self.predicted_attributes[index].astype(float).round(4).tolist()
        return ClassDetail(name=snapshot.names[index], seen=True, attributes=values, predicted=True)

    def iter_descriptions(self) -> Iterator[Description]:
        """Yield the registered classes that fit this model's attributes, sorted by name."""
        yield from export_checks.iter_exportable_classes(self.store, self.get_snapshot())

    def find_unexportable_names(self) -> list[str]:
        """Return the names of the registered classes that `iter_descriptions` omits."""
        return export_checks.find_unexportable_names(self.store, self.get_snapshot())

    def validate_complete_export(self, skip_option: str) -> None:
        """Raise `ConflictError`, naming `skip_option`, if `iter_descriptions` omits any class."""
        export_checks.reject_omitted_classes(self.find_unexportable_names(), skip_option)

    def encode_classes(self, inputs: ClassInputs) -> ClassEmbeddings:
        """Run the class graph on `inputs` without registering anything."""
        return self._engine.encode_classes(inputs)

    def create_class_inputs(self, encoded: EncodedDescription) -> ClassInputs:
        """Return the class graph's inputs for one description without example images."""
        values, known_mask = (np.stack([field]) for field in encoded)
        return ClassInputs(values, known_mask, *self.examples.create_empty_summary(1))

    def get_class_inputs(self, name: str, snapshot: ClassSnapshot | None = None) -> ClassInputs:
        """Return the class graph's inputs for an active class, as of `snapshot`.

        `snapshot` defaults to the current one. A seen class's inputs are its predicted attributes.
        """
        snapshot = snapshot or self.get_snapshot()
        if (index := snapshot.get_class_index(name)) < snapshot.seen_class_count:
            values = self.predicted_attributes[index]
            return self.create_class_inputs(EncodedDescription(values, np.ones_like(values)))
        packed_inputs = snapshot.packed_inputs[snapshot.keys[index]]
        return packed_inputs.unpack(len(self.vocabulary), self._engine.embedding_size)

    def _build_not_found_error(self, name: str) -> NotFoundError:
        detail = self.get_snapshot().format_missing_class_message(name)
        return NotFoundError(ErrorCode.CLASS_NOT_FOUND, detail)
