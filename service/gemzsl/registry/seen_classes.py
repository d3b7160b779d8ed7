"""The names of the classes that a model was trained on, which are read-only."""

from gemzsl.artifacts.manifest import Manifest
from gemzsl.descriptions.normalization import normalize_class_name, remove_key_number
from gemzsl.errors import ConflictError, ErrorCode, truncate_repr


class SeenClasses:
    """Matches class keys to a model's seen classes."""

    def __init__(self, manifest: Manifest) -> None:
        self.keys = [normalize_class_name(name) for name in manifest.seen_classes]
        self._key_set = set(self.keys)
        self._is_cub = "CUB-200-2011" in manifest.terms

    def find_key(self, key: str) -> str | None:
        """Return the key of the seen class that `key` matches, or None.

        For a model trained on CUB, a directory name such as `001.Laysan_Albatross` also matches.
        """
        candidates = (key, remove_key_number(key)) if self._is_cub else (key,)
        return next((candidate for candidate in candidates if candidate in self._key_set), None)

    def reject_name(self, name: str) -> None:
        """Raise `ConflictError` if `name` is a seen class."""
        if self.find_key(normalize_class_name(name)):
            detail = f"{truncate_repr(name)} is a seen class (a training class) and is read-only."
            raise ConflictError(ErrorCode.SEEN_CLASS, detail)
