"""The PostgreSQL backend, which replicas share. No message includes the URL or its password."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from sqlalchemy import Double, Engine, Insert, create_engine, literal_column

from gemzsl.errors import ErrorCode, UnavailableError
from gemzsl.storage.database import LOCK_TIMEOUT_SECONDS, Database
from gemzsl.storage.location import parse_postgres_url

# PostgreSQL allows 100 connections by default: enough for twelve replicas.
_POOL_SIZE = 8
_POOL_TIMEOUT_SECONDS = 10
# These detect an unreachable host in about 10 seconds. Parameters in the URL override them.
_DEFAULT_PARAMETERS = {
    "application_name": "gemzsl",
    "connect_timeout": "5",
    "tcp_user_timeout": "10000",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "3",
}
_LOCK_NAMESPACE = int.from_bytes(b"gzsl")


class PostgresDatabase(Database):
    """Serializes writers with an advisory lock: one if `durable`, another for the image cache."""

    now = literal_column("date_part('epoch', statement_timestamp())", Double())
    _begin_snapshot_sql = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
    _error_hint = "Check the state's URL, and that PostgreSQL is running."

    def __init__(self, engine: Engine, *, durable: bool) -> None:
        super().__init__(engine)
        self._is_durable = durable
        # The idle timeout releases the lock of a replica that hangs inside a transaction.
        self._begin_write_sql = (
            "BEGIN ISOLATION LEVEL READ COMMITTED;"
            f"SET LOCAL lock_timeout = '{2 * LOCK_TIMEOUT_SECONDS}s';"
            f"SET LOCAL idle_in_transaction_session_timeout = '{LOCK_TIMEOUT_SECONDS}s';"
            f"SET LOCAL synchronous_commit = {'on' if durable else 'off'};"
            f"SELECT pg_advisory_xact_lock({_LOCK_NAMESPACE}, {int(durable)})"
        )

    def insert_row(self, statement: Insert, row: Mapping[str, Any]) -> None:
        """Insert one row without taking the advisory lock."""
        with self.connect() as connection:
            connection.execute(statement, row)

    def purge_deleted_data(self) -> None:
        """Vacuum the image cache. The durable tables are left to autovacuum."""
        if not self._is_durable:
            with self.connect() as connection:
                connection.exec_driver_sql("VACUUM (SKIP_LOCKED, INDEX_CLEANUP ON) photos")


def open_postgres(location: str) -> tuple[Database, Database]:
    """Return the class database and the image database, which share one connection pool."""
    url = parse_postgres_url(location)
    if find_spec("psycopg") is None:
        detail = "PostgreSQL needs the `postgres` extra: pip install '.[postgres]' in a checkout."
        raise UnavailableError(ErrorCode.NO_POSTGRES, detail)
    query = {**_DEFAULT_PARAMETERS, **url.query, "client_encoding": "utf8"}
    engine = create_engine(
        url.set(drivername="postgresql+psycopg", query=query),
        isolation_level="AUTOCOMMIT",  # A single query needs no BEGIN.
        hide_parameters=True,
        pool_size=_POOL_SIZE,
        max_overflow=0,
        pool_timeout=_POOL_TIMEOUT_SECONDS,
        pool_pre_ping=True,
    )
    return PostgresDatabase(engine, durable=True), PostgresDatabase(engine, durable=False)
