"""The tasks of a batch run, stored in a temporary SQLite database to keep memory use constant."""

import os
import sqlite3
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Self

from gemzsl._internal.progress import show_spinner
from gemzsl._internal.temporary_database import open_temporary_database
from gemzsl.batch.detections import Detection
from gemzsl.batch.path_matching import PathMatcher, normalize_path_text, resolve_parent
from gemzsl.batch.tasks import ImageTask, escape_control_characters, format_box
from gemzsl.errors import InvalidInputError
from gemzsl.images.discovery import find_images

# `reversed_path` is the absolute path reversed, so that its index supports a search by suffix.
_SCHEMA = """
CREATE TABLE images (id INTEGER PRIMARY KEY, path BLOB, display_path TEXT, reversed_path TEXT);
CREATE INDEX by_display_path ON images (display_path);
CREATE INDEX by_suffix ON images (reversed_path);
CREATE TABLE boxes (
    image INTEGER, box TEXT, width REAL, height REAL, is_skipped INTEGER, UNIQUE (image, box)
);
CREATE TABLE done (image INTEGER, box TEXT, PRIMARY KEY (image, box)) WITHOUT ROWID;
CREATE VIEW tasks AS
    SELECT id, path, display_path, coalesce(box, '') AS box, boxes.rowid AS box_id, width, height
    FROM images LEFT JOIN boxes ON image = id WHERE is_skipped IS NOT 1;
CREATE VIEW pending AS
    SELECT * FROM tasks WHERE NOT EXISTS (SELECT 1 FROM done WHERE image = id AND box = tasks.box);
"""


class TaskQueue:
    """One task for each box that is not skipped, and one for each image that has no box at all."""

    def __init__(self, database: sqlite3.Connection, inputs: Sequence[Path]) -> None:
        self._database = database
        self._inputs = inputs
        rows = (
            (os.fsencode(path), escape_control_characters(path), _reverse_path(path))
            for path in find_images(inputs)
        )
        with show_spinner("Finding images"):
            database.executemany("INSERT INTO images VALUES (NULL, ?, ?, ?)", rows)

    @classmethod
    @contextmanager
    def open(cls, inputs: Sequence[Path]) -> Generator[Self]:
        """Yield a queue of the images in `inputs`, which are files and directories."""
        with open_temporary_database(_SCHEMA) as database:
            yield cls(database, inputs)

    def add_boxes(
        self,
        detections: Sequence[Detection],
        boxes_path: Path,
        min_confidence: float,
        *,
        all_categories: bool,
    ) -> tuple[int, int]:
        """Assign each box to its image. Return the numbers of matched and unmatched boxes.

        Boxes of people and vehicles are matched but skipped, unless `all_categories` is set.
        """
        paths = dict.fromkeys(detection.path for detection in detections if detection.path)
        matcher = PathMatcher(self, self._inputs, boxes_path.parent, paths)
        match_image = lru_cache(matcher.match_image)
        matched_count = unmatched_count = 0
        for detection in detections:
            # The negated comparison also drops a confidence of NaN.
            if detection.box is None or not detection.confidence >= min_confidence:
                continue
            try:
                image_id = match_image(detection.path)
            except InvalidInputError as error:
                raise error.with_context(f"{boxes_path}: {detection.location}: ") from None
            if image_id is None:
                unmatched_count += 1
                continue
            matched_count += 1
            is_skipped = detection.is_person_or_vehicle and not all_categories
            width, height = detection.declared_size or (None, None)
            self._database.execute(
                "INSERT INTO boxes VALUES (?, ?, ?, ?, ?) ON CONFLICT (image, box) "
                "DO UPDATE SET is_skipped = is_skipped AND excluded.is_skipped",
                (image_id, format_box(detection.box), width, height, is_skipped),
            )
        return matched_count, unmatched_count

    def count_skipped(self) -> tuple[int, int]:
        """Return the numbers of skipped boxes, and of images that have no other box."""
        images = "(SELECT 1 FROM boxes GROUP BY image HAVING min(is_skipped))"
        return self._count_rows("boxes WHERE is_skipped"), self._count_rows(images)

    def is_skipped(self, display_path: str, box_text: str) -> bool:
        """Return whether an output file's path and box identify a skipped box."""
        query = (
            "SELECT 1 FROM images JOIN boxes ON image = id "
            "WHERE display_path = ? AND box = ? AND is_skipped"
        )
        return self._database.execute(query, (display_path, box_text)).fetchone() is not None

    def count_pending(self) -> int:
        """Return the number of tasks that are not done."""
        return self._count_rows("pending")

    def count_full_images(self) -> int:
        """Return the number of images that have no box."""
        return self._count_rows("tasks WHERE box = ''")

    def iter_pending(self) -> Iterator[ImageTask]:
        """Yield the tasks that are not done, in the order of their images and boxes."""
        query = "SELECT path, box, width, height FROM pending ORDER BY id, box_id"
        yield from map(_create_task, self._database.execute(query))

    def find_task(self, display_path: str, box_text: str) -> ImageTask | None:
        """Return the task that an output file's path and box identify, or None."""
        query = "SELECT path, box, width, height FROM tasks WHERE display_path = ? AND box = ?"
        row = self._database.execute(query, (display_path, box_text)).fetchone()
        return _create_task(row) if row else None

    def mark_done(self, task: ImageTask) -> None:
        """Remove `task` from the pending tasks."""
        query = "INSERT OR IGNORE INTO done SELECT id, ? FROM images WHERE display_path = ?"
        self._database.execute(query, (task.box_text, task.display_path))

    def find_by_paths(self, paths: Iterable[Path]) -> dict[int, str]:
        """Return the ids and display paths of the images at these local paths."""
        query = "SELECT id, display_path FROM images WHERE reversed_path = ?"
        images: dict[int, str] = {}
        for path in paths:
            images.update(self._database.execute(query, (_reverse_path(path),)))
        return images

    def find_by_suffix(self, suffix: str) -> dict[int, str]:
        """Return up to two images whose absolute paths end with the components of `suffix`."""
        prefix = normalize_path_text(suffix)[::-1]
        # "0" is the character after "/", so the range is all that starts with `prefix` + "/".
        condition = "reversed_path >= ? AND reversed_path < ?"
        query = f"SELECT id, display_path FROM images WHERE {condition} LIMIT 2"
        return dict(self._database.execute(query, (f"{prefix}/", f"{prefix}0")))

    def _count_rows(self, from_clause: str) -> int:
        return int(self._database.execute(f"SELECT count(*) FROM {from_clause}").fetchone()[0])


def _create_task(row: tuple[bytes, str, float | None, float | None]) -> ImageTask:
    path, box_text, width, height = row
    declared_size = (width, height) if width and height else None
    return ImageTask(Path(os.fsdecode(path)), box_text, declared_size)


def _reverse_path(path: Path) -> str:
    return normalize_path_text(resolve_parent(path).as_posix())[::-1]
