"""Every SQLite connection is closed explicitly, so that none causes a ResourceWarning."""

import gc
import sqlite3

import pytest

from gemzsl import GemzslError
from gemzsl._internal.temporary_database import open_temporary_database
from gemzsl.storage.storage import Storage


@pytest.fixture
def count_open_connections(monkeypatch):
    """Return a function that counts the open connections among those created by the test."""
    connections, original_connect = [], sqlite3.connect

    def record_connection(*arguments, **options):
        connections.append(original_connect(*arguments, **options))
        return connections[-1]

    def is_open(connection):
        try:
            return connection.total_changes >= 0
        except sqlite3.ProgrammingError:
            return False

    def count_connections():
        assert connections
        return sum(map(is_open, connections))

    monkeypatch.setattr(sqlite3, "connect", record_connection)
    monkeypatch.setattr(sqlite3.dbapi2, "connect", record_connection)
    return count_connections


@pytest.fixture(params=["files", "memory"])
def state_location(request, tmp_path):
    return tmp_path if request.param == "files" else None


@pytest.mark.parametrize("file_name", ["classes.sqlite", "photos.sqlite"])
def test_failed_open_closes_connections(tmp_path, count_open_connections, file_name):
    (tmp_path / file_name).write_text("not a database" * 100)
    with pytest.raises(GemzslError, match="not a database"):
        Storage(tmp_path)
    assert count_open_connections() == 0


def test_checked_out_connection_is_closed_on_return(tmp_path, count_open_connections):
    storage = Storage(tmp_path)
    with storage.class_database.connect() as connection:
        storage.close()
        assert connection.exec_driver_sql("SELECT 1").scalar() == 1
    assert count_open_connections() == 0


def test_closed_state_does_not_reconnect(state_location, count_open_connections):
    storage = Storage(state_location)
    storage.close()
    for operation in (storage.check_health, storage.get_or_create_api_key):
        with pytest.raises(GemzslError, match="closed"):
            operation()
    assert count_open_connections() == 0


def test_unreferenced_state_closes_connections(state_location, count_open_connections):
    Storage(state_location).get_or_create_api_key()
    gc.collect()
    assert count_open_connections() == 0


def test_abandoned_generator_closes_temporary_database(recwarn):
    def generate_database():
        with open_temporary_database("") as database:
            yield database

    # The collector finalizes a cycle in any order. Here the connection precedes the generator.
    cycle = [generate_database()]
    database = next(cycle[0])
    cycle.append(cycle)
    gc.collect()
    del cycle, database
    gc.collect()
    assert [str(warning.message) for warning in recwarn] == []
