"""Lists and validates the images in a directory with the layout `<class>/*.jpg`."""

import hashlib
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from gemzsl._internal.parallel import map_in_threads
from gemzsl._internal.progress import track_progress
from gemzsl._internal.system import get_cpu_count
from gemzsl.descriptions.normalization import KeyResolver, normalize_class_name
from gemzsl.errors import GemzslError
from gemzsl.images.decode import decode_image
from gemzsl.images.discovery import find_images
from gemzsl_training.data.custom.validation import ValidationReport, format_truncated_list

_DIGEST_IMAGE_SIZE = 128

# Keyed by normalized class name.
type ClassDirectories = dict[str, ClassDirectory]


class ClassDirectory(NamedTuple):
    """The directory of one class, and the images in it."""

    path: Path
    images: list[Path]


class ImageInfo(NamedTuple):
    """An image's size after EXIF rotation, and a digest of its downscaled pixels.

    Duplicate images have equal values, whatever their filenames and metadata.
    """

    width: int
    height: int
    digest: bytes


def find_class_directories(root: Path, report: ValidationReport) -> ClassDirectories:
    """Group the images under `root` by top-level directory, sorted by class key."""
    directories: ClassDirectories = {}
    unlabeled = []
    for path in find_images([root]) if root.is_dir() else ():
        name, *remaining_parts = path.relative_to(root).parts
        if remaining_parts:
            key = normalize_class_name(name)
            directories.setdefault(key, ClassDirectory(root / name, [])).images.append(path)
        else:
            unlabeled.append(name)
    if unlabeled:
        names = format_truncated_list(unlabeled, max_count=5)
        report.errors.append(f"{root} has images outside any class directory: {names}.")
    return dict(sorted(directories.items()))


def match_class_keys(
    directories: ClassDirectories, class_keys: Collection[str], report: ValidationReport
) -> ClassDirectories:
    """Key each directory by its class in `class_keys`, whose name may lack or add a number.

    Two directories that match one class, such as `100.Bolt` and `200.Bolt` for `Bolt`, are
    an error in `report`. A directory that matches no class keeps its key.
    """
    resolver = KeyResolver(class_keys)
    matched: ClassDirectories = {}
    for key, directory in directories.items():
        first = matched.setdefault(resolver.resolve_key(key), directory)
        if first is not directory:
            report.errors.append(
                f"The directories {first.path} and {directory.path} match the same class. "
                "Give each a class with its full name, or merge them."
            )
    return matched


def validate_images(
    directories: Iterable[ClassDirectory], report: ValidationReport
) -> dict[Path, ImageInfo]:
    """Decode every image. Return the readable ones, and add an error for each other one."""
    paths = [path for directory in directories for path in directory.images]
    results = map_in_threads(_read_image_info, paths, get_cpu_count())
    results = track_progress(results, "Checking images", len(paths))
    images = {}
    for result, path in zip(results, paths, strict=True):
        if isinstance(result, ImageInfo):
            images[path] = result
        else:
            report.errors.append(f"The image {path} is unreadable. {result}")
    return images


def _read_image_info(path: Path) -> ImageInfo | GemzslError:
    try:
        decoded = decode_image(path, _DIGEST_IMAGE_SIZE)
    except GemzslError as error:
        return error
    digest = hashlib.blake2b(decoded.image.tobytes(), digest_size=16).digest()
    return ImageInfo(decoded.width, decoded.height, digest)
