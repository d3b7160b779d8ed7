"""Checksums of model files, and reads that detect a later change of the file."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple


class FileVersion(NamedTuple):
    """A file's path and metadata at the time of a read. Any write or replacement changes it."""

    path: Path
    metadata: tuple[tuple[int, ...], ...]


def read_file(path: Path) -> tuple[bytes, FileVersion]:
    """Return a private copy of the file's content, and the version that was read.

    A memory map is not used, because it would follow later writes to the file.
    """
    with path.open("rb") as file:
        before, content, after = os.fstat(file.fileno()), file.read(), os.fstat(file.fileno())
    metadata = tuple(
        (stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        for stat in (before, after)
    )
    return content, FileVersion(path, metadata)


def hash_bytes(content: bytes) -> str:
    """Return the SHA-256 of `content` in hexadecimal."""
    return hashlib.sha256(content).hexdigest()


def hash_file(path: Path) -> str:
    """Return the SHA-256 of a file in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_json(fields: Mapping[str, Any]) -> str:
    """Return the SHA-256 of a JSON object, independent of key order and whitespace."""
    return hash_bytes(json.dumps(fields, sort_keys=True).encode())
