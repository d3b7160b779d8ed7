"""A SQLite state whose files are deleted or replaced while it is open."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from gemzsl import GemzslError, Recognizer
from gemzsl.storage.storage import Storage
from tests.fixtures.support import assert_error, run_server, wait_until

TRAITS = ["crown color: blue"]


def replace_directory(directory):
    shutil.rmtree(directory)
    Storage(directory).close()


def replace_database_file(directory):
    shutil.copy(directory / "classes.sqlite", directory / "copy").replace(
        directory / "classes.sqlite"
    )


FILE_CHANGES = {
    "delete directory": shutil.rmtree,
    "move directory": lambda directory: directory.rename(directory.with_name("moved")),
    "replace directory": replace_directory,
    "replace database": replace_database_file,
    "delete database": lambda directory: (directory / "classes.sqlite").unlink(),
    "delete log": lambda directory: (directory / "classes.sqlite-wal").unlink(),
    "delete log index": lambda directory: (directory / "classes.sqlite-shm").unlink(),
}


def list_registered_names(recognizer):
    return [summary.name for summary in recognizer.classes.summaries() if not summary.seen]


@pytest.mark.parametrize("change", FILE_CHANGES)
def test_write_fails_after_files_change(model, tmp_path, change):
    with Recognizer.load(model, state=tmp_path / "state") as recognizer:
        recognizer.add_class("Before", traits=TRAITS)
        FILE_CHANGES[change](tmp_path / "state")
        for operation in (
            lambda: recognizer.add_class("After", traits=TRAITS),
            recognizer._storage.check_health,
        ):
            with pytest.raises(GemzslError, match="deleted, moved or replaced") as error:
                operation()
            assert error.value.code == "state_unavailable"


def test_commit_fails_if_directory_is_deleted_during_transaction(tmp_path):
    with (
        closing(Storage(tmp_path / "state")) as storage,
        pytest.raises(GemzslError, match="deleted"),
        storage.class_database.begin_write(),
    ):
        shutil.rmtree(tmp_path / "state")


def test_server_returns_503_after_directory_is_deleted(model, tmp_path, image_bytes):
    directory = tmp_path / "state"
    with run_server("--model", model, "--state", directory) as client:
        shutil.rmtree(directory)
        assert_error(client.put("/classes/Tit", json={"traits": TRAITS}), 503, "state_unavailable")
        assert_error(client.post("/classify", content=image_bytes), 503, "state_unavailable")
        wait_until(lambda: client.get("/health/ready").status_code == 503)
        assert client.get("/health/live").is_success
    assert not directory.exists()


def test_closing_old_state_does_not_damage_its_replacement(model, tmp_path):
    directory = tmp_path / "state"
    with Recognizer.load(model, state=directory) as old:
        old.add_class("Old", traits=TRAITS)
        shutil.rmtree(directory)
        with Recognizer.load(model, state=directory) as new:
            new.add_class("First", traits=TRAITS)
            old.close()
            new.add_class("Second", traits=TRAITS)
    with Recognizer.load(model, state=directory) as reopened:
        assert list_registered_names(reopened) == ["First", "Second"]


def test_server_stays_ready_after_restore(model, tmp_path):
    database_path, backup_path = tmp_path / "classes.sqlite", tmp_path / "backup"

    def copy_database(source_path, target_path):
        """Run SQLite's backup API, as `.backup` and `.restore` do."""
        with (
            closing(sqlite3.connect(source_path)) as source,
            closing(sqlite3.connect(target_path)) as target,
        ):
            source.backup(target)

    with run_server("--model", model, "--state", tmp_path) as client:
        copy_database(database_path, backup_path)
        assert client.put("/classes/Tit", json={"traits": TRAITS}).status_code == 201
        copy_database(backup_path, database_path)
        assert client.get("/classes/Tit").status_code == 404
        assert client.put("/classes/Tit", json={"traits": TRAITS}).status_code == 201
        assert client.get("/health/ready").is_success


def test_relative_state_survives_chdir_and_reconnection(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(Storage("state")) as storage:
        api_key = storage.get_or_create_api_key()
        monkeypatch.chdir(tmp_path / "state")
        with storage.class_database.connect() as connection:
            connection.invalidate()  # SQLite deletes the log when the last connection closes.
        storage.check_health()
        assert storage.get_or_create_api_key() == api_key
