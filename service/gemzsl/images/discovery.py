"""Recursive search for image files, in constant memory.

Visited paths and directory listings are stored and sorted in a temporary SQLite database.
"""

import os
import re
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

from gemzsl._internal.temporary_database import open_temporary_database

_IMAGE_NAME = re.compile(
    r"[^.].*\.(jpe?g|jpe|jfif|mpo|png|webp|avif|hei[cf]|hif|tiff?|bmp|gif)",
    re.IGNORECASE | re.DOTALL,
)
# Entries whose names start with one of these are hidden files or system directories.
_SKIPPED = (".", "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")
_SCHEMA = """
CREATE TABLE visited (path BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE entries (depth, is_dir, name, PRIMARY KEY (depth, is_dir, name)) WITHOUT ROWID;
"""


def find_images(paths: Iterable[Path]) -> Iterator[Path]:
    """Yield each file in `paths` and the images under each directory, once each and in order.

    A directory that cannot be listed is yielded itself, so that reading it reports the cause.
    """
    with open_temporary_database(_SCHEMA) as database:
        for path in paths:
            if path.is_dir():
                yield from _walk_directory(database, path, 0)
            elif _mark_visited(database, os.path.realpath(path.parent), path.name):
                yield path


def _mark_visited(database: sqlite3.Connection, real_directory: str, name: str = "") -> bool:
    """Record a visit to a directory, or to its file `name`. Return whether it is the first."""
    key = os.fsencode(f"{real_directory}/{name}")
    return database.execute("INSERT OR IGNORE INTO visited VALUES (?)", (key,)).rowcount > 0


def _scan_entries(directory: Path, depth: int) -> Iterator[tuple[int, bool, bytes]]:
    """Yield a row of the `entries` table for each subdirectory and image of `directory`."""
    with os.scandir(directory) as entries:
        for entry in entries:
            is_dir = Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()
            is_skipped = entry.name.startswith(_SKIPPED)
            if not is_skipped and (is_dir or _IMAGE_NAME.fullmatch(entry.name)):
                yield depth, is_dir, os.fsencode(entry.name)


def _walk_directory(database: sqlite3.Connection, directory: Path, depth: int) -> Iterator[Path]:
    """Yield the unvisited images of `directory`, then of its subdirectories, sorted by name."""
    if not _mark_visited(database, real_directory := os.path.realpath(directory)):
        return
    database.execute("DELETE FROM entries WHERE depth = ?", (depth,))
    try:
        rows = _scan_entries(directory, depth)
        database.executemany("INSERT INTO entries VALUES (?, ?, ?)", rows)
    except OSError:
        yield directory
    query = "SELECT is_dir, name FROM entries WHERE depth = ? ORDER BY is_dir, name"
    for is_dir, encoded_name in database.execute(query, (depth,)):
        name = os.fsdecode(encoded_name)
        if is_dir:
            yield from _walk_directory(database, directory / name, depth + 1)
        elif _mark_visited(database, real_directory, name):
            yield directory / name
