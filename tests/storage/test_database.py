import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from alembic import command, config
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import create_engine, text

from gemzsl import GemzslError, Recognizer
from gemzsl.storage.location import is_directory_path
from gemzsl.storage.storage import Storage
from gemzsl.storage.tables import metadata
from tests.fixtures.support import run_gemzsl

# Finishes its imports, prints a line, and opens the state when stdin is closed.
OPEN_STORAGE_SCRIPT = """
import sys, alembic.command, psycopg
from gemzsl.storage.storage import Storage
print(flush=True)
sys.stdin.read()
storage = Storage(sys.argv[1])
print(storage.get_or_create_api_key())
storage.close()
"""


def test_migrations_produce_the_declared_schema(state_location):
    with (
        closing(Storage(state_location)) as storage,
        storage.class_database.connect() as connection,
    ):
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_concurrent_processes_migrate_once_and_share_one_api_key(state_location):
    argv = [sys.executable, "-c", OPEN_STORAGE_SCRIPT, str(state_location)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen(argv, **pipes) for _ in range(4)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    keys = set()
    for process in processes:
        with process:
            keys.add(process.stdout.read())
    assert [process.returncode for process in processes] == [0] * 4
    assert len(keys) == 1


def test_newer_format_is_rejected(state_location):
    with (
        closing(Storage(state_location)) as storage,
        storage.class_database.begin_write() as connection,
    ):
        connection.execute(text("UPDATE alembic_version SET version_num = '99'"))
    with pytest.raises(GemzslError, match="Upgrade gemzsl"):
        Storage(state_location)


def test_format_1_migration_preserves_classes(model, tmp_path):
    engine, alembic_config = create_engine(f"sqlite:///{tmp_path}/classes.sqlite"), config.Config()
    alembic_config.set_main_option("script_location", "gemzsl.storage:migrations")
    with engine.begin() as alembic_config.attributes["connection"]:
        command.upgrade(alembic_config, "1")
    engine.dispose()
    with closing(sqlite3.connect(tmp_path / "classes.sqlite")) as database, database:
        description = '{"attributes": null, "traits": ["tail color: red"]}'
        database.execute("INSERT INTO classes VALUES ('old', 'Old', '', 7, ?)", [description])
        database.execute("UPDATE registry SET revision = 7")
    with Recognizer.load(model, state=tmp_path) as recognizer:
        assert recognizer.classes.get("old").active
        assert recognizer.add_class("New", traits=["tail color: blue"]).status == "created"


@pytest.mark.parametrize(
    "location",
    [
        "postgresql://gemzsl:hunter2@127.0.0.1:{port}/postgres",
        "postgres://gemzsl@127.0.0.1:{port}/postgres?password=hunter2",
        "postgresql://gemzsl:x@hunter2@127.0.0.1:{port}/postgres",
        "postgresql://gemzsl:x@y/hunter2@127.0.0.1:{port}/postgres",
        "postgresql://gemzsl:hunter2/postgres",
        "postgresql:/gemzsl:hunter2@127.0.0.1:{port}/postgres",
        "host=127.0.0.1 port={port} password=hunter2",
        "postgresql//gemzsl:hunter2@127.0.0.1:{port}/postgres",
        "postgresql;//gemzsl:hunter2@127.0.0.1:{port}/postgres",
        "postgresql/gemzsl:hunter2@127.0.0.1:{port}/postgres",
        "postgresql//gemzsl@127.0.0.1:{port}/postgres",
        "postgresql//127.0.0.1/postgres",
        "postgresl:/gemzsl:hunter2@127.0.0.1:{port}/postgres",
        "'postgres:/127.0.0.1/postgres'",
        "//gemzsl:hunter2@127.0.0.1:{port}/postgres",
        "gemzsl:hunter2@127.0.0.1:{port}/postgres",
        "127.0.0.1:{port}/postgres",
        "host=127.0.0.1 port={port} dbname=postgres",
        "host = 127.0.0.1 password = hunter2",
        "dbname=postgres",
        "Server=127.0.0.1;Database=postgres;Pwd=hunter2",
        "jdbc:postgresql:postgres",
        "sqlite:state.db",
        "postgresql://gemzsl:x@127.0.0.1:{port}/postgres?sslmode=disable?password=hunter2",
        "postgresql://gemzsl;password=hunter2:x@127.0.0.1:{port}/postgres",
        "",
        "mysql://gemzsl:hunter2@127.0.0.1:{port}/postgres",
    ],
)
def test_invalid_location_error_omits_the_password(postgres, location, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(GemzslError, match=r"authentication failed|postgresql://USER") as error:
        Storage(location.format(port=postgres.port))
    assert "hunter2" not in error.value.detail
    assert error.value.__cause__ is None
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "path",
    [
        "state",
        "data//state",
        "postgres-backup/state",
        "env=prod/state",
        "ana@example.org/state",
        "state-2027-01-08T12:00",
        "./host=db dbname=x",
        "./run:1",
        "{directory}/host=db/a:b@c",
    ],
)
def test_directory_name_with_punctuation_is_accepted(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = path.format(directory=tmp_path)
    Storage(path).close()
    assert (tmp_path / path / "classes.sqlite").is_file()


@given(
    scheme=st.sampled_from(["postgresql", "postgres", "postgresql+psycopg", "Postgress", "mysql"]),
    separator=st.text(":;/ \\", max_size=4),
    password=st.text(min_size=1),
)
def test_mistyped_url_with_password_is_never_a_directory(scheme, separator, password):
    assert not is_directory_path(f"{scheme}{separator}user:{password}@db/birds")


def test_commands_accept_a_url_and_never_print_its_password(postgres):
    url = postgres.create_database()
    with closing(Storage(url)) as storage:
        assert run_gemzsl("key", GEMZSL_STATE=url).stdout.strip() == storage.get_or_create_api_key()
    assert postgres.password not in run_gemzsl("serve", "--help", GEMZSL_STATE=url).stdout
    stderr = run_gemzsl("key", "--state", postgres.get_url("missing")).stderr
    assert stderr.count("\n") == 1
    assert '"missing" does not exist' in stderr
    assert postgres.password not in stderr
