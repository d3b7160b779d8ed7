"""A temporary SQLite database, for collections that may not fit in memory."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager

from gemzsl.errors import ErrorCode, UnavailableError

# The collector finalizes a reference cycle in any order. This reference keeps it from finalizing
# a connection, with a ResourceWarning, before the abandoned generator that would close it.
_open_connections: set[sqlite3.Connection] = set()


@contextmanager
def open_temporary_database(schema: str) -> Iterator[sqlite3.Connection]:
    """Open a database that spills from a 2 MB cache to a temporary file, deleted on close."""
    try:
        with closing(sqlite3.connect("", check_same_thread=False)) as database:
            _open_connections.add(database)
            try:
                database.executescript(schema)
                yield database
            finally:
                _open_connections.remove(database)
    except sqlite3.OperationalError as error:
        detail = (
            f"Cannot write a temporary file ({error}). Set TMPDIR to a directory with free space."
        )
        raise UnavailableError(ErrorCode.NO_TEMPORARY_FOLDER, detail) from error
