"""Named lists of classes, such as the birds of one region."""

import threading
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gemzsl.descriptions.normalization import (
    format_suggestions,
    normalize_class_name,
    validate_name,
)
from gemzsl.errors import ErrorCode, InvalidInputError, NotFoundError, truncate_repr
from gemzsl.registry.class_registry import ClassRegistry
from gemzsl.registry.snapshot import ClassSnapshot
from gemzsl.schemas import ClassList


class ClassLists:
    """Manages class lists. A list stores names: a member is skipped while removed or inactive."""

    def __init__(self, registry: ClassRegistry) -> None:
        self._registry = registry
        self._store = registry.store
        self._cache_lock = threading.Lock()

    def put(self, name: str, classes: Sequence[str]) -> tuple[ClassList, bool]:
        """Create or replace the list `name`. Return the list, and True if it was created.

        Raises `InvalidInputError` if `name` is invalid, or `classes` is empty or names an unknown
        class. Duplicates are dropped.
        """
        name = validate_name(name, "list")
        if not classes:
            detail = "`classes` must name at least one class, but is empty."
            raise InvalidInputError(ErrorCode.INVALID_LIST, detail)
        snapshot = self._registry.get_snapshot()
        members = list(dict.fromkeys(_get_canonical_name(snapshot, member) for member in classes))
        class_list = ClassList(name=name, classes=members)
        with self._store.begin_write() as repository:
            return class_list, repository.lists.put_list(class_list)

    def get(self, name: str) -> ClassList:
        """Return the list `name`. Raise `NotFoundError` if it does not exist."""
        with self._store.begin_read() as repository:
            class_list = repository.lists.find_list(name)
        if class_list is None:
            raise self._build_not_found_error(name)
        return class_list

    def names(self) -> list[str]:
        """Return the sorted names of all lists."""
        with self._store.begin_read() as repository:
            return repository.lists.list_names()

    def remove(self, name: str) -> None:
        """Delete the list `name`, but not its classes. Raise `NotFoundError` if there is none."""
        with self._store.begin_write() as repository:
            was_removed = repository.lists.remove_list(name)
        if not was_removed:
            raise self._build_not_found_error(name)

    def get_class_indices(self, name: str, snapshot: ClassSnapshot) -> NDArray[np.intp]:
        """Return the sorted row indices of a list's active members. `snapshot` caches them."""
        list_key, index_by_key = normalize_class_name(name), snapshot.index_by_key
        with self._cache_lock:
            if (indices := snapshot.indices_by_list.get(list_key)) is not None:
                return indices
            with self._store.begin_read(snapshot=True) as repository:
                class_list, revision = repository.lists.find_list(name), repository.get_revision()
                keys = list(map(normalize_class_name, class_list.classes if class_list else []))
                cub_keys = repository.find_cub_keys(key for key in keys if key not in index_by_key)
            if class_list is None:
                raise self._build_not_found_error(name)
            # `resolve_key` is too lenient here: it would match a removed `100.Bolt` to `Bolt`.
            keys = [self._registry.seen.find_key(key) or cub_keys.get(key, key) for key in keys]
            active_indices = {index_by_key[key] for key in keys if key in index_by_key}
            indices = np.array(sorted(active_indices), np.intp)
            # A later revision's members are not cached, because a restore can undo that revision.
            if revision == snapshot.revision:
                snapshot.indices_by_list[list_key] = indices
            return indices

    def _build_not_found_error(self, name: str) -> NotFoundError:
        names_by_key = {normalize_class_name(list_name): list_name for list_name in self.names()}
        hint = format_suggestions(normalize_class_name(name), names_by_key)
        detail = f"There is no list {truncate_repr(name)}.{hint}"
        return NotFoundError(ErrorCode.LIST_NOT_FOUND, detail)


def _get_canonical_name(snapshot: ClassSnapshot, name: str) -> str:
    """Return the stored spelling of a class name. The class may be inactive."""
    registered = snapshot.registered.get(snapshot.resolve_key(name))
    return registered.name if registered else snapshot.names[snapshot.get_class_index(name)]
