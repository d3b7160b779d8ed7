"""Settings and locks that keep commits durable on every SQLite version and operating system."""

from contextlib import closing

import pytest
from sqlalchemy import event

from gemzsl import GemzslError
from gemzsl.storage import sqlite
from gemzsl.storage.storage import Storage


def commit_transaction(database):
    with database.begin_write() as connection:
        connection.exec_driver_sql("PRAGMA user_version=1")


def run_checkpoint(database):
    database.purge_deleted_data()


@pytest.mark.parametrize("database_name", ["class_database", "image_database"])
@pytest.mark.parametrize("first_operation", [commit_transaction, run_checkpoint])
@pytest.mark.parametrize("second_operation", [commit_transaction, run_checkpoint])
def test_checkpoint_excludes_other_writers_but_not_readers(
    tmp_path, monkeypatch, database_name, first_operation, second_operation
):
    """A checkpoint, which may end any commit, runs outside SQLite's own write lock."""
    monkeypatch.setattr(sqlite, "LOCK_TIMEOUT_SECONDS", 0)
    errors = []
    with closing(Storage(tmp_path)) as first_storage, closing(Storage(tmp_path)) as second_storage:
        first, second = (
            getattr(storage, database_name) for storage in (first_storage, second_storage)
        )

        def run_second_operation(*_):
            second_storage.check_health()
            try:
                second_operation(second)
            except GemzslError as error:
                errors.append(error)

        with first.connect() as connection:
            pool = connection.engine.pool
        # `checkin` fires after SQLite has released its own locks.
        event.listen(pool, "checkin", run_second_operation, once=True)
        first_operation(first)
        assert ["database is locked" in error.detail for error in errors] == [True]
        second_operation(second)


def test_commits_flush_the_drive_cache(tmp_path):
    with closing(Storage(tmp_path)) as storage, storage.class_database.connect() as connection:
        assert connection.exec_driver_sql("PRAGMA fullfsync").scalar() == 1
        assert connection.exec_driver_sql("PRAGMA synchronous").scalar() == 2  # FULL
