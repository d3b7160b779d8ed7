"""Atomic file replacement, and the overwrite rule that every command applies to its outputs."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gemzsl.errors import ConflictError, ErrorCode, InvalidInputError


def validate_output_file(path: Path, *, overwrite: bool) -> None:
    """Raise `ConflictError` if writing to `path` would replace a file and `overwrite` is false."""
    if path.is_dir():
        raise ConflictError(
            ErrorCode.OUTPUT_IN_USE, f"The output {path} is a directory; expected a file."
        )
    if path.is_file() and not overwrite:
        detail = f"The output {path} already exists. Use another path, or pass --overwrite."
        raise ConflictError(ErrorCode.OUTPUT_IN_USE, detail)


def validate_parent_directory(path: Path) -> None:
    """Raise `InvalidInputError` unless a file or directory can be created at `path`."""
    parent = path.resolve().parent
    if not parent.is_dir():
        reason = "is not a directory" if parent.exists() else "does not exist"
    elif not os.access(parent, os.W_OK | os.X_OK):
        reason = "is not writable"
    else:
        return
    raise InvalidInputError(
        ErrorCode.OUTPUT_NOT_WRITABLE, f"Cannot write the output: {parent} {reason}."
    )


def sync_file(path: Path) -> None:
    """Flush a file's content to the disk."""
    with path.open("r+b") as file:
        os.fsync(file.fileno())


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that is synced and renamed to `path` if the block succeeds.

    A device or a pipe, such as /dev/stdout, cannot be replaced and is yielded itself.
    """
    if path.exists() and not path.is_file():
        yield path
        return
    target = path.resolve()
    temporary_path = target.with_name(f".{secrets.token_hex(8)}.part")
    try:
        yield temporary_path
        sync_file(temporary_path)
        if target.exists():
            shutil.copymode(target, temporary_path)
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
