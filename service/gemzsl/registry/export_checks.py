"""Determines which registered classes can be exported with the running model's attributes."""

from collections.abc import Iterator

from gemzsl.descriptions.description import Description
from gemzsl.errors import ConflictError, ErrorCode, truncate_repr
from gemzsl.registry.encoding import try_encode
from gemzsl.registry.snapshot import ClassSnapshot
from gemzsl.storage.class_repository import ClassStore


def iter_exportable_classes(store: ClassStore, snapshot: ClassSnapshot) -> Iterator[Description]:
    """Yield the registered classes that fit the model's attributes, sorted by key."""
    descriptions = store.iter_descriptions(snapshot.registered)
    return (description for description in descriptions if _is_exportable(description, store))


def find_unexportable_names(store: ClassStore, snapshot: ClassSnapshot) -> list[str]:
    """Return the names of the other registered classes, sorted by key. All are inactive."""
    inactive_keys = (key for key, summary in snapshot.registered.items() if not summary.active)
    descriptions = store.iter_descriptions(inactive_keys)
    return [item.name for item in descriptions if not _is_exportable(item, store)]


def reject_omitted_classes(names: list[str], skip_option: str) -> None:
    """Raise `ConflictError` unless `names` is empty. `skip_option` is the suggested remedy."""
    if names:
        detail = (
            f"The export would omit {len(names):,} of the registered classes, starting with "
            f"{truncate_repr(names[0])}, because they do not fit this model's attributes. "
            f"Export them with the model that registered them, or omit them with {skip_option}."
        )
        raise ConflictError(ErrorCode.CLASS_INACTIVE, detail)


def _is_exportable(description: Description, store: ClassStore) -> bool:
    return not isinstance(try_encode(description, store.vocabulary), str)
