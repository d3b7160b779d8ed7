"""Matches the paths in a detector's file, which may come from another machine, to local images.

Cameras reuse file and directory names, so a path is matched in the context of the whole file.
"""

import operator
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Protocol

from gemzsl.batch.tasks import escape_control_characters
from gemzsl.errors import ErrorCode, InvalidInputError, truncate_repr

type PathParts = tuple[str, ...]

# Components that identify no camera: roots, drives and the DCF names, such as DCIM and 100MEDIA.
_GENERIC_COMPONENT = re.compile(r"/+|\.\.|[A-Z]:|DCIM|\d{3}[A-Z_]\w{4}", re.IGNORECASE)


class ImageIndex(Protocol):
    """The images of a run. Both methods map image ids to display paths."""

    def find_by_paths(self, paths: Iterable[Path]) -> dict[int, str]:
        """Return the images at these local paths."""

    def find_by_suffix(self, suffix: str) -> dict[int, str]:
        """Return up to two images whose absolute paths end with the components of `suffix`."""


class _Anchor(NamedTuple):
    """A local directory that may correspond to one in a detector's path, and its absolute path."""

    directory: Path
    parts: PathParts


class PathMatcher:
    """Resolves each of `detector_paths`: all paths in the file, those without boxes included.

    A *root* is a prefix of a detector's path that ends with the name of an anchor. Its score is
    the number of trailing components that the two share, and only the best roots match.
    """

    def __init__(
        self,
        images: ImageIndex,
        inputs: Sequence[Path],
        boxes_directory: Path,
        detector_paths: Iterable[str],
    ) -> None:
        self._images = images
        self._boxes_directory = boxes_directory
        self._input_directories = [path for path in inputs if path.is_dir()]
        self._detector_directories: set[PathParts] = set()
        self._adjacent_directories: set[PurePosixPath] = set()
        for path in map(_parse_path, detector_paths):
            self._detector_directories.add(_normalize_parts(path.parent))
            if not path.is_absolute() and os.path.lexists(boxes_directory / path):
                self._adjacent_directories.add(path.parent)
        self._anchors: dict[PathParts, list[_Anchor]] = defaultdict(list)
        self._roots: dict[_Anchor, list[PathParts]] = {}
        self._assign_roots(inputs)

    def match_image(self, detector_path: str) -> int | None:
        """Return the id of the image, or None. Raise `InvalidInputError` if that is ambiguous."""
        path = _parse_path(detector_path)
        if local_paths := self._find_local_paths(path):
            images = self._images.find_by_paths(local_paths)
            candidates = [escape_control_characters(local_path) for local_path in local_paths]
        else:
            images = self._find_relocated(path) or self._images.find_by_suffix(str(path))
            candidates = list(images.values())
        if images and len(candidates) > 1:
            detail = (
                f"{truncate_repr(detector_path)} may be {candidates[0]} or {candidates[1]}. "
                "Use a longer path in the boxes file."
            )
            raise InvalidInputError(ErrorCode.INVALID_BOXES, detail)
        return next(iter(images), None)

    def _find_local_paths(self, path: PurePosixPath) -> list[Path]:
        """Return the distinct files that `path` names, relative to each possible base directory."""
        candidates = [base / path for base in self._input_directories]
        candidates = [candidate for candidate in candidates if os.path.lexists(candidate)]
        adjacent_path = self._boxes_directory / path
        # If the boxes file is in the input directory, the working directory is irrelevant.
        is_confirmed = any(
            resolve_parent(other) == resolve_parent(adjacent_path) for other in candidates
        )
        # A deleted image still belongs to the directory that contains the file's other images.
        if path.parent in self._adjacent_directories:
            candidates.append(adjacent_path)
        if not is_confirmed and os.path.lexists(path):
            candidates.append(Path(path))
        return list({resolve_parent(candidate): candidate for candidate in candidates}.values())

    def _assign_roots(self, inputs: Sequence[Path]) -> None:
        """Pair each root with its best anchors, and keep those for which it is a best root."""
        roots_by_name: dict[str, set[PathParts]] = defaultdict(set)
        for parts in self._detector_directories:
            for length, name in enumerate(parts, 1):
                roots_by_name[name].add(parts[:length])
        scores: dict[tuple[PathParts, _Anchor], int] = {}
        best_scores: dict[PathParts | _Anchor, int] = defaultdict(int)
        for anchor in _list_anchors(inputs, set(roots_by_name)):
            for root in roots_by_name.get(anchor.parts[-1], ()):
                score = scores[root, anchor] = _count_common_suffix(root, anchor.parts)
                for key in (root, anchor):
                    best_scores[key] = max(best_scores[key], score)
        for (root, anchor), score in scores.items():
            is_best = score == best_scores[root] == best_scores[anchor]
            if is_best and not _has_closer_directory(root, anchor):
                self._anchors[root].append(anchor)
                self._roots.setdefault(anchor, []).append(root)

    def _find_relocated(self, path: PurePosixPath) -> dict[int, str]:
        """Return the images that `path` names below the anchors of its outermost matching root."""
        parts = _normalize_parts(path.parent)
        for length in range(1, len(parts) + 1):
            images: dict[int, str] = {}
            for anchor in self._anchors.get(parts[:length], ()):
                local_path = anchor.directory.joinpath(*path.parts[length:])
                if matches := self._images.find_by_paths([local_path]):
                    self._validate_root(parts[:length], parts[length:], anchor)
                    images |= matches
            if images:
                return images
        return {}

    def _validate_root(self, root: PathParts, subdirectory: PathParts, anchor: _Anchor) -> None:
        """Raise `InvalidInputError` unless `root` alone can be the directory `anchor`."""
        for other_root in self._roots[anchor]:
            if other_root != root and other_root + subdirectory in self._detector_directories:
                first, second = sorted(str(PurePosixPath(*parts)) for parts in (root, other_root))
                reason = f"{anchor.directory} may be the directory {first} or {second}"
                raise _build_ambiguous_root_error(reason)
        split = len(root) - _count_common_suffix(root, anchor.parts)
        if _is_generic(root[split:] + subdirectory) and not _is_generic(root[:split]):
            raise _build_ambiguous_root_error(
                f"{PurePosixPath(*root)} may be another camera's directory: it shares only the "
                f"standard name {PurePosixPath(*root[split:])} with {anchor.directory}"
            )


def normalize_path_text(text: str) -> str:
    """Return `text` in NFC, since macOS and Windows encode accents differently."""
    return unicodedata.normalize("NFC", escape_control_characters(text))


def resolve_parent(path: Path) -> Path:
    """Return the absolute path with symbolic links resolved, except in its last component."""
    return Path(os.path.realpath(path.parent), path.name)


def _build_ambiguous_root_error(reason: str) -> InvalidInputError:
    detail = f"{reason}. Give its parent directories the same names as in the boxes file."
    return InvalidInputError(ErrorCode.INVALID_BOXES, escape_control_characters(detail))


def _parse_path(text: str) -> PurePosixPath:
    return PurePosixPath(text.replace("\\", "/"))


def _normalize_parts(path: PurePosixPath | Path) -> PathParts:
    return tuple(map(normalize_path_text, path.parts))


def _is_generic(parts: PathParts) -> bool:
    return all(map(_GENERIC_COMPONENT.fullmatch, parts))


def _count_common_suffix(first: PathParts, second: PathParts) -> int:
    matches = map(operator.eq, reversed(first), reversed(second), strict=False)
    return sum(takewhile(bool, matches))


def _list_anchors(inputs: Sequence[Path], detector_names: set[str]) -> Iterator[_Anchor]:
    """Yield the input directories or, for one that the detector's paths lack, its subdirectories.

    A subdirectory with a generic name or a date for a name does not identify a camera.
    """
    directories = {path.resolve(): path for path in inputs if path.is_dir()}
    file_directories = {path.parent.resolve(): path.parent for path in inputs if not path.is_dir()}
    for absolute_path, directory in (file_directories | directories).items():
        parts = _normalize_parts(absolute_path)
        if parts[-1] in detector_names:
            yield _Anchor(directory, parts)
        elif absolute_path in directories:
            _, subdirectory_names, _ = next(os.walk(directory), ("", [], []))
            for name in subdirectory_names:
                if any(map(str.isalpha, name)) and not _is_generic((name,)):
                    yield _Anchor(directory / name, (*parts, normalize_path_text(name)))


def _has_closer_directory(root: PathParts, anchor: _Anchor) -> bool:
    """Return whether another local directory shares one more trailing component with `root`."""
    score = _count_common_suffix(root, anchor.parts)
    if score == len(root) or _is_generic((root[-score - 1],)):
        return False
    other_directory = Path(anchor.parts[0], *anchor.parts[1 : -score - 1], *root[-score - 1 :])
    return other_directory.is_dir() and not other_directory.samefile(anchor.directory)
