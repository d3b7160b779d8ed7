"""The SQLite sidecar of an output file, which stores the run's settings and image signatures."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Generator, Iterable, Mapping
from contextlib import closing, contextmanager, suppress
from enum import Enum, StrEnum, auto
from pathlib import Path
from typing import Self

from gemzsl.batch.tasks import ImageTask
from gemzsl.errors import ConflictError, ErrorCode, UnavailableError


class SettingKey(StrEnum):
    """The keys of a run's settings, worded for the message about a mismatch.

    The values are a stored format: a setting under a changed key would no longer be compared.
    """

    MODEL_VERSION = "the model version"
    PRECISION = "--precision"
    MODE = "--mode"
    TOP_K = "--top-k"
    EXPLAIN = "--explain"
    CANDIDATE_COUNT = "a choice among"
    CANDIDATE_CHECKSUM = "classes and descriptions with the checksum"
    BOXES = "--boxes"
    ALL_CATEGORIES = "--all-categories"


type RunSettings = Mapping[SettingKey, str | int | None]

# The table and column names are a stored format too.
_SETTINGS_TABLE = "run"
_SIZES_TABLE = "sizes"
_SIGNATURES_TABLE = "signatures"
_FORMAT_VERSION = 1
_COMMIT_INTERVAL_SECONDS = 1
# In exclusive locking mode, the first write locks the database until the process closes it or dies.
_LOCK_AND_CREATE_TABLES = f"""
PRAGMA locking_mode = EXCLUSIVE;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS {_SETTINGS_TABLE} (version INTEGER, settings TEXT);
CREATE TABLE IF NOT EXISTS {_SIZES_TABLE} (path TEXT PRIMARY KEY, size INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS {_SIGNATURES_TABLE} (
    path TEXT PRIMARY KEY, file_status TEXT, declared_size TEXT, sha256 BLOB
) WITHOUT ROWID;
COMMIT;
"""
_UPSERT_SIGNATURE = f"""
INSERT INTO {_SIGNATURES_TABLE} VALUES (?, ?, ?, ?) ON CONFLICT (path) DO UPDATE SET
    sha256 = coalesce(
        excluded.sha256, CASE WHEN file_status = excluded.file_status THEN sha256 END
    ),
    file_status = excluded.file_status,
    declared_size = excluded.declared_size
"""


class ImageStatus(Enum):
    """Whether an earlier result still describes the file at its path."""

    UNCHANGED = auto()
    REPLACED = auto()
    UNVERIFIED = auto()  # The result may be out of date, so the image is classified again.


def get_metadata_path(output_path: Path) -> Path:
    """Return the path of an output file's sidecar."""
    return output_path.with_name(f".{output_path.name}.gemzsl")


class RunMetadata:
    """A run's settings, and each image's size, file status and SHA-256 digest.

    The file status is saved before an image is classified, and the digest afterwards. An image is
    hashed again only if its status differs. Sidecars of gemzsl 0.1.0 have only the sizes.
    """

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._last_commit_time = time.monotonic()

    @classmethod
    @contextmanager
    def open(cls, output_path: Path) -> Generator[Self]:
        """Open or create the sidecar and lock it. Raise `ConflictError` if it is already locked."""
        metadata_path = get_metadata_path(output_path)
        try:
            with closing(sqlite3.connect(metadata_path, timeout=0)) as database:
                database.executescript(_LOCK_AND_CREATE_TABLES)
                try:
                    yield cls(database)
                finally:
                    database.commit()
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                detail = f"Another run is writing {output_path}. Wait, or use another --output."
                raise ConflictError(ErrorCode.OUTPUT_BUSY, detail) from error
            detail = f"Cannot save the run's progress to {metadata_path}: {error}."
            raise UnavailableError(ErrorCode.OUTPUT_UNAVAILABLE, detail) from error

    def load_settings(self) -> RunSettings:
        """Return the stored settings, which are empty if no run of this format version started."""
        query = f"SELECT settings FROM {_SETTINGS_TABLE} WHERE version = ?"
        row = self._database.execute(query, (_FORMAT_VERSION,)).fetchone()
        return json.loads(row[0]) if row else {}

    def save_settings(self, settings: RunSettings) -> None:
        """Replace the stored settings."""
        with self._database as database:
            database.execute(f"DELETE FROM {_SETTINGS_TABLE}")
            query = f"INSERT INTO {_SETTINGS_TABLE} VALUES (?, ?)"
            database.execute(query, (_FORMAT_VERSION, json.dumps(settings)))

    def clear_images(self) -> None:
        """Delete the sizes and signatures of all images."""
        with self._database as database:
            for table in (_SIZES_TABLE, _SIGNATURES_TABLE):
                database.execute(f"DELETE FROM {table}")

    def save_file_statuses(self, tasks: Iterable[ImageTask]) -> None:
        """Save the size and the file status of the images that are about to be classified."""
        query = f"REPLACE INTO {_SIZES_TABLE} VALUES (?, ?)"
        with self._database as database:
            for task in tasks:
                size, file_status = _read_file_status(task.path)
                database.execute(query, (task.display_path, size))
                self._save_signature(task, file_status, digest=None)

    def save_digest(self, task: ImageTask) -> None:
        """Hash a classified image, unless it has been modified since `save_file_statuses`."""
        key = task.display_path
        query = f"SELECT file_status FROM {_SIGNATURES_TABLE} WHERE path = ? AND sha256 IS NULL"
        if (row := self._database.execute(query, (key,)).fetchone()) and task.path.is_file():
            with suppress(OSError):
                digest = _compute_digest(task.path)
                if _read_file_status(task.path)[1] == row[0]:
                    query = f"UPDATE {_SIGNATURES_TABLE} SET sha256 = ? WHERE path = ?"
                    self._database.execute(query, (digest, key))
        # A digest that is lost in a crash costs at most one more classification.
        if time.monotonic() - self._last_commit_time > _COMMIT_INTERVAL_SECONDS:
            self._database.commit()
            self._last_commit_time = time.monotonic()

    def verify_image(self, task: ImageTask, output_mtime_ns: int) -> ImageStatus:
        """Compare a task's image with the one that was classified, and update its signature."""
        size, file_status = _read_file_status(task.path)
        query = (
            "SELECT size, file_status, declared_size, sha256 "
            f"FROM {_SIZES_TABLE} LEFT JOIN {_SIGNATURES_TABLE} USING (path) WHERE path = ?"
        )
        row = self._database.execute(query, (task.display_path,)).fetchone()
        if row is None or row[0] != size or not file_status:
            return ImageStatus.REPLACED
        _, saved_status, declared_size, digest = row
        if saved_status is None:
            # gemzsl 0.1.0 saved no signature, and did not scale boxes by the declared size.
            stat = task.path.stat()
            if max(stat.st_mtime_ns, stat.st_ctime_ns) > output_mtime_ns or task.is_rescaled():
                return ImageStatus.UNVERIFIED
        else:
            if saved_status != file_status:
                if digest is None:
                    return ImageStatus.UNVERIFIED
                if digest != _compute_digest(task.path):
                    return ImageStatus.REPLACED
            if declared_size != json.dumps(task.declared_size):
                return ImageStatus.UNVERIFIED
        if saved_status != file_status or digest is None:
            self._save_signature(task, file_status, digest)
            self.save_digest(task)
        return ImageStatus.UNCHANGED

    def _save_signature(self, task: ImageTask, file_status: str, digest: bytes | None) -> None:
        row = task.display_path, file_status, json.dumps(task.declared_size), digest
        self._database.execute(_UPSERT_SIGNATURE, row)


def _read_file_status(path: Path) -> tuple[int, str]:
    """Return the size, and a string that changes with any write, even if the mtime is restored."""
    try:
        stat = path.stat()
    except OSError:
        return -1, ""
    return stat.st_size, f"{stat.st_size} {stat.st_ino} {stat.st_mtime_ns} {stat.st_ctime_ns}"


def _compute_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
