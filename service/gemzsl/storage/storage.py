"""Opens the state: the class database and the image cache, in SQLite or PostgreSQL."""

import secrets
from contextlib import closing
from pathlib import Path

from sqlalchemy import inspect, select, update

from gemzsl.errors import ErrorCode, NotFoundError
from gemzsl.storage import tables
from gemzsl.storage.location import is_directory_path
from gemzsl.storage.postgres import open_postgres
from gemzsl.storage.sqlite import DATABASE_FILES, open_sqlite


class Storage:
    """The durable `class_database` and the non-durable `image_database`, both migrated.

    `location` is a directory, a PostgreSQL URL, or None for in-memory databases.
    """

    def __init__(self, location: str | Path | None) -> None:
        is_local = location is None or is_directory_path(str(location))
        self.class_database, self.image_database = (
            open_sqlite(location) if is_local else open_postgres(str(location))
        )
        try:
            self.class_database.migrate()
            self.image_database.migrate()
        except BaseException:
            self.close()
            raise

    def get_or_create_api_key(self) -> str:
        """Return the stored API key, generating it on first use."""
        table = tables.registry
        statement = update(table).where(table.c.api_key.is_(None))
        with self.class_database.begin_write() as connection:
            connection.execute(statement.values(api_key=secrets.token_urlsafe(32)))
            return str(connection.scalar(select(table.c.api_key)))

    def check_health(self) -> None:
        """Raise `UnavailableError` unless both databases are readable."""
        probes = (self.class_database, tables.revisions), (self.image_database, tables.photos)
        for database, table in probes:
            database.check_storage()
            with database.connect() as connection:
                connection.execute(select(1).select_from(table).limit(1)).all()

    def close(self) -> None:
        """Close both databases."""
        self.class_database.close()
        self.image_database.close()


def validate_state_exists(location: str) -> None:
    """Raise `NotFoundError` if `location` holds no state. Nothing is created."""
    if is_directory_path(location):
        exists = Path(location, DATABASE_FILES[0]).expanduser().exists()
        subject = f"The directory {location}"
    else:
        with closing(open_postgres(location)[0]) as database, database.connect() as connection:
            exists = inspect(connection).has_table(tables.classes.name)
        subject = "The PostgreSQL database"
    if not exists:
        detail = f"{subject} holds no gemzsl state. Check --state and GEMZSL_STATE."
        raise NotFoundError(ErrorCode.STATE_NOT_FOUND, detail)
