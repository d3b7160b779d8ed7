"""The base class of both database backends: connections, transactions and migrations."""

import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from sqlalchemy import ColumnElement, Connection, Engine, Insert, inspect, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from gemzsl.errors import ErrorCode, UnavailableError
from gemzsl.storage.tables import FORMAT_VERSION

# How long a writer waits for the write lock.
LOCK_TIMEOUT_SECONDS = 30
# The maximum number of keys in one `IN` clause.
KEY_BATCH_SIZE = 500


def build_state_error(cause: str, hint: str) -> UnavailableError:
    """Return the `state_unavailable` error for `cause`, with the remedy `hint`."""
    detail = f"The state is unavailable ({cause}). {hint}"
    return UnavailableError(ErrorCode.STATE_UNAVAILABLE, detail)


class Database(ABC):
    """A database with concurrent readers and one writer at a time, across processes."""

    # The Unix time in seconds, from a clock that all those processes share.
    now: ColumnElement[float]
    _begin_snapshot_sql: str
    _begin_write_sql: str
    _error_hint: str

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        # This process's writers wait on this lock, without polling or holding a connection.
        self._write_lock = threading.RLock()
        # Runs on `close`, or when this object is garbage-collected without it.
        self._finalizer = weakref.finalize(self, engine.pool.dispose)
        self._finalizer.atexit = False  # A daemon thread may still hold a connection at exit.
        self._is_closed = False

    @contextmanager
    def connect(self, *, snapshot: bool = False) -> Iterator[Connection]:
        """Check out a connection. With `snapshot`, its queries run under snapshot isolation.

        Database errors are converted to `UnavailableError`.
        """
        if self._is_closed:
            raise build_state_error("it was closed", "Open it again.")
        try:
            with self._engine.connect() as connection:
                if snapshot:
                    connection.exec_driver_sql(self._begin_snapshot_sql)
                yield connection
        except DBAPIError as error:
            # The lines after the first may quote stored values.
            raise build_state_error(str(error.orig).partition("\n")[0], self._error_hint) from None
        except PoolTimeoutError:
            raise build_state_error("connection pool timeout", self._error_hint) from None
        finally:
            if self._is_closed:  # `close` skipped this connection, which was checked out.
                self._engine.pool.dispose()

    @contextmanager
    def begin_write(self) -> Iterator[Connection]:
        """Run a write transaction: commit on success, roll back on an exception."""
        with self._write_lock, self.connect() as connection:
            connection.exec_driver_sql(self._begin_write_sql)
            yield connection
            connection.commit()

    def insert_row(self, statement: Insert, row: Mapping[str, Any]) -> None:
        """Insert and commit one row that does not depend on any other row."""
        with self.begin_write() as connection:
            connection.execute(statement, row)

    @abstractmethod
    def purge_deleted_data(self) -> None:
        """Remove the remains of deleted rows from the disk."""

    def close(self) -> None:
        """Close idle connections now, and checked-out connections when they are returned."""
        self._is_closed = True
        self._finalizer()

    def check_storage(self) -> None:  # noqa: B027
        """Raise `UnavailableError` if a commit would succeed without being stored."""

    def migrate(self) -> None:
        """Upgrade the schema to `FORMAT_VERSION`. Several processes may call this concurrently."""
        with self.connect() as connection:
            version = "0"
            if inspect(connection).has_table("alembic_version"):
                version = connection.scalar(text("SELECT version_num FROM alembic_version"))
        if version == FORMAT_VERSION:
            return
        if int(version) > int(FORMAT_VERSION):
            detail = f"The state format is {version}, newer than {FORMAT_VERSION}. Upgrade gemzsl."
            raise UnavailableError(ErrorCode.STATE_TOO_NEW, detail)
        from alembic import command, config  # Slow to import, and rarely needed.

        with self.begin_write() as connection:
            alembic_config = config.Config(attributes={"connection": connection})
            alembic_config.set_main_option("script_location", "gemzsl.storage:migrations")
            command.upgrade(alembic_config, "head")
