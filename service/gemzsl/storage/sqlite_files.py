"""The files of one SQLite database: their write lock, and detecting their removal."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from gemzsl.storage.database import build_state_error

DISK_ERROR_HINT = "Check its disk space and permissions."

type FileId = tuple[int, int]  # Device and inode numbers.


class SqliteFiles:
    """Compares the files that connections have open with the files now at their paths.

    SQLite keeps committing to a file that was deleted or renamed, and reports no error.
    """

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        self._database_id = _get_file_id(self._path)
        resolved_path = path.resolve()
        # With mode=rw, a new connection does not recreate a deleted file.
        self.uri = f"{resolved_path.as_uri()}?mode=rw"
        self._lock_path = Path(f"{resolved_path}-lock")
        self._log_paths = [Path(f"{resolved_path}-{suffix}") for suffix in ("wal", "shm")]
        self._log_ids: dict[Path, FileId | None] = {}
        self._connection_count = 0
        self._count_lock = threading.Lock()

    def register_connection(self) -> None:
        """Count a new connection. The log files must stay the same while any is open."""
        with self._count_lock:
            if not self._connection_count:
                self._log_ids = {path: _get_file_id(path) for path in self._log_paths}
            self._connection_count += 1

    def unregister_connection(self) -> None:
        """Count a closed connection. SQLite may delete the log files after the last one."""
        with self._count_lock:
            self._connection_count -= 1
            if not self._connection_count:
                self._log_ids = {}

    def check_database_file(self) -> None:
        """Raise `UnavailableError` if the database file was deleted or replaced."""
        _check_file_id(self._path, self._database_id)

    def check_all_files(self) -> None:
        """Like `check_database_file`, and also for the write-ahead log and its index."""
        self.check_database_file()
        for path, expected_id in self._log_ids.items():
            _check_file_id(path, expected_id)

    @contextmanager
    def hold_lock(self, timeout_seconds: float) -> Iterator[None]:
        """Hold a lock that excludes other processes: a transaction on an empty database."""
        with ExitStack() as stack:
            try:
                connection = sqlite3.connect(self._lock_path, timeout=timeout_seconds)
                stack.enter_context(closing(connection))
                connection.executescript("PRAGMA journal_mode=MEMORY; BEGIN IMMEDIATE")
            except sqlite3.Error as error:
                self.check_database_file()
                cause = f"{self._lock_path.name}: {error}"
                raise build_state_error(cause, DISK_ERROR_HINT) from None
            yield


def _get_file_id(path: Path) -> FileId | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _check_file_id(path: Path, expected_id: FileId | None) -> None:
    if _get_file_id(path) != expected_id:
        hint = "Restart gemzsl. To restore a backup without a restart, use sqlite3's .restore."
        raise build_state_error(f"{path.name} was deleted, moved or replaced while open", hint)
