"""Validation of the classes of one registration call, and their comparison with stored classes."""

from typing import NamedTuple

from gemzsl.config import MAX_CLASSES
from gemzsl.descriptions.description import Description
from gemzsl.descriptions.normalization import normalize_class_name
from gemzsl.descriptions.vocabulary import Vocabulary
from gemzsl.errors import ConflictError, ErrorCode, TooLargeError, truncate_repr
from gemzsl.registry.benchmark_classes import CubDescription
from gemzsl.registry.encoding import are_equivalent
from gemzsl.registry.seen_classes import SeenClasses
from gemzsl.schemas import Registration
from gemzsl.storage.class_repository import ClassRepository, SerializedClass


class _PendingClass(NamedTuple):
    serialized: SerializedClass
    origin: str  # The prefix of error messages: the class's position in the input.
    cub_key: str | None  # For a class imported from CUB, the key of its directory name.


class PendingClasses:
    """The classes of one registration call, and the result for each in `registrations`.

    Call `add_description` for each class. Then, in one transaction, call `merge_cub_names` and
    `resolve_changes`. Classes are serialized as they arrive, so a long input needs little memory.
    """

    def __init__(self, vocabulary: Vocabulary, seen: SeenClasses) -> None:
        self.registrations: dict[str, Registration] = {}
        self._classes: dict[str, _PendingClass] = {}
        self._vocabulary = vocabulary
        self._seen = seen

    def add_description(self, description: Description, *, skip_seen: bool) -> None:
        """Validate and add one class. A repeated name must have an equivalent description."""
        name, vocabulary = description.name, self._vocabulary
        key = normalize_class_name(name)
        if skip_seen and self._seen.find_key(key):
            self.registrations[key] = Registration(name=name, seen=True, status="skipped")
            return
        self._seen.reject_name(name)
        encoded, inferred_traits = description.interpret(vocabulary)
        description.validate_numeric_ranges(encoded, vocabulary)
        if (earlier := self._classes.get(key)) is None:
            cub_key = None
            if isinstance(description, CubDescription):
                cub_key = normalize_class_name(description.directory_name)
            serialized = SerializedClass.from_description(description)
            self._classes[key] = _PendingClass(serialized, description.origin, cub_key)
            self.registrations[key] = Registration(
                name=name, status="created", inferred_traits=inferred_traits
            )
            validate_class_count(len(self._classes))
        elif not are_equivalent(earlier.serialized.to_description(), description, vocabulary):
            detail = (
                f"{description.origin}The class {truncate_repr(name)} appears twice with "
                "different descriptions. Remove one."
            )
            raise ConflictError(ErrorCode.DUPLICATE_CLASS, detail)

    def merge_cub_names(self, repository: ClassRepository) -> None:
        """Re-key the classes that are stored under their other CUB name.

        `Scarlet Tanager` imported from CUB and `139.Scarlet_Tanager` are the same class.
        """
        classes = self._classes
        stored_keys = repository.find_cub_keys(classes)
        keys_by_cub_key = {item.cub_key: key for key, item in classes.items() if item.cub_key}
        for cub_key, _ in repository.find_classes(keys_by_cub_key):
            stored_keys[keys_by_cub_key[cub_key]] = cub_key
        for key, stored_key in stored_keys.items():
            if stored_key in classes:
                pair = classes[key], classes[stored_key]
                names = " and ".join(truncate_repr(item.serialized.name) for item in pair)
                detail = f"{classes[key].origin}{names} name the same CUB class. Remove one."
                raise ConflictError(ErrorCode.DUPLICATE_CLASS, detail)
            classes[stored_key] = classes.pop(key)
        if stored_keys:
            items = self.registrations.items()
            self.registrations = {stored_keys.get(key, key): item for key, item in items}

    def resolve_changes(
        self, repository: ClassRepository, *, replace: bool
    ) -> dict[str, SerializedClass]:
        """Return the new and changed classes by key, and set each registration's status.

        Raises `ConflictError` if a stored class may not be overwritten, and `TooLargeError` if
        the registry would exceed `MAX_CLASSES`.
        """
        changes = {key: item.serialized for key, item in self._classes.items()}
        new_count = len(changes)
        for key, stored in repository.find_classes(self._classes):
            new_count -= 1
            if normalize_class_name(changes[key].name) != key:  # Re-keyed: keep the stored name.
                changes[key] = changes[key]._replace(name=stored.name)
                self.registrations[key].name = stored.name
            incoming = changes[key].to_description()
            is_renamed = replace and stored.name != incoming.name
            if are_equivalent(stored, incoming, self._vocabulary) and not is_renamed:
                self.registrations[key].name = stored.name
                self.registrations[key].status = "unchanged"
                del changes[key]
            elif replace:
                self.registrations[key].status = "replaced"
            else:
                repository.reject_unrelated_classes([key])
                detail = (
                    f"{self._classes[key].origin}The class {truncate_repr(stored.name)} is already "
                    "registered with a different description. Use another name, or set replace."
                )
                raise ConflictError(ErrorCode.CLASS_EXISTS, detail)
        repository.reject_unrelated_classes(changes)
        validate_class_count(repository.count_classes() + new_count)
        return changes

    def list_cub_keys(self) -> list[str]:
        """Return the keys of the classes that were imported from CUB."""
        return [key for key, item in self._classes.items() if item.cub_key]


def validate_class_count(class_count: int) -> None:
    """Raise `TooLargeError` if `class_count` exceeds `MAX_CLASSES`."""
    if class_count > MAX_CLASSES:
        detail = f"The registry holds at most {MAX_CLASSES:,} classes, got {class_count:,}."
        raise TooLargeError(ErrorCode.TOO_MANY_CLASSES, f"{detail} Send fewer, or remove some.")
