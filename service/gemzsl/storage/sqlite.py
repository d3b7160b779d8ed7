"""The SQLite backend, which the processes of one machine can share."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

from sqlalchemy import Connection, Double, bindparam, create_engine, event
from sqlalchemy.pool import QueuePool, StaticPool

from gemzsl.errors import ErrorCode, UnavailableError
from gemzsl.storage.database import LOCK_TIMEOUT_SECONDS, Database
from gemzsl.storage.sqlite_files import DISK_ERROR_HINT, SqliteFiles

DATABASE_FILES = ("classes.sqlite", "photos.sqlite")
_FILE_POOL_OPTIONS = {"poolclass": QueuePool, "max_overflow": -1, "pool_size": 16}


class SqliteDatabase(Database):
    """A database file, or in memory if `path` is None. A `durable` commit survives power loss."""

    now = bindparam("now", type_=Double(), callable_=time.time)
    _begin_snapshot_sql = "BEGIN"
    _begin_write_sql = "BEGIN IMMEDIATE"
    _error_hint = DISK_ERROR_HINT

    def __init__(self, path: Path | None, *, durable: bool) -> None:
        self._files = None if path is None else SqliteFiles(path)
        creator = partial(_open_connection, self._files, durable=durable)
        pool_options = _FILE_POOL_OPTIONS if self._files else {"poolclass": StaticPool}
        engine = create_engine("sqlite://", creator=creator, hide_parameters=True, **pool_options)
        if files := self._files:
            event.listen(engine, "close", lambda *_: files.unregister_connection())
        super().__init__(engine)

    @contextmanager
    def connect(self, *, snapshot: bool = False) -> Iterator[Connection]:
        """Check out a connection. An in-memory database has only one, so readers are serialized."""
        if self._files:
            self._files.check_database_file()
        lock = nullcontext() if self._files else self._write_lock
        with lock, super().connect(snapshot=snapshot) as connection:
            yield connection

    @contextmanager
    def begin_write(self) -> Iterator[Connection]:
        """Run a transaction. Raise `UnavailableError` if it was committed to a deleted file."""
        with self._lock_for_writing(), super().begin_write() as connection:
            yield connection
        self.check_storage()

    def purge_deleted_data(self) -> None:
        """Truncate the write-ahead log. In the database file, `secure_delete` zeroes the rows."""
        with self._lock_for_writing(), self.connect() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def check_storage(self) -> None:
        """Raise `UnavailableError` if the database or its log was deleted or replaced."""
        if self._files:
            self._files.check_all_files()

    def close(self) -> None:
        """Close the connections. In memory, first wait for the user of the only connection."""
        with nullcontext() if self._files else self._write_lock:
            super().close()

    @contextmanager
    def _lock_for_writing(self) -> Iterator[None]:
        """Serialize writes and checkpoints across threads and processes.

        SQLite's own write lock is released before the automatic checkpoint that ends a commit.
        Up to 3.51.2, a commit that resets the log during a checkpoint can be lost:
        https://sqlite.org/wal.html#walresetbug. Readers do not take this lock.
        """
        file_lock = self._files.hold_lock(LOCK_TIMEOUT_SECONDS) if self._files else nullcontext()
        with self._write_lock, file_lock:
            yield


def _open_connection(files: SqliteFiles | None, *, durable: bool) -> sqlite3.Connection:
    uri = files.uri if files else ":memory:"
    connection = sqlite3.connect(
        uri, uri=True, timeout=LOCK_TIMEOUT_SECONDS, check_same_thread=False
    )
    try:
        # On macOS, fsync does not flush the drive's cache. Other systems ignore this pragma.
        connection.execute("PRAGMA fullfsync=ON")
        _enable_wal(connection)
        connection.execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
        connection.execute("PRAGMA secure_delete=ON")
        connection.execute("PRAGMA cache_size=-512")
        connection.execute("PRAGMA schema_version").fetchall()  # A first read opens the log.
        if files:
            files.register_connection()
    except BaseException:
        connection.close()
        raise
    return connection


def _enable_wal(connection: sqlite3.Connection) -> None:
    """Enable WAL mode, with retries: SQLite's timeout does not cover a concurrent switch."""
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def open_sqlite(directory: str | Path | None) -> tuple[Database, Database]:
    """Return the class database and the image database: in `directory`, or in memory for None."""
    paths = (None, None) if directory is None else _create_files(Path(directory).expanduser())
    return SqliteDatabase(paths[0], durable=True), SqliteDatabase(paths[1], durable=False)


def _create_files(directory: Path) -> list[Path]:
    """Create the directory and `DATABASE_FILES` if missing, accessible only to their owner."""
    files = [directory / name for name in DATABASE_FILES]
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        for file in files:
            if not file.exists():
                file.touch(mode=0o600)
    except OSError as error:
        detail = f"Cannot write the state {directory}: {error.strerror}. Use a writable directory."
        raise UnavailableError(ErrorCode.STATE_UNAVAILABLE, detail) from error
    return files
