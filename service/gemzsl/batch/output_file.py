"""The resumable output file of a batch run."""

import os
import shutil
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from gemzsl._internal.atomic_write import sync_file
from gemzsl.batch.formats import OutputFormat, ResultLine
from gemzsl.batch.run_metadata import ImageStatus, RunMetadata, RunSettings, get_metadata_path
from gemzsl.batch.task_queue import TaskQueue
from gemzsl.batch.tasks import ImageTask, TaskResult
from gemzsl.errors import ConflictError, ErrorCode, GemzslError, InvalidInputError

type ResultWriter = Callable[[ImageTask, TaskResult], None]

_UNRECOGNIZED_FILE = "exists and is not an unmodified output of gemzsl classify"


class OutputFile:
    """An output file that a later run with the same settings resumes. One run writes it at a time.

    After `open`, these attributes count the results of earlier runs:

    - `resumed_count`: results kept for this run's tasks, of which `failed_count` are errors.
    - `missing_count`: results kept for images that no longer exist.
    - `skipped_count`: results removed because this run skips their boxes.
    """

    def __init__(
        self, path: Path, output_format: OutputFormat, settings: RunSettings, tasks: TaskQueue
    ) -> None:
        self.resumed_count = self.failed_count = self.missing_count = self.skipped_count = 0
        self._path = path
        self._format = output_format
        self._settings = settings
        self._tasks = tasks
        self._has_matching_results = False

    @contextmanager
    def open(self, *, overwrite: bool) -> Generator[ResultWriter]:
        """Mark the tasks that have results as done, and yield a function that appends a result.

        Raise `ConflictError` and leave the file unchanged if it cannot be resumed.
        """
        path = self._path.resolve()
        if not path.parent.is_dir():
            detail = f"Cannot write --output {self._path}: no directory {self._path.parent} exists."
            raise InvalidInputError(ErrorCode.INVALID_OPTION, detail)
        if not (overwrite or _is_empty(path) or get_metadata_path(path).exists()):
            raise self._build_conflict_error(_UNRECOGNIZED_FILE)
        with RunMetadata.open(path) as metadata:
            if overwrite or _is_empty(path):
                path.write_bytes(b"")
                metadata.clear_images()
            else:
                self._validate_settings(metadata.load_settings())
                self._filter_results(path, metadata)
            metadata.save_settings(self._settings)
            metadata.save_file_statuses(self._tasks.iter_pending())
            with path.open("a", encoding="utf-8", newline="") as file:
                file.write("" if file.tell() else self._format.header)

                def write_result(task: ImageTask, result: TaskResult) -> None:
                    if not isinstance(result, GemzslError):
                        metadata.save_digest(task)
                    file.write(self._format.format_result(task, result))
                    file.flush()

                yield write_result

    def _build_conflict_error(self, reason: str) -> ConflictError:
        detail = f"{self._path} {reason}. Use another --output, or pass --overwrite to replace it."
        return ConflictError(ErrorCode.OUTPUT_EXISTS, detail)

    def _validate_settings(self, saved_settings: RunSettings) -> None:
        if not saved_settings:
            raise self._build_conflict_error(_UNRECOGNIZED_FILE)
        for key, value in self._settings.items():
            # The metadata of an earlier version lacks the settings that were added since.
            if (saved_value := saved_settings.get(key, value)) != value:
                change = f"{saved_value or 'none'}, not {value or 'none'}"
                raise self._build_conflict_error(f"contains results for {key} {change}")

    def _filter_results(self, path: Path, metadata: RunMetadata) -> None:
        """Atomically replace the file with a copy that has only its complete, valid results."""
        # The name is fixed, so the next run replaces a copy that a killed run left behind.
        temporary_path = path.with_name(f".{path.name}.part")
        output_mtime_ns = path.stat().st_mtime_ns
        try:
            with path.open("rb") as source, temporary_path.open("wb") as target:
                target.write(self._format.header.encode())
                for result, data in self._read_results(source):
                    if self._resume_result(result, metadata, output_mtime_ns):
                        target.write(data)
            if self.missing_count and not self._has_matching_results:
                raise self._build_conflict_error("contains results for images with other paths")
            sync_file(temporary_path)
            shutil.copymode(path, temporary_path)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)

    def _read_results(self, file: BinaryIO) -> Iterator[tuple[ResultLine, bytes]]:
        """Yield each result's last line and all its bytes. Ignore a truncated final result."""
        file_prefix = self._format.file_prefix.encode()
        if not file_prefix.startswith(file.read(len(file_prefix))):
            raise self._build_conflict_error(_UNRECOGNIZED_FILE)
        file.seek(len(self._format.header))
        lines: list[tuple[ResultLine, bytes]] = []
        for data in file:
            if not data.endswith(b"\n"):
                return
            try:
                line = self._format.parse_line(data.decode())
            except ValueError:
                raise self._build_conflict_error(_UNRECOGNIZED_FILE) from None
            lines.append((line, data))
            # The lines of one result are consecutive and differ only in their numbers.
            if line != lines[0][0]._replace(number=len(lines)):
                raise self._build_conflict_error(_UNRECOGNIZED_FILE)
            if line.number == line.line_count:
                yield line, b"".join(data for _, data in lines)
                lines = []

    def _resume_result(
        self, result: ResultLine, metadata: RunMetadata, output_mtime_ns: int
    ) -> bool:
        """Return whether to keep an earlier result. Count it, and mark its task as done if so."""
        task = self._tasks.find_task(result.path, result.box_text)
        if task is None:
            if self._tasks.is_skipped(result.path, result.box_text):
                self.skipped_count += 1
                return False
            if os.path.lexists(result.path):
                box = f"box {result.box_text} of " if result.box_text else ""
                reason = f"contains results for {box}{result.path}, which is not in this run"
                raise self._build_conflict_error(reason)
            self.missing_count += 1
            return True
        if result.is_error and task.is_readable():
            return False
        self._has_matching_results = True
        if not result.is_error:
            status = metadata.verify_image(task, output_mtime_ns)
            if status is ImageStatus.REPLACED:
                reason = f"contains results for a different image at {result.path}"
                raise self._build_conflict_error(reason)
            if status is ImageStatus.UNVERIFIED:
                return False
        self._tasks.mark_done(task)
        self.resumed_count += 1
        self.failed_count += result.is_error
        return True


def _is_empty(path: Path) -> bool:
    return not (path.exists() and path.stat().st_size)
