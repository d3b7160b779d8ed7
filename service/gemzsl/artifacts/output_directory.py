"""Writing a model directory: the overwrite rule, staging, and the final renames."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from gemzsl._internal.atomic_write import sync_file, validate_parent_directory
from gemzsl.artifacts.manifest import Manifest
from gemzsl.artifacts.model_directory import CARD_FILE, MANIFEST_FILE, ModelDirectory, is_model_file
from gemzsl.errors import ConflictError, ErrorCode

_STAGING_PREFIX = ".gemzsl-staging-"
# Entries that an operating system creates in an otherwise empty volume or directory.
_SYSTEM_ENTRIES = {"lost+found", "System Volume Information", "$RECYCLE.BIN", "Thumbs.db"}


def validate_output_directory(
    output: Path, *, overwrite: bool, source: ModelDirectory | None = None
) -> None:
    """Raise unless `output` is writable and new, empty or, with `overwrite`, a model directory.

    `source` is the model that the new one is derived from. It is never replaced.
    """
    directory = output.resolve()
    if source and directory.exists() and directory.samefile(source.path):
        raise _build_conflict_error(output, "is the source model. Use a new directory.")
    if directory.exists() and not directory.is_dir():
        raise _build_conflict_error(output, "is a file. Use a new or empty directory.")
    first_new_path = directory / MANIFEST_FILE
    while not first_new_path.parent.exists():
        first_new_path = first_new_path.parent
    validate_parent_directory(first_new_path)
    if directory.exists() and any(
        not path.name.startswith(".") and path.name not in _SYSTEM_ENTRIES
        for path in directory.iterdir()
    ):
        _validate_existing_model(output, overwrite=overwrite)


@contextmanager
def stage_model_directory(
    output: Path, *, overwrite: bool, source: ModelDirectory | None = None
) -> Iterator[Path]:
    """Yield an empty directory whose files replace the model in `output` if the block succeeds.

    The staging directory is inside `output`, which is never renamed: it may be a mount point or
    the working directory. Files that are not a model's are kept.
    """
    directory = output.resolve()
    validate_output_directory(directory, overwrite=overwrite, source=source)
    is_new = not directory.exists()
    directory.mkdir(parents=True, exist_ok=True)
    try:
        with TemporaryDirectory(dir=directory, prefix=_STAGING_PREFIX) as temporary_directory:
            staging, backup = Path(temporary_directory, "new"), Path(temporary_directory, "old")
            staging.mkdir()
            backup.mkdir()
            yield staging
            for path in staging.iterdir():
                sync_file(path)
            validate_output_directory(directory, overwrite=overwrite)
            _swap_model_files(directory, staging, backup)
    except BaseException:
        if is_new:
            with suppress(OSError):
                directory.rmdir()
        raise
    for stale_directory in directory.glob(f"{_STAGING_PREFIX}*"):  # Left by a killed process.
        shutil.rmtree(stale_directory, ignore_errors=True)


def _validate_existing_model(output: Path, *, overwrite: bool) -> None:
    try:
        manifest = Manifest.model_validate_json((output / MANIFEST_FILE).read_bytes())
    except (FileNotFoundError, IsADirectoryError, ValueError) as error:
        reason = f"is not empty and has no valid {MANIFEST_FILE}. Use a new or empty directory."
        raise _build_conflict_error(output, reason) from error
    if not overwrite:
        reason = (
            f"already contains model {manifest.name!r} (version {manifest.version}). "
            "Use a new or empty directory, or pass --overwrite."
        )
        raise _build_conflict_error(output, reason)
    card = output / CARD_FILE
    if card.is_file() and f"# {manifest.name}".encode() not in card.read_bytes().splitlines()[:1]:
        reason = f"has a {CARD_FILE} that is not the model card. Move it, or use a new directory."
        raise _build_conflict_error(output, reason)


def _swap_model_files(directory: Path, staging: Path, backup: Path) -> None:
    """Move the old model's files to `backup` and the new ones in; undo all moves on an error.

    The manifest leaves last and arrives first, so `--overwrite` can repair a killed swap.
    """
    old_files = [
        path for path in directory.iterdir() if is_model_file(path.name) and path.is_file()
    ]
    old_files.sort(key=lambda path: path.name == MANIFEST_FILE)
    new_files = sorted(staging.iterdir(), key=lambda path: path.name != MANIFEST_FILE)
    with ExitStack() as rollback:
        for paths, destination in ((old_files, backup), (new_files, directory)):
            for path in paths:
                rollback.callback(os.replace, path.replace(destination / path.name), path)
        rollback.pop_all()


def _build_conflict_error(output: Path, reason: str) -> ConflictError:
    return ConflictError(ErrorCode.OUTPUT_IN_USE, f"The output {output} {reason}")
