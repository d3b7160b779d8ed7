"""Keeps this process's `ClassSnapshot` synchronized with the shared database."""

import threading
from itertools import batched

import numpy as np

from gemzsl.descriptions.description import EncodedDescription
from gemzsl.inference.engine import InferenceEngine
from gemzsl.inference.signatures import ClassInputs
from gemzsl.registry.encoding import try_encode
from gemzsl.registry.examples import ExampleImages
from gemzsl.registry.packed_inputs import pack_inputs
from gemzsl.registry.seen_classes import SeenClasses
from gemzsl.registry.snapshot import BLOCK_ROWS, ClassSnapshot, SnapshotChanges
from gemzsl.schemas import ClassSummary
from gemzsl.storage.class_repository import ClassRepository, ClassStore


class SnapshotLoader:
    """Updates `latest` incrementally from `base`, the snapshot that has only the seen classes."""

    def __init__(
        self,
        base: ClassSnapshot,
        store: ClassStore,
        seen: SeenClasses,
        examples: ExampleImages,
        engine: InferenceEngine,
    ) -> None:
        self.base = self.latest = base
        self._store, self._seen, self._examples, self._engine = store, seen, examples, engine
        self._lock = threading.Lock()

    def refresh_snapshot(self) -> ClassSnapshot:
        """Return a snapshot at the database's revision. Without changes, this is one query."""
        with self._store.begin_read() as repository:
            if repository.get_revision() == (snapshot := self.latest).revision:
                return snapshot
        with self._lock, self._store.begin_read(snapshot=True) as repository:
            if repository.get_revision() != self.latest.revision:
                # Restoring a backup can undo the loaded revision. Then reload all classes.
                is_ancestor = repository.contains_revision(self.latest.revision)
                self.latest = self._load(repository, self.latest if is_ancestor else self.base)
            return self.latest

    def _load(self, repository: ClassRepository, previous: ClassSnapshot) -> ClassSnapshot:
        """Return `previous` with all changes committed after its revision."""
        changes = SnapshotChanges(repository.get_revision())
        changed_keys = repository.list_keys_changed_since(previous.revision)
        for keys in batched(changed_keys, BLOCK_ROWS, strict=False):
            self._load_block(repository, keys, changes)
        # A deletion leaves no row. Compare the counts first, because listing all keys is slow.
        added_count = len(changes.summaries.keys() - previous.registered.keys())
        if repository.count_classes() != len(previous.registered) + added_count:
            changes.removed_keys = previous.registered.keys() - repository.list_keys()
        return previous.with_changes(changes)

    def _load_block(
        self, repository: ClassRepository, keys: tuple[str, ...], changes: SnapshotChanges
    ) -> None:
        """Add the classes `keys` to `changes`, running the class graph on the active ones."""
        descriptions = dict(repository.find_classes(keys))
        means, counts = self._examples.compute_mean_embeddings(repository, list(descriptions))
        active: dict[str, EncodedDescription] = {}
        for (key, description), count in zip(descriptions.items(), counts, strict=True):
            reason = None
            if self._seen.find_key(key):
                reason = "The model was trained on this class, so the seen class is used instead."
            elif isinstance(encoded := try_encode(description, self._store.vocabulary), str):
                reason = encoded
            else:
                active[key] = encoded
            changes.summaries[key] = ClassSummary(
                name=description.name,
                seen=False,
                active=key in active,
                reason=reason,
                examples=int(count),
            )
        if active:
            is_active = [key in active for key in descriptions]
            values, known_mask = map(np.stack, zip(*active.values(), strict=True))
            inputs = ClassInputs(values, known_mask, means[is_active], counts[is_active])
            changes.packed_inputs.update(zip(active, pack_inputs(inputs), strict=True))
            embeddings = self._engine.encode_classes(inputs)
            changes.prototypes.append(embeddings.prototype)
            changes.biases.append(embeddings.bias)
